// A library that works and marks progress. With EARLY, its constructor starts a thread that does so.
#include "scenario.h"

int plugin_step(int value) {
    work(200);
    ROCPROFSYS_CAUSAL_PROGRESS_NAMED("plugin");
    return value + 1;
}

#ifdef EARLY
static pthread_t early;

static void *step_until_stopped(void *unused) {
    do plugin_step(0);
    while (!is_time_to_stop());
    return unused;
}

__attribute__((constructor)) static void start_early(void) { early = start(step_until_stopped, NULL, 0); }

void plugin_finish(void) { join(early); }
#endif
