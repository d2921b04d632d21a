//! Tells requests apart by the code that serves them.
//!
//! A handler is a place that some requests spend much of their time in, and that far more lack than chance would leave without a sample of it.

use super::stream::Stream;
use crate::record::TargetKind;
use std::collections::HashMap;

/// A handler must have been found in so many requests, and be missing from so many standard deviations more than chance explains.
const EVIDENCE: f64 = 5.0;
const MOST_ENDPOINTS: usize = 24;

/// Requests of one kind.
pub struct Kind {
    /// The outermost place that only they reach. Absent for those that reach no such place.
    pub place: Option<usize>,
    pub requests: Vec<usize>,
}

/// What one request was found in.
struct Seen {
    /// How many samples it is worth. A timed wait is as good as many.
    samples: f64,
    /// Each place's part of its time.
    shares: HashMap<usize, f64>,
}

fn seen(stream: &Stream) -> Vec<Seen> {
    let sampled = stream.requests.iter().map(|it| (it.request.samples as f64, crate::requests::total(&it.request.own) as f64));
    let (samples, time) = sampled.fold((1.0, 1.0), |sum, more| (sum.0 + more.0, sum.1 + more.1));
    let describe = |&served: &super::stream::Served| {
        let (request, mut shares) = (served.request, HashMap::new());
        let parts = || served.parts(&request.own).chain(served.parts(&request.held));
        let all: f64 = parts().map(|part| part.1).sum();
        for (stack, time) in parts() {
            stream.stacks[stack].iter().for_each(|&place| *shares.entry(place).or_default() += time / all.max(1.0));
        }
        let held: f64 = served.parts(&request.held).map(|part| part.1).sum();
        Seen { samples: request.samples as f64 + (held * samples / time).ceil(), shares }
    };
    stream.requests.iter().map(describe).collect()
}

/// The requests that a place serves, if it is a handler.
fn served_by(place: usize, found_in: &[usize], seen: &[Seen], counts: &HashMap<u64, f64>) -> Option<Vec<usize>> {
    // The chance that a sample has it if another of the same request has.
    let pairs = found_in.iter().map(|&at| (seen[at].shares[&place] * seen[at].samples, seen[at].samples));
    let (both, any) = pairs.fold((0.0, 0.0), |sum, (own, all)| (sum.0 + (own - 1.0).max(0.0), sum.1 + all - 1.0));
    let share = if any > 0.0 { both / any } else { 0.0 };
    let missed_by_chance: f64 = counts.iter().map(|(&samples, count)| count * (1.0 - share).powf(samples as f64)).sum();
    let own: Vec<_> = found_in.iter().copied().filter(|&at| seen[at].shares[&place] > share / 4.0).collect();
    let missed = (seen.len() - found_in.len()) as f64;
    (own.len() as f64 >= EVIDENCE && missed - missed_by_chance > EVIDENCE * (missed_by_chance + 1.0).sqrt()).then_some(own)
}

/// The most frequent first. None if all are alike.
pub fn tell_apart(stream: &Stream) -> Vec<Kind> {
    let (seen, mut found_in, mut counts) = (seen(stream), vec![Vec::new(); stream.places.len()], HashMap::new());
    for (at, request) in seen.iter().enumerate() {
        request.shares.keys().for_each(|&place| found_in[place].push(at));
        *counts.entry(request.samples as u64).or_default() += 1.0;
    }
    let mut depths = vec![usize::MAX; stream.places.len()];
    for (depth, &place) in stream.stacks.iter().flat_map(|stack| stack.iter().enumerate()) {
        depths[place] = depths[place].min(depth);
    }
    let handler = |place: usize| Some((place, served_by(place, &found_in[place], &seen, &counts)?));
    let mut handlers: Vec<_> = (0..stream.places.len()).filter_map(handler).collect();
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
    kinds.sort_by_key(|kind| std::cmp::Reverse(kind.requests.len()));
    let rest: Vec<_> = (0..seen.len()).filter(|&at| !is_taken[at]).collect();
    if !kinds.is_empty() && !rest.is_empty() {
        kinds.push(Kind { place: None, requests: rest });
    }
    kinds
}
