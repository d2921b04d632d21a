//! Tells requests apart by the code that serves them.
//!
//! A handler is a place that some requests spend much of their time in, and that far more lack than chance would leave without a sample of it.

use super::stream::{Served, Stream};
use crate::estimate::response::Share;
use crate::estimate::totals::Totals;
use crate::estimate::windows::USUAL_PERIOD_NS;
use crate::record::TargetKind;
use std::collections::{BTreeMap, HashMap};

/// A handler must have been found in so many requests, and be missing from so many standard deviations more than chance explains.
const EVIDENCE: f64 = 5.0;
const MOST_ENDPOINTS: usize = 24;

/// Requests of one kind.
pub struct Kind {
    /// The outermost place that only they reach. Absent for those that reach no such place.
    pub place: Option<usize>,
    pub requests: Vec<usize>,
}

/// The samples of one request: all, and by place. A timed wait is worth as many as that much computing would have had.
struct Seen {
    samples: f64,
    by_place: HashMap<usize, f64>,
}

fn seen(stream: &Stream) -> Vec<Seen> {
    let sampled = stream.requests.iter().flat_map(|it| &it.request.own);
    let period = sampled.clone().map(|sample| sample.1 as f64).sum::<f64>() / sampled.count() as f64;
    let period = if period > 0.0 { period } else { USUAL_PERIOD_NS };
    let describe = |&served: &Served| {
        let own = served.parts(&served.request.own).map(|(stack, _)| (stack, 1.0));
        let held = served.parts(&served.request.held).map(|(stack, time)| (stack, (time / period).floor()));
        let mut seen = Seen { samples: 0.0, by_place: HashMap::new() };
        for (stack, count) in own.chain(held).filter(|&(_, count)| count > 0.0) {
            seen.samples += count;
            stream.stacks[stack].iter().for_each(|&place| *seen.by_place.entry(place).or_default() += count);
        }
        seen
    };
    stream.requests.iter().map(describe).collect()
}

/// The requests that a place serves, if it is a handler. `counts` says how many requests have each number of samples.
fn served_by(place: usize, found_in: &[usize], seen: &[Seen], counts: &BTreeMap<u64, f64>) -> Option<Vec<usize>> {
    // The chance that a sample has it if another of the same request has, at the least.
    let others = found_in.iter().map(|&at| (seen[at].by_place[&place] - 1.0, seen[at].samples - 1.0));
    let (both, any) = others.fold((0.0, 1.0), |sum, more| (sum.0 + more.0, sum.1 + more.1));
    let share = Share::sampled(both, any, 1.0).least;
    let missed_by_chance: f64 = counts.iter().map(|(&samples, count)| count * (1.0 - share).powf(samples as f64)).sum();
    let is_its_own = |&at: &usize| seen[at].by_place[&place] > share * seen[at].samples / 4.0;
    let own: Vec<_> = found_in.iter().copied().filter(is_its_own).collect();
    let missed = (seen.len() - found_in.len()) as f64;
    (own.len() as f64 >= EVIDENCE && missed - missed_by_chance > EVIDENCE * (missed_by_chance + 1.0).sqrt())
        .then_some(own)
}

/// The most frequent first. None if all are alike.
pub fn tell_apart(stream: &Stream, totals: &Totals) -> Vec<Kind> {
    let (seen, mut found_in, mut counts) = (seen(stream), vec![Vec::new(); stream.places.len()], BTreeMap::new());
    for (at, request) in seen.iter().enumerate() {
        request.by_place.keys().for_each(|&place| found_in[place].push(at));
        *counts.entry(request.samples as u64).or_default() += 1.0;
    }
    let mut depths = vec![usize::MAX; stream.places.len()];
    for (depth, &place) in stream.stacks.iter().flat_map(|stack| stack.iter().enumerate()) {
        depths[place] = depths[place].min(depth);
    }
    let handler = |place: usize| Some((place, served_by(place, &found_in[place], &seen, &counts)?));
    let is_inner = |&place: &usize| totals.stats_of(stream.places[place]).is_some_and(|stats| !stats.is_driver());
    let mut handlers: Vec<_> = (0..stream.places.len()).filter(is_inner).filter_map(handler).collect();
    let is_function = |place: usize| stream.places[place].kind == TargetKind::Function;
    handlers.sort_by_key(|(place, own)| (!is_function(*place), depths[*place], std::cmp::Reverse(own.len())));

    let (mut kinds, mut is_taken) = (Vec::new(), vec![false; seen.len()]);
    for (place, own) in handlers {
        let requests: Vec<_> = own.iter().copied().filter(|&at| !is_taken[at]).collect();
        // What an earlier handler calls is no handler.
        if 2 * requests.len() > own.len() && kinds.len() < MOST_ENDPOINTS {
            requests.iter().for_each(|&at| is_taken[at] = true);
            kinds.push(Kind { place: Some(place), requests });
        }
    }
    let rest: Vec<_> = (0..seen.len()).filter(|&at| !is_taken[at]).collect();
    if !kinds.is_empty() && !rest.is_empty() {
        let is_only_theirs: Vec<_> = found_in.iter().map(|found| !found.iter().any(|&at| is_taken[at])).collect();
        // A brief handler is missed by many of its requests' samples. If only one is left, the rest are its.
        let outermost = |&at: &usize| {
            let own = seen[at]
                .by_place
                .keys()
                .copied()
                .filter(|&place| is_function(place) && is_inner(&place) && is_only_theirs[place]);
            own.min_by_key(|&place| (depths[place], place))
        };
        let mut named: Vec<usize> = rest.iter().filter_map(outermost).collect();
        named.sort_unstable();
        let is_alone = |run: &&[usize]| 10 * run.len() >= 9 * named.len() && 4 * run.len() >= rest.len();
        kinds.push(Kind { place: named.chunk_by(usize::eq).find(is_alone).map(|run| run[0]), requests: rest });
    }
    kinds.sort_by_key(|kind| (kind.place.is_none(), std::cmp::Reverse(kind.requests.len())));
    kinds
}
