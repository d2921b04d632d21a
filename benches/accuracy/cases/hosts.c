/* One rank on each of two test hosts. Rank 0 has the progress point.
 * variants: slower faster halo pipeline far far-pipeline distant slower-mpich faster-mpich halo-mpich pipeline-mpich slower-slurm
 * compiler: mpicc.openmpi
 * compiler(slower-mpich): mpicc.mpich
 * compiler(faster-mpich): mpicc.mpich
 * compiler(halo-mpich): mpicc.mpich
 * compiler(pipeline-mpich): mpicc.mpich
 * launcher: $REPOSITORY/tests/cluster/two-hosts openmpi
 * launcher(far): $REPOSITORY/tests/cluster/two-hosts --delay 700 openmpi
 * launcher(far-pipeline): $REPOSITORY/tests/cluster/two-hosts --delay 700 openmpi
 * launcher(distant): $REPOSITORY/tests/cluster/two-hosts --delay 6000 openmpi
 * launcher(slower-mpich): $REPOSITORY/tests/cluster/two-hosts mpich
 * launcher(faster-mpich): $REPOSITORY/tests/cluster/two-hosts mpich
 * launcher(halo-mpich): $REPOSITORY/tests/cluster/two-hosts mpich
 * launcher(pipeline-mpich): $REPOSITORY/tests/cluster/two-hosts mpich
 * launcher(slower-slurm): $REPOSITORY/tests/cluster/two-hosts slurm
 * options: -l /case$
 * coz: no
 * run: 0.4
 */
#include "case.h"
#include <mpi.h>

enum { CELLS = 1024, DEPTH = 4 };

static int rank;

static int is_kind(const char *kind) { return strstr(case_variant, kind) != NULL; }

/* Each step ends in a collective. With a far network, the delay takes up some of the faster rank's slack. */
static double collective(double cost) {
    if (rank == 1) {
        WORK(4000 * (is_kind("faster") ? 1 : remaining)); /* TARGET */
    } else {
        WORK(2800 * (is_kind("faster") ? remaining : 1)); /* TARGET(faster) TARGET(faster-mpich) */
    }
    MPI_Allreduce(MPI_IN_PLACE, &cost, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return cost;
}

/* The edges travel while the interior is computed, and the target is the rim, which needs them. */
static double halo(double cost) {
    static double sent[CELLS], received[CELLS];
    MPI_Request requests[2];
    sent[0] = cost;
    MPI_Irecv(received, CELLS, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(sent, CELLS, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
    WORK(rank == 1 ? 900 : 1500);
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    WORK((rank == 1 ? 2000 : 600) * remaining); /* TARGET(halo) TARGET(halo-mpich) */
    return cost + received[0];
}

/* Rank 1 makes items and rank 0 uses them. A few may be on their way. */
static double pipeline(double cost) {
    static long step;
    static double item[CELLS];
    if (rank == 1) {
        if (step++ >= DEPTH) MPI_Recv(&cost, 1, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        WORK(2000 * remaining); /* TARGET(pipeline) TARGET(pipeline-mpich) TARGET(far-pipeline) */
        if (cost == 0) MPI_Send(item, CELLS, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    } else {
        for (int left = cost > 0 ? DEPTH : 1; left > 0; left--) {
            MPI_Recv(item, CELLS, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        WORK(1300);
        MPI_Send(&cost, 1, MPI_DOUBLE, 1, 1, MPI_COMM_WORLD);
    }
    return cost;
}

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    case_begin();
    double (*step)(double) = is_kind("halo") ? halo : is_kind("pipeline") ? pipeline : collective;
    double cost = 0;
    while ((cost = step(cost)) == 0) {
        if (rank == 0) cost = measure_unit();
    }
    if (rank == 0) print_cost(cost);
    /* Over TCP, MPICH hangs unless all messages have settled before it shuts down. */
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(50000);
    MPI_Finalize();
}
