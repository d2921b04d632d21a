//! Says what each request's time went on: the requests ahead of it, its own thread's work, and what other threads did meanwhile.

use super::Seen;
use super::pairing::Served;
use causal_analysis::requests::{Parts, Request, Trace, total};
use causal_engine::Nanos;
use causal_engine::shared::Stage;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Of the stacks that only ran beside a request, so many are kept. An event loop may have thousands of requests open.
const MOST_BESIDE: usize = 16;

/// Stands for time that is no code's.
const NO_STACK: usize = usize::MAX;

/// A sample, with the requests that its thread had taken up and not answered.
#[derive(Clone, Copy)]
struct Placed {
    seen: Seen,
    open: usize,
    /// When the oldest of them was taken up.
    serves_since: Nanos,
}

struct Timeline<'a> {
    served: &'a [Served],
    all: Vec<Placed>,
    by_thread: HashMap<u32, Vec<Placed>>,
    /// The indices of the requests that each thread answered.
    answered_by: HashMap<u32, Vec<usize>>,
    origin: Nanos,
}

fn between(samples: &[Placed], from: Nanos, to: Nanos) -> &[Placed] {
    let [first, last] = [from, to].map(|time| samples.partition_point(|it| it.seen.time <= time));
    samples.get(first..last).unwrap_or_default()
}

fn by_stack(times: impl IntoIterator<Item = (usize, Nanos)>) -> Parts {
    let mut sums = BTreeMap::<usize, Nanos>::new();
    for (stack, time) in times {
        sums.entry(stack).and_modify(|sum| *sum = sum.saturating_add(time)).or_insert(time);
    }
    sums.into_iter().collect()
}

fn sum<'a>(samples: impl IntoIterator<Item = &'a Placed>) -> Parts {
    by_stack(samples.into_iter().map(|it| (it.seen.stack, it.seen.weight)))
}

/// The same parts, scaled so that they add up to `time`.
fn scaled(parts: Parts, time: Nanos) -> Parts {
    let scale = time as f64 / total(&parts).max(1) as f64;
    parts.into_iter().map(|(stack, part)| (stack, (part as f64 * scale) as Nanos)).filter(|it| it.1 > 0).collect()
}

fn at_most(parts: Parts, time: Nanos) -> Parts {
    if total(&parts) > time { scaled(parts, time) } else { parts }
}

fn heaviest(mut parts: Parts) -> Parts {
    let time = total(&parts);
    parts.sort_by_key(|&(_, time)| Reverse(time));
    parts.truncate(MOST_BESIDE);
    scaled(parts, time)
}

impl<'a> Timeline<'a> {
    fn new(served: &'a [Served], samples: &[Seen]) -> Timeline<'a> {
        let own = served.iter().enumerate().filter(|(_, it)| it.taken.thread == it.answered.thread);
        let mut steps: Vec<_> =
            own.flat_map(|(at, it)| [(it.taken.time, false, at), (it.answered.time, true, at)]).collect();
        steps.sort_unstable();
        let (mut steps, mut open) = (steps.into_iter().peekable(), HashMap::<u32, BTreeSet<_>>::new());
        let mut place = |&seen: &Seen| {
            while let Some((_, ends, at)) = steps.next_if(|step| step.0 < seen.time) {
                let (open, key) = (open.entry(served[at].taken.thread).or_default(), (served[at].taken.time, at));
                _ = if ends { open.remove(&key) } else { open.insert(key) };
            }
            let open = open.entry(seen.thread).or_default();
            Placed { seen, open: open.len(), serves_since: open.first().map_or(0, |oldest| oldest.0) }
        };
        let all: Vec<_> = samples.iter().map(&mut place).collect();
        let (mut by_thread, mut answered_by) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        all.iter().for_each(|&it| by_thread.entry(it.seen.thread).or_default().push(it));
        (0..served.len()).for_each(|at| answered_by.entry(served[at].answered.thread).or_default().push(at));
        Timeline { served, all, by_thread, answered_by, origin: served.iter().map(Served::arrival).min().unwrap_or(0) }
    }

    fn of_thread(&self, thread: u32, from: Nanos, to: Nanos) -> &[Placed] {
        self.by_thread.get(&thread).map_or(&[], |samples| between(samples, from, to))
    }

    /// The latest request before the one `at` that a thread answered by `time`.
    fn answered(&self, thread: u32, at: usize, time: Nanos) -> Option<usize> {
        let own = self.answered_by.get(&thread)?;
        own[..own.partition_point(|&other| other < at && self.served[other].answered.time <= time)].last().copied()
    }

    /// When a request began to be served, the one whose end it had waited for, and what its thread did in between.
    fn start(&self, at: usize) -> (Nanos, Option<usize>, Parts) {
        let (request @ Served { taken, answered }, end_of) =
            (self.served[at], |at: usize| self.served[at].answered.time);
        // A thread that has gone straight from another reply to this one had it waiting, whenever it was read.
        let previous = self.answered(answered.thread, at, answered.time);
        if let Some(previous) = previous.filter(|&it| end_of(it) > taken.time && end_of(it) >= answered.busy_since) {
            return (end_of(previous), Some(previous), Parts::new());
        }
        let previous = self.answered(taken.thread, at, taken.time).filter(|&it| end_of(it) >= taken.busy_since);
        // One that was idle although the request had come waited for a worker that is not: the one that watches the sockets.
        let latest = self.served[..at].partition_point(|it| it.answered.time <= taken.time).checked_sub(1);
        let elsewhere = latest.filter(|&it| taken.busy_since > request.arrival() && end_of(it) > request.arrival());
        let own = self.of_thread(taken.thread, previous.map_or(taken.busy_since, end_of), taken.time);
        // Until it woke, whatever else ran kept it from the request.
        let kept = elsewhere.map_or(request.arrival(), end_of)..if previous.is_some() { 0 } else { taken.busy_since };
        let others = between(&self.all, kept.start, kept.end).iter().filter(|it| !it.seen.is_waiting);
        let before = [sum(own), at_most(sum(others), kept.end.saturating_sub(kept.start))].concat();
        let before = if request.arrival() < taken.time { heaviest(by_stack(before)) } else { Parts::new() };
        (taken.time, previous.or(elsewhere), before)
    }

    /// With the time that other threads worked for it.
    fn request(&self, at: usize) -> (Request, Parts) {
        let (request @ Served { taken, answered }, (start, behind, before)) = (self.served[at], self.start(at));
        let (thread, service) = (answered.thread, answered.time - start);
        // Its thread has served nothing else since this edge.
        let previous = self.answered(thread, at, answered.time).map(|it| self.served[it].answered);
        let alone_since = previous.into_iter().chain([taken].into_iter().filter(|it| it.thread == thread));
        let alone_since = alone_since.max_by_key(|edge| edge.time);
        let from = alone_since.map_or(start, |edge| edge.time.max(start));
        let (waits, own): (Vec<&Placed>, Vec<_>) =
            self.of_thread(thread, from, answered.time).iter().partition(|it| it.seen.is_waiting);
        let cpu = alone_since.map_or(total(&sum(own.clone())), |edge| answered.cpu_time.saturating_sub(edge.cpu_time));
        let cpu = cpu.min(answered.time - from);

        // Before that, it shared the thread with other requests.
        let shared = if taken.thread == thread { self.of_thread(thread, taken.time, from) } else { &[] };
        let sole = shared.iter().filter(|it| it.open == 1 && !it.seen.is_waiting);
        let mut held = at_most(sum(waits.into_iter().chain(sole)), (answered.time - taken.time).saturating_sub(cpu));
        let stalled = service.saturating_sub(cpu).saturating_sub(total(&held));
        let others = || {
            let meanwhile = if stalled > 0 { between(&self.all, start, answered.time) } else { &[] };
            meanwhile.iter().filter(move |it| it.seen.thread != thread && !it.seen.is_waiting)
        };
        let helper = self.helper(request, start, stalled);
        let helped = at_most(
            sum(helper.iter().flat_map(|&it| self.of_thread(it, start, answered.time)).filter(|it| it.open == 0)),
            stalled,
        );
        held.extend(helped.iter().copied());

        let stalled = stalled.saturating_sub(total(&helped));
        let rivals = || others().filter(|it| Some(it.seen.thread) != helper);
        let (beside, overtaken) = if from > start {
            let turns = shared.iter().filter(|it| it.open > 1 && it.seen.time > start);
            (by_stack(turns.map(|it| (it.seen.stack, it.seen.weight / it.open as Nanos))), 0.0)
        } else {
            let (all, later) = (sum(rivals()), sum(rivals().filter(|it| it.serves_since > start)));
            let overtaken = total(&later) as f64 / total(&all).max(1) as f64;
            (all, overtaken)
        };
        let beside = heaviest(at_most(beside, stalled));
        let mut request = Request {
            at: request.arrival() - self.origin,
            wait: start - request.arrival(),
            service,
            behind: behind.map_or(0, |other| at - other),
            cpu,
            own: own.iter().map(|it| (it.seen.stack, it.seen.weight)).collect(),
            before,
            held: by_stack(held),
            overtaken: (overtaken * total(&beside) as f64) as Nanos,
            beside,
        };
        if let Some(end) = self.of_thread(thread, start, answered.time).iter().rfind(|it| it.seen.is_paced) {
            let later = sum(self.of_thread(thread, end.seen.time, answered.time));
            let held =
                [at_most(later, answered.time - end.seen.time), vec![(NO_STACK, end.seen.time - start)]].concat();
            request = Request {
                at: request.at,
                wait: request.wait,
                service,
                behind: request.behind,
                held,
                ..Request::default()
            };
        }
        (request, helped)
    }

    /// If a peer woke a request's thread while it was served: the thread with no request of its own that did most meanwhile.
    fn helper(&self, Served { answered, .. }: Served, start: Nanos, stalled: Nanos) -> Option<u32> {
        (answered.was_woken && answered.busy_since > start && stalled > 0).then_some(())?;
        let free = between(&self.all, start, answered.time).iter().filter(|it| it.open == 0);
        let free =
            free.filter(|it| it.seen.thread != answered.thread && it.seen.weight <= it.seen.time - start + stalled);
        let times = by_stack(free.map(|it| (it.seen.thread as usize, it.seen.weight)));
        times.into_iter().max_by_key(|&(_, time)| time).map(|(thread, _)| thread as u32)
    }

    /// What the threads that answer requests did, with the number of samples. Their CPU clocks say how long they computed.
    fn busy(&self) -> (Parts, u64) {
        let (mut cpu, mut computing, mut waiting) = (0 as Nanos, Vec::new(), Vec::new());
        for (&thread, own) in &self.answered_by {
            let edges = own.iter().flat_map(|&at| [self.served[at].taken, self.served[at].answered]);
            let edges = || edges.clone().filter(|edge| edge.thread == thread);
            let Some((first, last)) = edges().min_by_key(|it| it.time).zip(edges().max_by_key(|it| it.time)) else {
                continue;
            };
            let samples = self.of_thread(thread, first.time, last.time);
            let cost = samples.iter().map(|it| it.seen.cost).sum();
            cpu = cpu.saturating_add(last.cpu_time.saturating_sub(first.cpu_time).saturating_sub(cost));
            computing.extend(samples.iter().filter(|it| !it.seen.is_waiting));
            // An event loop that waits for one request's sake is free for the next.
            waiting.extend(samples.iter().filter(|it| it.seen.is_waiting && !it.seen.is_paced && it.open == 1));
        }
        let samples = computing.len() as u64;
        let computing = if samples == 0 { vec![(NO_STACK, cpu)] } else { scaled(sum(computing), cpu) };
        (computing.into_iter().chain(sum(waiting)).collect(), samples)
    }
}

/// `served` must be in the order of their ends, and `samples` in order of time.
pub(super) fn trace(served: &[Served], samples: &[Seen]) -> Trace {
    let timeline = Timeline::new(served, samples);
    let (requests, helped): (Vec<_>, Vec<_>) = (0..served.len()).map(|at| timeline.request(at)).unzip();
    let (busy, samples) = timeline.busy();
    let most = |holds: fn(&Served) -> bool| 2 * served.iter().filter(|it| holds(it)).count() > served.len();
    Trace {
        is_from_outside: most(|it| it.taken.is_from_outside),
        sees_queue: most(|it| it.taken.stage != Stage::Taken(None)),
        busy: by_stack(busy.into_iter().chain(helped.into_iter().flatten())),
        samples,
        requests,
        ..Trace::default()
    }
}
