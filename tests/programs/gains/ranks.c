// Two ranks that meet in a collective, or with an argument only pass messages, so that rank 1 has no progress point.
#include "work.h"
#include <mpi.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    int rank, is_over = 0, is_other_over = 0;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    double end = seconds_on(CLOCK_REALTIME) + (getenv("RUNS_LONG") ? 7 : 3);
    while (!is_over && !is_other_over) {
        if (rank == 1) WORK(700); // only rank 1
        WORK(rank == 1 ? 1800 : 800); // both
        is_over = seconds_on(CLOCK_REALTIME) > end;
        if (count > 1) {
            MPI_Sendrecv(&is_over, 1, MPI_INT, 1 - rank, 0, &is_other_over, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Allreduce(&is_over, &is_other_over, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        }
        if (rank == 0) ROCPROFSYS_CAUSAL_PROGRESS_NAMED("unit");
    }
    // Over TCP, MPICH hangs unless all messages have settled before it shuts down.
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(50000);
    return MPI_Finalize();
}
