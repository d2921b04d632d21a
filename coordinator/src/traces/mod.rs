//! Turns the edges of requests and the samples between them into traces. Arithmetic only.
//!
//! [`pairing`] finds each request's two edges, [`causes`] what its time went on, and [`clients`] how hard the outside drives the program.

mod causes;
mod clients;
mod pairing;

use causal_analysis::record::requests::Trace;
use causal_engine::Nanos;
use causal_engine::shared::Edge;
pub use clients::Clients;
use pairing::Served;
use std::collections::BTreeMap;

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
        let clients = Clients::of(self, served.get(&None).map_or(&[], Vec::as_slice));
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
}

impl Finished {
    /// A trace for each point, with the index of that if it has marks. Their stacks are still the samples' numbers, and they have no places.
    pub fn traces(&self) -> impl Iterator<Item = (Option<usize>, Trace)> {
        let served = self.served.iter().filter(|(_, served)| !served.is_empty());
        served.map(|(&point, served)| (point, causes::trace(served, &self.samples)))
    }
}
