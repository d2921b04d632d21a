/* Does the same work throughout, but resumes the profiler for its last phase only if given an argument. */

#include "../../../examples/work.h"
#include "check.h"
#include "roctx.h"

#include <rocprofiler-systems/engine.h>

static int paused;

static void on_pause(void) { paused++; }
static void on_resume(void) { paused--; }

static void phase(int marks) {
    for (int i = 0; i < marks; i++) {
        WORK(1000000);
        roctxMarkA("step");
    }
}

int main(int argc, char **argv) {
    (void)argv;
    rocprofsys_external_register_pause_callbacks(on_pause, on_resume);
    roctxProfilerPause(0);
    roctxProfilerPause(0);
    CHECK(paused == 1);
    phase(500);
    if (argc > 1) roctxProfilerResume(0);
    CHECK(paused == (argc == 1));
    phase(1500);
    return 0;
}
