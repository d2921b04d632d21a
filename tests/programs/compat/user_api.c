/* A program for librocprof-sys-user that wraps one of the profiler's callbacks with its own. */

#include <rocprofiler-systems/engine.h>
#include <rocprofiler-systems/user.h>

#include "check.h"

#pragma weak rocprofsys_pop_trace

int omnitrace_user_progress(const char *label);

static rocprofsys_user_callbacks_t profilers;
static int wrapped;

static int push(const char *label) {
    wrapped++;
    return profilers.push_region(label);
}

int main(void) {
    rocprofsys_user_callbacks_t ours = ROCPROFSYS_USER_CALLBACKS_INIT;
    ours.push_region = push;
    CHECK(rocprofsys_user_configure(ROCPROFSYS_USER_UNION_CONFIG, ours, &profilers) == 0);

    for (int i = 0; i < 5; i++) {
        CHECK(rocprofsys_user_push_region("request") == 0 && rocprofsys_user_pop_region("request") == 0);
        CHECK(rocprofsys_user_push_annotated_region("request", NULL, 0) == 0);
        CHECK(rocprofsys_user_pop_annotated_region("request", NULL, 0) == 0);
        CHECK(rocprofsys_user_annotated_progress("unit", NULL, 0) == 0 && omnitrace_user_progress("unit") == 0);
    }
    CHECK(wrapped == 5);

    CHECK(rocprofsys_user_stop_trace() == 0 && rocprofsys_user_progress("unit") == 0);
    rocprofsys_pop_trace("gated");
    CHECK(rocprofsys_user_start_trace() == 0 && rocprofsys_user_stop_thread_trace() == 0);
    rocprofsys_pop_trace("gated");
    CHECK(rocprofsys_user_start_thread_trace() == 0);
    rocprofsys_pop_trace("gated");
    return 0;
}
