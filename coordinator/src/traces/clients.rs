//! How hard the outside drives the program, and whether it would ease off for a slower one.

use super::Batch;
use super::pairing::Served;
use causal_analysis::record::requests::Occupancy;
use causal_engine::Nanos;
use causal_engine::shared::Inlet;
use serde::{Deserialize, Serialize};
use statrs::statistics::{Data, OrderStatistics, Statistics};
use std::collections::HashMap;

/// Fewer requests say nothing of the clients' ways.
const FEWEST: usize = 20;
/// A fixed rate keeps the number of requests under way no more even than its load.
const EVEN: f64 = 0.95;
/// In standard errors.
const PROOF: f64 = 4.0;

/// What the requests from outside the run have lately been like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Clients {
    /// The part of the time in which one was waiting or being served.
    pub load: f64,
    /// The longest latency, or 0 if there were too few to tell.
    pub longest: Nanos,
    /// Whether each client asks again only when it has its reply, so that a slower server gets fewer requests. Absent if that does not show.
    pub await_replies: Option<bool>,
    /// Whether answering them is the program's main work.
    pub are_main_work: bool,
}

/// Clients that keep their own times ask that much sooner after a slow reply, or at once. One that awaits replies pauses as usual.
fn pause_as_usual<'a>(served: impl Iterator<Item = &'a Served>) -> Option<bool> {
    let mut times: Vec<_> = served.map(|it| (it.arrival() as f64, it.answered.time as f64)).collect();
    times.sort_by(|a, b| a.0.total_cmp(&b.0));
    // Each latency, and the pause after it.
    let mut pairs: Vec<_> = times.windows(2).map(|two| (two[0].1 - two[0].0, two[1].0 - two[0].1)).collect();
    (pairs.len() >= FEWEST).then_some(())?;
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let describe = |pairs: &[(f64, f64)]| {
        let mut pauses = Data::new(pairs.iter().map(|it| it.1).collect::<Vec<_>>());
        // That is about the standard error of a median.
        (pairs[pairs.len() / 2].0, pauses.median(), pauses.interquartile_range() / (pairs.len() as f64).sqrt())
    };
    let (quick, slow) = (describe(&pairs[..pairs.len() / 2]), describe(&pairs[pairs.len() * 3 / 4..]));
    // A client that is mostly behind with its requests has no pause to shorten.
    if quick.1 <= pairs.iter().map(|it| it.1).mean().abs() / 2.0 {
        return Some(false);
    }
    let beyond_half_way = quick.1 - slow.1 - (slow.0 - quick.0).min(quick.1) / 2.0;
    (beyond_half_way.abs() > PROOF * quick.2.hypot(slow.2)).then_some(beyond_half_way < 0.0)
}

impl Clients {
    /// Nothing if no request of the batch came from outside. `replies` are those that were answered.
    pub(super) fn of(batch: &Batch, replies: &[Served]) -> Option<Clients> {
        let taken = || batch.edges.iter().filter(|edge| edge.is_from_outside);
        let served = || replies.iter().filter(|request| request.taken.is_from_outside);
        let Occupancy { mut load, evenness } = Occupancy::of(served().map(|it| (it.arrival(), it.answered.time)));
        let serving: Nanos = served().map(|it| it.answered.time - it.taken.time).fold(0, Nanos::saturating_add);
        let work = batch.samples.iter().filter(|it| !it.is_waiting).map(|it| it.weight).fold(0, Nanos::saturating_add);
        let (are_main_work, are_hidden) =
            (serving > work / 4 && served().count() >= FEWEST / 4, taken().any(|edge| edge.inlet.hides_clients()));
        // Work may follow a reply, and a datagram may need none.
        let mut readers = HashMap::new();
        for edge in taken().filter(|edge| are_main_work || edge.inlet == Inlet::Datagrams) {
            readers.entry(edge.thread).or_insert((edge, edge)).1 = edge;
        }
        let length = taken().next_back()?.time - taken().next()?.time + 1;
        for (first, last) in readers.values() {
            load = load.max(last.cpu_time.saturating_sub(first.cpu_time) as f64 / length as f64);
        }
        Some(Clients {
            load: load.min(1.0),
            // A lone probe may have waited for the server to start, and says nothing of the load that follows.
            longest: served().map(Served::latency).max().filter(|_| served().count() >= FEWEST).unwrap_or(0),
            await_replies: match served().count() {
                _ if are_hidden => Some(false),
                FEWEST.. if evenness >= EVEN => Some(true),
                _ => pause_as_usual(served()),
            },
            are_main_work,
        })
    }

    /// Whether they ask as fast as they are answered. Otherwise they set the pace, at least in part.
    pub fn saturate(self) -> bool {
        self.await_replies == Some(true) && self.load >= EVEN
    }

    /// With what was known `earlier` of their ways, if nothing shows now.
    pub fn after(self, earlier: Option<Clients>) -> Clients {
        Clients { await_replies: self.await_replies.or(earlier.and_then(|it| it.await_replies)), ..self }
    }
}
