//! Turns the edges of requests and the samples between them into traces. Arithmetic only.
//!
//! [`pairing`] finds each request's two edges, [`causes`] what its time went on, and [`Clients`] how hard the outside drives the program.

mod causes;
mod pairing;

use causal_analysis::requests::{Occupancy, Trace};
use causal_engine::Nanos;
use causal_engine::shared::{Edge, Inlet, Stage};
use pairing::Served;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};

/// Clients are taken to await each reply if so many requests keep the number under way so even. One at a fixed rate reaches its load at most.
const AWAITED: (usize, f64) = (20, 0.95);

/// A sample of a thread.
#[derive(Clone, Copy, Debug)]
pub struct Seen {
    /// When it was taken, or its wait ended.
    pub time: Nanos,
    /// The ID of the thread.
    pub thread: u32,
    /// The time that it stands for.
    pub weight: Nanos,
    /// What taking it cost the thread.
    pub cost: Nanos,
    /// Whether the thread waited for the outside.
    pub is_waiting: bool,
    /// Whether that was for a deadline, which makes up for whatever is saved before it.
    pub is_paced: bool,
    /// The number of its stack.
    pub stack: usize,
}

/// What the requests from outside the run have lately been like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Clients {
    /// The part of the time in which one was waiting or being served.
    pub load: f64,
    /// The longest latency.
    pub longest: Nanos,
    /// Whether each client asks again only when it has its reply, and at once. A slower server then gets fewer requests.
    pub await_replies: bool,
    /// Whether answering them is the program's main work.
    pub are_main_work: bool,
}

/// What was seen over one stretch of native running.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// When the tracing began that it is a part of.
    pub since: Nanos,
    /// In the order of their times, within each thread.
    pub edges: Vec<Edge>,
    /// Likewise.
    pub samples: Vec<Seen>,
}

/// A batch whose requests have been found.
pub struct Finished {
    /// By the index of their marks' point.
    served: BTreeMap<Option<usize>, Vec<Served>>,
    samples: Vec<Seen>,
    /// Absent if no request came from outside.
    pub clients: Option<Clients>,
    /// The points whose requests overlap on one thread, so that nothing says which end is whose.
    pub unpaired: Vec<usize>,
}

impl Batch {
    /// Takes out the requests that have ended. If tracing `goes_on`, the others stay.
    pub fn finish(&mut self, goes_on: bool) -> Finished {
        self.edges.sort_by_key(|edge| edge.time);
        self.samples.sort_by_key(|sample| sample.time);
        let (pairing::Pairs { mut served, open, unpaired }, end) =
            (pairing::pair(&self.edges), self.edges.last().map_or(0, |edge| edge.time));
        let clients = self.clients(served.get(&None).map_or(&[], Vec::as_slice));
        for served in served.values_mut() {
            // Slow motion may have held the first ones up, and of the last ones only the quick have ended.
            let longest = served.iter().map(Served::latency).max().filter(|_| !goes_on).unwrap_or(0);
            served.retain(|request| (self.since..=end.saturating_sub(longest)).contains(&request.arrival()));
        }
        let samples = self.samples.clone();
        self.edges = if goes_on { open } else { Vec::new() };
        let needed = self.edges.first().map_or(end, |edge| edge.busy_since.min(edge.time));
        self.samples.retain(|sample| goes_on && sample.time > needed);
        Finished { served, samples, clients, unpaired }
    }

    fn clients(&self, replies: &[Served]) -> Option<Clients> {
        let taken = || self.edges.iter().filter(|edge| edge.is_from_outside && edge.stage != Stage::Answered);
        taken().next()?;
        let served = || replies.iter().filter(|request| request.taken.is_from_outside);
        let Occupancy { mut load, evenness } = Occupancy::of(served().map(|it| (it.arrival(), it.answered.time)));
        // Datagrams may need no answer, and are lost if the thread that reads them falls behind.
        let mut readers = HashMap::new();
        for edge in taken().filter(|edge| edge.inlet == Inlet::Datagrams) {
            readers.entry(edge.thread).or_insert((edge, edge)).1 = edge;
        }
        for (first, last) in readers.values() {
            load = load.max(last.cpu_time.saturating_sub(first.cpu_time) as f64 / (last.time - first.time + 1) as f64);
        }
        let serving: Nanos = served().map(|it| it.answered.time - it.taken.time).fold(0, Nanos::saturating_add);
        let work = self.samples.iter().filter(|it| !it.is_waiting).map(|it| it.weight).fold(0, Nanos::saturating_add);
        let count = served().count();
        Some(Clients {
            // A lone request says nothing of their rate.
            load: if count == 1 && readers.is_empty() { 0.0 } else { load.min(1.0) },
            longest: served().map(Served::latency).max().unwrap_or(0),
            await_replies: readers.is_empty() && count >= AWAITED.0 && evenness >= AWAITED.1,
            are_main_work: serving > work / 4,
        })
    }
}

impl Finished {
    /// A trace for each point, with the index of that if it has marks. Their stacks are still the samples' numbers, and they have no places.
    pub fn traces(&self) -> impl Iterator<Item = (Option<usize>, Trace)> {
        let served = self.served.iter().filter(|(_, served)| !served.is_empty());
        served.map(|(&point, served)| (point, causes::trace(served, &self.samples)))
    }
}
