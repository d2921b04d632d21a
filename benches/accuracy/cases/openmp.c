/* The longer half of a parallel region, then a serial section, with each runtime spinning and sleeping.
 * variants: gomp-spin gomp-sleep omp-spin omp-sleep
 * flags: -fopenmp
 * compiler(omp-spin): clang
 * compiler(omp-sleep): clang
 * env: OMP_WAIT_POLICY=active
 * env(gomp-sleep): OMP_WAIT_POLICY=passive
 * env(omp-sleep): OMP_WAIT_POLICY=passive KMP_BLOCKTIME=0
 * designed: 24
 */
#include "case.h"
#include <omp.h>

int main(void) {
    case_begin();
    for (;;) {
#pragma omp parallel num_threads(2)
        if (omp_get_thread_num() == 1) {
            WORK(2000 * remaining); /* TARGET */
        } else {
            WORK(1400);
        }
        WORK(500);
        count_unit();
    }
}
