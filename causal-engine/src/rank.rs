//! This process's rank in a parallel job, and whether experiments speed it up.

use crate::shared::{ShareTable, Shared};
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// The rank plus one, or 0.
static RANK: AtomicU32 = AtomicU32::new(0);
static IS_PASSED_OVER: AtomicBool = AtomicBool::new(false);

/// A process's rank and the number of all ranks, given the `number` in each variable of its environment.
pub fn place(number: impl Fn(&CStr) -> Option<u32>) -> Option<(u32, u32)> {
    let first = |names: &[&CStr]| names.iter().find_map(|name| number(name));
    // A batch script has a SLURM_PROCID too, but is no step of the job.
    let in_step = || number(c"SLURM_STEP_ID").and(number(c"SLURM_PROCID"));
    let rank = first(&[c"OMPI_COMM_WORLD_RANK", c"PMI_RANK", c"PMIX_RANK"]).or_else(in_step)?;
    let size = first(&[c"OMPI_COMM_WORLD_SIZE", c"PMI_SIZE", c"SLURM_STEP_NUM_TASKS"])?;
    (rank < size).then_some((rank, size))
}

/// Tells the run of this process's rank.
pub(crate) fn enrol(shared: &Shared) {
    let number = |name: &CStr| {
        // SAFETY: the name is a C string, and so is any value.
        let value = unsafe { CStr::from_ptr(std::ptr::NonNull::new(libc::getenv(name.as_ptr()))?.as_ptr()) };
        value.to_str().ok()?.parse().ok()
    };
    let place = place(number);
    if let Some((rank, size)) = place {
        RANK.store(rank + 1, Relaxed);
        shared.job.add_rank(&shared.text, rank, size);
    }
    IS_PASSED_OVER.store(!shared.job.is_chosen(own()), Relaxed);
}

/// This process's rank.
pub(crate) fn own() -> Option<u32> {
    RANK.load(Relaxed).checked_sub(1)
}

/// Whether the target is sped up in this process.
#[inline(always)]
pub(crate) fn is_chosen() -> bool {
    !IS_PASSED_OVER.load(Relaxed)
}

/// The shares that hold for this process.
#[inline(always)]
pub(crate) fn shares(shared: &Shared) -> &ShareTable {
    &shared.shares[usize::from(!is_chosen())]
}
