//! All traced requests of one progress point, with one table of places and stacks.

use crate::estimate::totals::Totals;
use crate::record::Target;
use crate::record::requests::{Occupancy, Request, Trace};
use std::collections::HashMap;
use std::ops::Range;

/// A request, with where its trace's stacks begin among all.
#[derive(Clone, Copy)]
pub struct Served<'a> {
    pub request: &'a Request,
    /// Whether it came before any traced request was served, and so waited for some that are not known.
    pub is_early: bool,
    /// The index of that trace's first stack, and one past its last.
    stacks: (usize, usize),
}

impl Served<'_> {
    /// Some of its times, with the indices of their stacks in [`Stream::stacks`]. A damaged record may name one that is not there.
    pub fn parts(self, parts: &[(usize, u64)]) -> impl Iterator<Item = (usize, f64)> {
        let (first, end) = self.stacks;
        parts.iter().filter(move |part| part.0 < end - first).map(move |&(stack, time)| (first + stack, time as f64))
    }
}

#[derive(Default)]
pub struct Stream<'a> {
    pub places: Vec<&'a Target>,
    /// Indices of places, outermost first.
    pub stacks: Vec<Vec<usize>>,
    pub requests: Vec<Served<'a>>,
    /// The requests of each trace.
    pub traces: Vec<Range<usize>>,
    /// The busy time of each stack, and the samples behind all that.
    pub busy: Vec<f64>,
    pub samples: f64,
    sending: f64,
    pub is_from_outside: bool,
    pub sees_queue: bool,
    pub is_untimed: bool,
    indices: HashMap<&'a Target, usize>,
}

impl<'a> Stream<'a> {
    pub fn add(&mut self, trace: &'a Trace) {
        let mut index = |target: &'a Target| {
            *self.indices.entry(target).or_insert_with(|| {
                self.places.push(target);
                self.places.len() - 1
            })
        };
        let places: Vec<_> = trace.places.iter().map(&mut index).collect();
        let (stacks, first) = ((self.stacks.len(), self.stacks.len() + trace.stacks.len()), self.requests.len());
        let path = |stack: &Vec<usize>| stack.iter().filter_map(|&place| places.get(place).copied()).collect();
        self.stacks.extend(trace.stacks.iter().map(path));
        self.busy.resize(self.stacks.len(), 0.0);
        for &(stack, time) in &trace.busy {
            self.busy[stacks.0..].get_mut(stack).into_iter().for_each(|sum| *sum += time as f64);
        }
        let start = trace.requests.iter().map(|request| request.at.saturating_add(request.wait)).min();
        let served = |request: &'a Request| Served { request, is_early: Some(request.at) < start, stacks };
        self.requests.extend(trace.requests.iter().map(served));
        self.traces.push(first..self.requests.len());
        self.samples += trace.samples as f64;
        self.sending += trace.sending as f64;
        self.is_from_outside |= trace.is_from_outside;
        self.sees_queue |= trace.sees_queue;
        self.is_untimed |= trace.is_untimed;
    }

    /// The part of the busy time that goes on sending replies. Much of that wakes the client, which a faster server may have to do more or less often.
    pub fn sending_share(&self) -> f64 {
        (self.sending / self.busy.iter().sum::<f64>().max(1.0)).min(1.0)
    }

    pub fn latencies(&self) -> Vec<f64> {
        self.requests.iter().map(|it| it.request.latency() as f64).collect()
    }

    pub fn occupancy(&self, trace: &Range<usize>) -> Occupancy {
        Occupancy::of(self.requests[trace.clone()].iter().map(|it| (it.request.at, it.request.end())))
    }

    /// The part of the time in which a request was under way, as the requests met it.
    pub fn load(&self) -> f64 {
        let loads = self.traces.iter().map(|trace| self.occupancy(trace).load * trace.len() as f64);
        loads.sum::<f64>() / self.requests.len() as f64
    }

    /// The sum for each place of what `by_stack` has for its stacks.
    pub fn by_place(&self, by_stack: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.places.len()];
        for (stack, time) in self.stacks.iter().zip(by_stack) {
            stack.iter().for_each(|&place| sums[place] += time);
        }
        sums
    }

    /// The places that have most time in requests, the slow ones above all. Those that only call others come last.
    pub fn suspects(&self, most: usize, totals: &Totals) -> Vec<usize> {
        let mut weights = vec![0.0; self.stacks.len()];
        for &served @ Served { request, .. } in &self.requests {
            let parts = [&request.own, &request.before, &request.held, &request.beside];
            for (stack, time) in parts.into_iter().flat_map(|parts| served.parts(parts)) {
                weights[stack] += time * request.latency() as f64;
            }
        }
        let weights = self.by_place(&weights);
        let is_caller = |place: usize| totals.stats_of(self.places[place]).map(|it| it.only_calls || it.is_driver());
        let mut places: Vec<_> =
            (0..weights.len()).filter(|&it| weights[it] > 0.0 && is_caller(it).is_some()).collect();
        places.sort_by(|&a, &b| is_caller(a).cmp(&is_caller(b)).then(weights[b].total_cmp(&weights[a])));
        places.truncate(most);
        places
    }
}
