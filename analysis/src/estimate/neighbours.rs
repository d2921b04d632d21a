//! How far what cannot be slowed limits a gain in throughput.

use crate::record::{Neighbour, Run};
use crate::report::{CurvePoint, NextLimit};

/// A neighbour's busy time may be off by this part of itself once it is the limit, since it then waits, and is woken, less often.
const DOUBT: f64 = 0.08;
/// One that is so busy may be what paces a program.
const SATURATED: f64 = 0.9;

/// The busiest one that works for the program in the latest run that measured any. Such a one slows down with it, unless the program `is_paced`.
pub fn next_limit(runs: &[&Run], is_paced: bool) -> Option<NextLimit> {
    let run = runs.iter().rfind(|run| !run.summary.neighbours.is_empty())?;
    let half_way = 1f64.midpoint(run.start.slowdown?.recip());
    let longest = run.summary.neighbours.iter().map(|it| it.time_ns).max()?;
    let counts = |it: &&Neighbour| {
        let is_in_step = it.rates[1] < half_way * it.rates[0] || (is_paced && it.rates[0] > SATURATED);
        // One that was there for a part of the run limits only that part.
        is_in_step && it.time_ns > longest / 2
    };
    let busiest = run.summary.neighbours.iter().filter(counts).max_by(|a, b| a.busy.total_cmp(&b.busy))?;
    Some(NextLimit { name: busiest.name.clone(), is_disk: busiest.is_disk, busy: 100.0 * busiest.busy.clamp(0.0, 1.0) })
}

impl NextLimit {
    /// The most that the program can gain, in points.
    pub fn room(&self) -> f64 {
        100.0 - self.busy
    }

    pub(super) fn cap(&self, point: CurvePoint) -> CurvePoint {
        let (room, doubt) = (self.room(), DOUBT * self.busy);
        let (low, high) = (point.low.min((room - doubt).max(0.0)), point.high.min(room + doubt));
        CurvePoint { gain: point.gain.min(room), low, high, ..point }
    }
}
