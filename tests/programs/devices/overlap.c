/* A kernel with host work hidden behind it, then a copy. Runs for argv[1] rounds; argv[2] makes it poll. */
#include "gpu.h"

#include <rocprofiler-systems/causal.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    gpu_open();
    for (int round = atoi(argv[1]); round > 0; round--) {
        gpu_launch(1, GPU_FIRST, 4000);
        gpu_record(1);
        for (volatile int step = 0; step < 300000; step++) continue; /* hidden */
        if (argc > 2) {
            while (!gpu_event_is_done()) continue;
        } else {
            gpu_wait(1);
        }
        gpu_launch(0, GPU_SECOND, 20);
        gpu_read(50); /* copy */
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("round");
    }
    return 0;
}
