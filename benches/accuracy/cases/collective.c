/* Two ranks, each with a simulated CUDA device, whose steps end in a collective kernel. The first has the progress point.
 * variants: slower faster host transfer
 * before: $REPOSITORY/tests/gpu/build cuda-simulator $WORK/gpu
 * flags: -I$REPOSITORY/tests/gpu -L$WORK/gpu -lgpu -Wl,-rpath,$WORK/gpu
 * coz: no
 * run: 0.3
 * kernel(slower): second_kernel
 * kernel(faster): first_kernel
 * kernel(transfer): ncclDevKernel
 * designed(slower): 23
 * designed(faster): 0
 * designed(host): 14
 * designed(transfer): 11
 */
#include "case.h"
#include "gpu.h"
#include <signal.h>
#include <sys/prctl.h>

static double share(const char *variant) { return is_variant(variant) ? remaining : 1; }

int main(void) {
    unlink("ranks");
    setenv("SIMULATED_RANKS", "ranks", 1);
    int is_second = fork() == 0;
    if (is_second) prctl(PR_SET_PDEATHSIG, SIGKILL);
    gpu_open();
    case_begin();
    for (;;) {
        if (is_second) {
            WORK(1500 * share("host")); /* TARGET(host) */
            gpu_launch(1, GPU_SECOND, 2700 * share("slower"));
        } else {
            gpu_launch(1, GPU_FIRST, 3000 * share("faster"));
        }
        gpu_launch(1, GPU_COLLECTIVE, 1200 * share("transfer"));
        gpu_wait(1);
        if (!is_second) count_unit();
    }
}
