/* Host work beside two queued kernels on PoCL, whose worker thread is the device. Its gain ends at their length.
 * before: $REPOSITORY/tests/gpu/build opencl $WORK/gpu
 * flags: -I$REPOSITORY/tests/gpu -L$WORK/gpu -lgpu -Wl,-rpath,$WORK/gpu
 * env: POCL_MAX_PTHREAD_COUNT=1
 * coz: no
 * run: 0.3
 */
#include "case.h"
#include "gpu.h"

int main(void) {
    gpu_open();
    case_begin();
    for (;;) {
        gpu_launch(1, GPU_FIRST, 2000);
        gpu_launch(1, GPU_SECOND, 2000);
        WORK(5000 * remaining); /* TARGET */
        gpu_wait(1);
        count_unit();
    }
}
