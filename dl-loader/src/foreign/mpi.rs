//! MPI's blocking collectives, each a throughput point named after its function.
//!
//! Their arguments are pointers and integers in every MPI, so forwarding them as words suits both Open MPI's ABI and
//! MPICH's. The time inside them is the engine's concern, like any other wait.

use crate::entry::{Args, Entry, entries};
use causal_engine::points::{self, Origin};
use causal_engine::shared::Runtime;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

entries! {
    handle;
    MPI_Allgather mpi_allgather_ => "MPI_Allgather",
    MPI_Allgatherv mpi_allgatherv_ => "MPI_Allgatherv",
    MPI_Allreduce mpi_allreduce_ => "MPI_Allreduce",
    MPI_Alltoall mpi_alltoall_ => "MPI_Alltoall",
    MPI_Alltoallv mpi_alltoallv_ => "MPI_Alltoallv",
    MPI_Alltoallw mpi_alltoallw_ => "MPI_Alltoallw",
    MPI_Barrier mpi_barrier_ => "MPI_Barrier",
    MPI_Bcast mpi_bcast_ => "MPI_Bcast",
    MPI_Exscan mpi_exscan_ => "MPI_Exscan",
    MPI_Gather mpi_gather_ => "MPI_Gather",
    MPI_Gatherv mpi_gatherv_ => "MPI_Gatherv",
    MPI_Reduce mpi_reduce_ => "MPI_Reduce",
    MPI_Reduce_scatter mpi_reduce_scatter_ => "MPI_Reduce_scatter",
    MPI_Reduce_scatter_block mpi_reduce_scatter_block_ => "MPI_Reduce_scatter_block",
    MPI_Scan mpi_scan_ => "MPI_Scan",
    MPI_Scatter mpi_scatter_ => "MPI_Scatter",
    MPI_Scatterv mpi_scatterv_ => "MPI_Scatterv",
}

/// What `rocprofsys_set_mpi` last said.
pub static WANTED: AtomicBool = AtomicBool::new(true);

thread_local! {
    /// Collectives that have returned on this thread.
    static FINISHED: Cell<u32> = const { Cell::new(0) };
}

fn handle(entry: &Entry, label: &str, args: &Args) -> usize {
    if entry.real().is_none() {
        // Only a weak reference gets here. The result is an error in both ABIs, whose success is 0.
        return usize::MAX;
    }
    let before = FINISHED.get();
    causal_engine::wait::interact();
    let result = entry.forward(args);
    // A Fortran binding may call the C one, which has then counted this call already.
    if FINISHED.replace(before.wrapping_add(1)) == before && WANTED.load(Relaxed) {
        points::visit(label.as_bytes(), Origin::Automatic(Runtime::Mpi));
    }
    result
}
