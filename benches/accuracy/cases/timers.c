/* A busy event loop whose sessions think between turns, on its own timers. Those limit the faster program.
 * libevent waits with a timeout, or on a timerfd where it is precise. Node calls the turn as an add-on.
 * variants: libevent precise node
 * flags: -levent_core
 * build(node): gcc -O2 -g -shared -fPIC -DADD_ON -I"$CASES" "$SOURCE" -o turn.node $MARKS; printf '#!/bin/sh\nexec node "%s" "%s"\n' "$CASES/timers.js" "$WORK/turn.node" >"$PROGRAM"; chmod +x "$PROGRAM"
 * coz: no
 * run: 0.5
 * designed: 19, less what rounding to milliseconds takes
 */
#include "case.h"

static void take_turn(void) {
    WORK(1000 * remaining); /* TARGET */
    count_unit();
}

#ifdef ADD_ON
int napi_create_function(void *node, const char *name, size_t length, void *(*body)(void *, void *), void *data, void **result);

static void *on_call(void *node, void *call) {
    (void)node, (void)call;
    take_turn();
    return NULL;
}

void *napi_register_module_v1(void *node, void *exports) {
    case_begin();
    REQUIRE(napi_create_function(node, "turn", 4, on_call, NULL, &exports) == 0);
    return exports;
}
#else
#include <event2/event.h>

enum { SESSIONS = 8 };

static struct event_base *loop;

static void on_timer(evutil_socket_t unused, short events, void *timer) {
    (void)unused, (void)events;
    take_turn();
    event_base_update_cache_time(loop);
    evtimer_add(timer, (&(struct timeval){0, 6000}));
}

int main(void) {
    struct event_config *config = event_config_new();
    case_begin();
    if (is_variant("precise")) event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);
    REQUIRE((loop = event_base_new_with_config(config)));
    for (int session = 0; session < SESSIONS; session++) {
        event_active(evtimer_new(loop, on_timer, event_self_cbarg()), EV_TIMEOUT, 0);
    }
    return event_base_dispatch(loop);
}
#endif
