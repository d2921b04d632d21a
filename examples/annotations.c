/* Annotations: values that travel with a progress point, so that a report shows what state the program was in.
 *
 *     cc -O2 -g annotations.c $(rocprofsys-causal flags) -o annotations
 *     rocprofsys-causal -- ./annotations
 *     rocprofsys-causal report rocprofsys-annotations-output --format trace -o trace.json
 */

#include "work.h"

#include <rocprofiler-systems/causal.h>

int main(int argc, char **argv) {
    const int64_t steps = rounds(argc, argv, 5000);
    char method[] = "jacobi";
    double residual = 1;

    for (int64_t step = 0; step < steps; step++) {
        WORK(750000); /* relax */
        WORK(250000); /* measure the residual */
        residual *= 0.999;

        /* A number goes by its address, and a string as itself. */
        rocprofsys_annotation_t state[] = {
            {"step", ROCPROFSYS_INT64, &step},
            {"residual", ROCPROFSYS_FLOAT64, &residual},
            {"method", ROCPROFSYS_STRING, method},
        };
        rocprofsys_causal_annotated_progress("step", state, sizeof state / sizeof *state);
    }
    return 0;
}
