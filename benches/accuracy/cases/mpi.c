/* Two ranks that meet in a collective. Rank 1 has the target, and rank 0 the progress point.
 * variants: plain launcher-flag
 * options(launcher-flag): -l /case$
 * compiler: mpicc
 * launcher: mpirun --allow-run-as-root --oversubscribe --mca btl self,vader --mca oob_tcp_if_include lo -n 2
 * designed: 24
 */
#include "case.h"
#include <mpi.h>

int main(int count, char **arguments) {
    int rank;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    case_begin();
    double cost = 0;
    while (cost == 0) {
        if (rank == 1) {
            WORK(2000 * remaining); /* TARGET */
        } else {
            WORK(1400);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            WORK(500);
            cost = measure_unit();
        }
        MPI_Bcast(&cost, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    }
    if (rank == 0) print_cost(cost);
    MPI_Finalize();
}
