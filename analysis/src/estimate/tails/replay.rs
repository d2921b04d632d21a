//! Serves the traced requests again, each by the same thread and in the same order, with some of their time taken away.

use super::shares::Saving;
use super::stream::Stream;
use crate::record::requests::{Request, total};

/// Where the number of requests under way is [this even](crate::record::requests::Occupancy::evenness), clients ask again when they have
/// their replies. Arrivals that keep their own times make a queue rise and fall, and so stay under a half.
const AWAITED: f64 = 0.65;

/// How a request's start depends on earlier ones.
#[derive(Clone, Copy)]
enum Start {
    /// It waited for none.
    Free,
    /// It starts when `last` ends, or when it arrives. It would not wait for those to arrive that came after it and were served before it:
    /// all since the `elder`.
    Behind { last: usize, elder: Option<usize> },
    /// It would have arrived earlier too. It waits for those from `last` back to `first`, and of that one for a part.
    InTurn { last: usize, first: usize, part: f64 },
}

pub struct Replay<'a>(Vec<(&'a Request, Start)>);

impl<'a> Replay<'a> {
    pub fn of(stream: &Stream<'a>) -> Replay<'a> {
        let mut all: Vec<(&Request, Start)> = Vec::new();
        for trace in &stream.traces {
            let are_awaited = stream.occupancy(trace).evenness >= AWAITED;
            // For each request, those that it waited for in turn, by the index of its chain and its place in that.
            let (mut chains, mut places) = (Vec::<Vec<usize>>::new(), Vec::<usize>::new());
            for (at, served) in trace.clone().zip(&stream.requests[trace.clone()]) {
                let request = served.request;
                let last = at.checked_sub(request.behind).filter(|last| (trace.start..at).contains(last));
                let chain = last.map(|last| places[last - trace.start]);
                let start = match last.zip(chain) {
                    None => Start::Free,
                    Some((last, _)) if !are_awaited => {
                        let earlier =
                            |&it: &usize| if let Start::Behind { last, .. } = all[it].1 { Some(last) } else { None };
                        let elder = std::iter::successors(Some(last), earlier).find(|&it| all[it].0.at <= request.at);
                        Start::Behind { last, elder }
                    }
                    Some((last, chain)) => {
                        let ahead = &chains[chain];
                        let ended = ahead.partition_point(|&it| it < last && all[it].0.end() <= request.at);
                        let first = ahead.get(ended).map_or(last, |&first| first.min(last));
                        let left = all[first].0.end().saturating_sub(request.at) as f64;
                        Start::InTurn { last, first, part: (left / all[first].0.service.max(1) as f64).min(1.0) }
                    }
                };
                // A second request behind the same one starts a chain of its own from there.
                let goes_on = chain.filter(|&chain| chains[chain].last().copied() == last);
                let chain = goes_on.unwrap_or_else(|| {
                    chains.push(Vec::from_iter(last));
                    chains.len() - 1
                });
                chains[chain].push(at);
                places.push(chain);
                all.push((request, start));
            }
        }
        Replay(all)
    }

    /// The latencies, if `saved` says what each request saves before it is taken up and while it is served.
    fn run(&self, saved: impl Fn(usize, &Request) -> (f64, f64)) -> Vec<f64> {
        // For each: how much sooner it ends, what its own service saves, and what was saved along its chain up to its end.
        let mut done: Vec<(f64, f64, f64)> = Vec::with_capacity(self.0.len());
        let latency = |(at, &(request, start)): (usize, &(&Request, Start))| {
            let (before, during) = saved(at, request);
            let (ahead, chained) = match start {
                Start::Free => (0.0, 0.0),
                Start::Behind { last, elder } => {
                    (done[last].2 + elder.map_or(0.0, |it| done[it].0 - done[it].2), done[last].2)
                }
                Start::InTurn { last, first, part } => {
                    (done[last].2 - done[first].2 + part * done[first].1, done[last].2)
                }
            };
            let during = during.min(request.service as f64);
            let sooner = (ahead + before).clamp(0.0, request.wait as f64) + during;
            done.push((sooner, during, chained + before + during));
            request.latency() as f64 - sooner
        };
        self.0.iter().enumerate().map(latency).collect()
    }

    /// With a fraction of a target's time removed, `generously` also where that only probably held a request up.
    pub fn without(&self, saving: &Saving, speedup: f64, generously: bool) -> Vec<f64> {
        self.run(|at, _| {
            let times = saving.times[at];
            (speedup * times.before, speedup * if generously { times.probably } else { times.during })
        })
    }

    /// With nothing removed, but from the known causes alone. That should give the latencies that were seen.
    pub fn rebuilt(&self) -> Vec<f64> {
        self.run(|at, request| {
            let known =
                [&request.held, &request.beside].into_iter().fold(request.cpu, |sum, it| sum.saturating_add(total(it)));
            // Between two requests of a thread that never stopped, it was at work.
            let waited = if matches!(self.0[at].1, Start::Free) { request.wait } else { 0 };
            (waited.saturating_sub(total(&request.before)) as f64, request.service.saturating_sub(known) as f64)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::requests::Trace;

    #[test]
    fn a_latecomer_that_is_served_first_does_not_take_the_gain_from_those_behind_it() {
        let request = |(at, wait, service, behind)| Request { at, wait, service, behind, ..Request::default() };
        let requests = [(0, 0, 200, 0), (190, 10, 10, 1), (20, 190, 10, 1), (1000, 0, 10, 0)].map(request);
        let (trace, mut stream) = (Trace { requests: requests.into(), ..Trace::default() }, Stream::default());
        stream.add(&trace);
        let latencies = Replay::of(&stream).run(|at, _| (0.0, if at == 0 { 100.0 } else { 0.0 }));
        assert_eq!(latencies, [100.0, 10.0, 100.0, 10.0]);
    }
}
