/* OpenMP's offloading, by LLVM's real runtimes to a simulated HSA device.
 * variants: kernel update host hidden-host knee cold-knee nowait overlapping
 * before: $REPOSITORY/tests/simulators/build hsa $WORK/gpu
 * compiler: $REPOSITORY/tests/simulators/offload-compiler $WORK/gpu
 * env: OMP_TARGET_OFFLOAD=mandatory
 * env(cold-knee): OMP_TARGET_OFFLOAD=mandatory SIMULATED_COLD_PERCENT=12
 * coz: no
 * run: 0.3
 * kernel(kernel): omp target at offload.c
 * kernel(update): omp target update
 * kernel(nowait): omp target at offload.c
 * kernel(overlapping): overlapping omp targets
 * designed(kernel): 25
 * designed(update): 8
 * designed(host): 17
 * designed(hidden-host): 0
 * designed(knee): 20
 * designed(cold-knee): 20
 * designed(nowait): 33
 * designed(overlapping): 37
 */
#include "case.h"

enum { BYTES = 1000000 };
static char data[BYTES];

static double share(const char *variant) { return is_variant(variant) ? remaining : 1; }

/* The simulator runs a kernel for as many nanoseconds as the first variable that it uses says. */
static void in_turn(void) {
    long ns = (long)(3e6 * share("kernel")), bytes = (long)(BYTES * share("update"));
#pragma omp target
    if (ns < 0) data[0] = 1;
#pragma omp target update from(data[:bytes])
    WORK(2000 * share("host")); /* TARGET(host) */
}

static void beside(double kernel_us, double host_us) {
    long ns = (long)(1000 * kernel_us);
#pragma omp target nowait
    if (ns < 0) data[0] = 2;
    WORK(host_us); /* TARGET(hidden-host) TARGET(knee) TARGET(cold-knee) */
#pragma omp taskwait
}

static void overlapping(void) {
    long ns = (long)(2e6 * remaining), twice = 2 * ns;
#pragma omp target nowait
    if (ns < 0) data[0] = 3;
#pragma omp target nowait
    if (twice < 0) data[0] = 4;
#pragma omp taskwait
    WORK(2000);
}

int main(void) {
#pragma omp target enter data map(to : data)
    for (case_begin();; count_unit()) {
        if (is_variant("hidden-host")) beside(4000, 2500 * remaining);
        else if (is_variant("knee") || is_variant("cold-knee")) beside(4000, 5000 * remaining);
        else if (is_variant("nowait")) beside(6000 * remaining, 4000);
        else if (is_variant("overlapping")) overlapping();
        else in_turn();
    }
}
