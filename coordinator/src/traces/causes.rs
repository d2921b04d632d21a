//! Says what each request's time went on: the requests ahead of it, its own thread's work, and what other threads did meanwhile.

use super::Seen;
use super::pairing::Served;
use causal_analysis::record::requests::{Parts, Request, Trace, total};
use causal_engine::Nanos;
use causal_engine::shared::{Inlet, Stage};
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

    fn end_of(&self, at: usize) -> Nanos {
        self.served[at].answered.time
    }

    /// When a request began to be served, the one whose end it had waited for, and what ran in between.
    fn start(&self, at: usize, has_helper: bool) -> (Nanos, Option<usize>, Parts) {
        let request @ Served { taken, answered } = self.served[at];
        // A thread that has gone straight from another reply to this one had it waiting, whenever it was read. But a request
        // that came later has only overtaken it.
        let previous = self.answered(answered.thread, at, answered.time);
        let previous = previous.filter(|&it| !has_helper && self.served[it].arrival() <= taken.time);
        if let Some(it) = previous.filter(|&it| self.end_of(it) > taken.time && self.end_of(it) >= answered.busy_since)
        {
            return (self.end_of(it), Some(it), Parts::new());
        }
        let previous = self.answered(taken.thread, at, taken.time).filter(|&it| self.end_of(it) >= taken.busy_since);
        let own = self.of_thread(taken.thread, previous.map_or(taken.busy_since, |it| self.end_of(it)), taken.time);
        // A thread that slept on although the request had come was kept from it by the others.
        let slept = request.arrival()..if previous.is_some() { 0 } else { taken.busy_since };
        let latest = self.served[..at].partition_point(|it| it.answered.time <= taken.time).checked_sub(1);
        let elsewhere = latest.filter(|&it| !slept.is_empty() && self.end_of(it) > slept.start);
        let from = elsewhere.map_or(slept.start, |it| self.end_of(it));
        let others = between(&self.all, from, slept.end).iter().filter(|it| !it.seen.is_waiting);
        let before = [sum(own), at_most(sum(others), slept.end.saturating_sub(from))].concat();
        let before = if request.arrival() < taken.time { heaviest(by_stack(before)) } else { Parts::new() };
        (taken.time, previous.or(elsewhere), before)
    }

    /// If a request's thread slept while it was open: the thread with no request of its own that did most meanwhile, if that was
    /// for half of the time. One that was at work both before and after was not working for it.
    fn helper(&self, Served { taken, answered }: Served) -> Option<u32> {
        /// A thread that is at work is sampled within so many periods.
        const PERIODS: Nanos = 3;
        (answered.busy_since > taken.time).then_some(())?;
        let free = between(&self.all, taken.time, answered.time).iter().filter(|it| it.open == 0);
        let mut threads = BTreeMap::<u32, (Nanos, Nanos)>::new();
        for Placed { seen, .. } in free.filter(|it| it.seen.thread != answered.thread) {
            let (time, count) = threads.entry(seen.thread).or_default();
            (*time, *count) = (time.saturating_add(seen.weight.min(answered.time - taken.time)), *count + 1);
        }
        let is_its_own = |&(thread, (time, count)): &(u32, (Nanos, Nanos))| {
            let margin = PERIODS * time / count;
            let sides = [(taken.time.saturating_sub(margin), taken.time), (answered.time, answered.time + margin)];
            2 * time > answered.time - taken.time
                && sides.iter().any(|it| self.of_thread(thread, it.0, it.1).is_empty())
        };
        threads.into_iter().filter(is_its_own).max_by_key(|it| it.1).map(|it| it.0)
    }

    /// What the thread that answered a request did for it from `start` on, and the time from which it served no other.
    fn own_work(&self, at: usize, start: Nanos) -> (Request, Nanos) {
        let Served { taken, answered } = self.served[at];
        let previous = self.answered(answered.thread, at, answered.time).map(|it| self.served[it].answered);
        let own_edges = previous.into_iter().chain([taken]).filter(|edge| edge.thread == answered.thread);
        let latest = own_edges.max_by_key(|edge| edge.time);
        let alone_since = latest.map_or(start, |edge| edge.time.max(start));
        let samples = self.of_thread(answered.thread, alone_since, answered.time);
        if let Some(place) = samples.iter().rposition(|it| it.seen.is_paced) {
            let (deadline, later) = (samples[place].seen.time, sum(&samples[place + 1..]));
            let held = [at_most(later, answered.time - deadline), vec![(NO_STACK, deadline - start)]].concat();
            return (Request { held, ..Request::default() }, start);
        }
        let (waits, own): (Vec<&Placed>, Vec<_>) = samples.iter().partition(|it| it.seen.is_waiting);
        let own: Parts = own.iter().map(|it| (it.seen.stack, it.seen.weight)).collect();
        let cpu = latest.map_or(total(&own), |edge| answered.cpu_time.saturating_sub(edge.cpu_time));
        let cpu = cpu.min(answered.time - alone_since).saturating_sub(samples.iter().map(|it| it.seen.cost).sum());
        // Earlier, the thread's work was surely for this request only while it had no other.
        let earlier = self.of_thread(answered.thread, taken.time, alone_since).iter();
        let sole = earlier.filter(|it| taken.thread == answered.thread && it.open == 1 && !it.seen.is_waiting);
        let held = at_most(sum(waits.into_iter().chain(sole)), answered.time - taken.time - cpu);
        (Request { cpu, own, held, ..Request::default() }, alone_since)
    }

    /// For how long later requests were served by a request's thread, if that never idled while it was open.
    fn overtakers(&self, at: usize) -> Nanos {
        let Served { taken, answered } = self.served[at];
        if answered.busy_since > taken.time {
            return 0;
        }
        let meanwhile = self.served[..at].iter().rev().take_while(|it| it.answered.time > taken.time);
        let later = meanwhile.filter(|it| it.taken.time > taken.time && it.answered.thread == answered.thread);
        later.map(|it| it.answered.time - it.taken.time).fold(0, Nanos::saturating_add)
    }

    /// With the time that another thread worked for it.
    fn request(&self, at: usize) -> (Request, Parts) {
        let served @ Served { answered, .. } = self.served[at];
        let helper = self.helper(served);
        let (start, behind, before) = self.start(at, helper.is_some());
        let ((own, alone_since), service) = (self.own_work(at, start), answered.time - start);
        let stalled = service.saturating_sub(own.cpu).saturating_sub(total(&own.held));
        let helped = helper.map_or(&[][..], |helper| self.of_thread(helper, start, answered.time));
        let helped = at_most(sum(helped.iter().filter(|it| it.open == 0)), stalled);
        let stalled = stalled.saturating_sub(total(&helped));

        let meanwhile = between(&self.all, start, if stalled > 0 { answered.time } else { 0 }).iter();
        let meanwhile = meanwhile.filter(|it| !it.seen.is_waiting && Some(it.seen.thread) != helper);
        let (beside, overtaken) = if alone_since > start && helper.is_none() {
            // It took turns on its thread with other requests.
            let turns = meanwhile.filter(|it| it.seen.thread == answered.thread && it.open > 1);
            let turns = turns.filter(|it| it.seen.time <= alone_since);
            let turns = by_stack(turns.map(|it| (it.seen.stack, it.seen.weight / it.open as Nanos)));
            (heaviest(at_most(turns, stalled)), self.overtakers(at).min(stalled))
        } else {
            let rivals = meanwhile.filter(|it| it.seen.thread != answered.thread);
            let later = sum(rivals.clone().filter(|it| it.serves_since > start || (helper.is_some() && it.open == 0)));
            let all = sum(rivals);
            let part = total(&later) as f64 / total(&all).max(1) as f64;
            let beside = heaviest(at_most(all, stalled));
            let overtaken = (part * total(&beside) as f64) as Nanos;
            (beside, overtaken)
        };
        let request = Request {
            at: served.arrival() - self.origin,
            wait: start - served.arrival(),
            service,
            behind: behind.map_or(0, |other| at - other),
            before,
            held: by_stack(own.held.iter().chain(&helped).copied()),
            overtaken,
            beside,
            ..own
        };
        (request, helped)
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
        is_untimed: served.iter().any(|it| it.taken.inlet == Inlet::Unseen),
        busy: by_stack(busy.into_iter().chain(helped.into_iter().flatten())),
        sending: served.iter().map(|it| it.answered.sending).fold(0, Nanos::saturating_add),
        samples,
        requests,
        ..Trace::default()
    }
}
