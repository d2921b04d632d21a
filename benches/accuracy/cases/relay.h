/* A cycle of two sides in which stretching waits too much and too little both show.
 *
 *   leader: post(START), the target (2000), post(FINISH), await(DONE)
 *   helper: await(START), 1400, await(FINISH), 500, post(DONE)
 *
 * Half of the target is worth 24%: the helper takes over at 1400. Ignoring the helper predicts 40%, and making it
 * pay for its waits predicts about 0. The case defines post() and await(), and runs the target itself. */
#pragma once
#include "case.h"

enum { START, FINISH, DONE, CHANNELS };

static void post(int channel);
static void await(int channel);

/* Scales every length. */
static double relay_scale = 1;

static inline void *relay_helper(void *unused) {
    for (;;) {
        await(START);
        WORK(1400 * relay_scale);
        await(FINISH);
        WORK(500 * relay_scale);
        post(DONE);
    }
    return unused;
}

static inline void relay_finish(void) {
    post(FINISH);
    await(DONE);
    count_unit();
}
