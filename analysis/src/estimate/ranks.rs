//! Which ranks of a job the others wait for.

use crate::record::{ByRank, Run};
use crate::report::Ranks;

/// A rank that works for less than this many times the mean holds nobody up.
const UNEVEN: f64 = 1.05;

/// Nothing for a run that is of no job.
pub fn balance(run: &Run) -> Option<Ranks> {
    let ByRank { ranks, total_ns, times } = &run.summary.work_by_rank;
    let (most, mean) = (times.iter().map(|&(_, ns)| ns).max()? as f64, *total_ns as f64 / (*ranks).max(1) as f64);
    let is_awaited = |&&(_, ns): &&(u32, u64)| most > UNEVEN * mean && ns as f64 >= most - (most - mean) / 4.0;
    let mut awaited: Vec<u32> = times.iter().filter(is_awaited).map(|&(rank, _)| rank).collect();
    awaited.sort_unstable();
    (mean > 0.0).then(|| Ranks {
        count: *ranks,
        awaited,
        excess: 100.0 * (most / mean - 1.0),
        work_ns: times.clone(),
        sped_up: run.start.ranks.clone(),
    })
}
