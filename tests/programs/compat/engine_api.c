/* Calls all of engine.h while running and again once finalized. With an argument, it starts the engine itself. */

#include <rocprofiler-systems/engine.h>

#include "check.h"

#include <string.h>

static void call_everything(void) {
    for (int i = 0; i < 3; i++) {
        char temporary[] = "progress";
        rocprofsys_progress(temporary);
        memset(temporary, 'x', sizeof temporary - 1);
        rocprofsys_annotated_progress("progress", NULL, 0);

        rocprofsys_push_trace("trace");
        rocprofsys_pop_trace("trace");
        rocprofsys_push_trace_with_args("never popped", "");

        CHECK(rocprofsys_push_region("region") == 0 && rocprofsys_pop_region("") == 0);
        CHECK(rocprofsys_push_region("") == 0 && rocprofsys_pop_region("") == 0);
        CHECK(rocprofsys_push_category_region_python("python", NULL, 0) == 0);
        CHECK(rocprofsys_pop_category_region_python("python", NULL, 0) == 0);

        const char *labels[] = {"kokkos", "mpi", "none", "last"};
        const rocprofsys_category_t categories[] = {ROCPROFSYS_CATEGORY_KOKKOS, ROCPROFSYS_CATEGORY_MPI,
                                                    ROCPROFSYS_CATEGORY_NONE, ROCPROFSYS_CATEGORY_LAST};
        for (int which = 0; which < 4; which++) {
            CHECK(rocprofsys_push_category_region(categories[which], labels[which], NULL, 0) == 0);
            CHECK(rocprofsys_pop_category_region(categories[which], labels[which], NULL, 0) == 0);
        }

        rocprofsys_register_source("solver.c", "relax", 12, 0x40, "x = y;");
        rocprofsys_register_source("solver.c", "unused", 30, 0x80, NULL);
        rocprofsys_register_coverage("solver.c", "relax", 0x40);
        rocprofsys_register_coverage("solver.c", "relax", 0x44);
    }

    CHECK(rocprofsys_push_region(NULL) == -1 && rocprofsys_pop_region(NULL) == -1);
    rocprofsys_progress(NULL);
    rocprofsys_pop_trace(NULL);
    rocprofsys_register_coverage(NULL, NULL, 0);
    rocprofsys_set_env(NULL, NULL);
    rocprofsys_set_mpi(true, false);
    rocprofsys_external_register_pause_callbacks(NULL, NULL);
    rocprofsys_set_env("ENGINE_API_TEST", "first");
    rocprofsys_set_env("ENGINE_API_TEST", "second");
    CHECK(strcmp(getenv("ENGINE_API_TEST"), "first") == 0);
}

int main(int argc, char **argv) {
    if (argc > 1) call_everything();
    rocprofsys_init_library();
    rocprofsys_init(argc > 1 ? argv[1] : "trace", false, argv[0]);
    rocprofsys_init("another", true, NULL);
    rocprofsys_init_tooling();
    call_everything();

    rocprofsys_finalize();
    rocprofsys_finalize();
    rocprofsys_init("causal", false, argv[0]);
    rocprofsys_init_tooling();
    call_everything();

    setenv("LD_PRELOAD", "libm.so.6:/opt/librocprof-sys-dl.so libz.so.1", 1);
    rocprofsys_reset_preload();
    CHECK(strcmp(getenv("LD_PRELOAD"), "libm.so.6:libz.so.1") == 0);
    CHECK(strcmp(getenv("ROCPROFSYS_PRELOAD"), "0") == 0);
    return 0;
}
