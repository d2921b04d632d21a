/* Collectives with few and with many arguments, whose results are checked. It builds as a library too. */

#include "check.h"

#include <mpi.h>

int main(void) {
    int rank = 0;
    int size = 0;
    CHECK(MPI_Init(NULL, NULL) == MPI_SUCCESS);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size <= 2);
    for (int i = 0; i < 5; i++) {
        const int counts[] = {1, 1};
        const int offsets[] = {0, 1};
        const int sent[] = {rank + 1, rank + 1};
        int received[] = {0, 0};
        int sum = 0;
        CHECK(MPI_Allreduce(sent, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS);
        CHECK(sum == size * (size + 1) / 2);
        MPI_Alltoallv(sent, counts, offsets, MPI_INT, received, counts, offsets, MPI_INT, MPI_COMM_WORLD);
        CHECK(received[0] == 1 && received[size - 1] == size);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
