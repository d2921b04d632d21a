//! Has the engine time requests while the program runs free, and gathers their edges and the samples between them.

use super::Monitor;
use crate::traces::{Batch, Clients, Finished, Seen};
use causal_engine::motion::Grain;
use causal_engine::shared::{Activity, Cursor, Edge, MAX_EDGES, Pause, SampleHeader, Shared};
use causal_engine::{MILLISECOND, Nanos, SECOND, os};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, sockopt};
use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

/// A batch lasts a quarter of the run so far, within these limits.
const BATCH: (Nanos, Nanos) = (500 * MILLISECOND, 4 * SECOND);
/// A run records so many edges for the root of its length in seconds, so that a day of any service fits in a journal.
const EDGES: f64 = 10_000.0;
/// A request may stay open for ever, and no more samples than these are kept for it.
const MOST_SAMPLES: usize = 200_000;

/// What follows a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    /// The next one, which takes over the requests that are open.
    GoesOn,
    /// A time without traces.
    Breaks,
    /// Nothing, and it is all that the run has seen of its clients. It is kept however short it was.
    OnlyLook,
}

pub(crate) struct Tracing {
    /// Whether the run traces at all, and whether it does now.
    is_allowed: bool,
    is_on: bool,
    cursor: Cursor,
    batch: Batch,
    /// When the batch got its first edge.
    begun: Option<Nanos>,
    /// The stacks of its samples, by their numbers.
    stacks: HashMap<Rc<[u64]>, usize>,
    /// Batches that wait for their stacks to be looked up.
    pub finished: Vec<(Finished, Vec<Rc<[u64]>>)>,
    recorded: u64,
    /// The latest that is known of them.
    pub clients: Option<Clients>,
    /// The program's work by the latest look; and since its first clients, that while they were not its main work, and were.
    work: (Nanos, [Nanos; 2]),
    /// Since when it has traced and seen none of them.
    quiet_since: Nanos,
    /// The alarms that have been acted on.
    pub alarms: u64,
    /// While any socket wants time stamps, the kernel notes when packets arrive: requests, and the messages of a job's other hosts.
    _stamps: Option<OwnedFd>,
}

impl Tracing {
    pub fn new(shared: &Shared, is_allowed: bool) -> Tracing {
        let stamps = socket::socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None).ok();
        shared.requests.most_wait.store(if is_allowed { 0 } else { Nanos::MAX }, Relaxed);
        Tracing {
            is_allowed,
            is_on: false,
            cursor: Cursor::default(),
            batch: Batch::default(),
            begun: None,
            stacks: HashMap::new(),
            finished: Vec::new(),
            recorded: 0,
            clients: None,
            work: Default::default(),
            quiet_since: 0,
            alarms: shared.requests.alarms.load(Relaxed),
            _stamps: stamps.filter(|it| socket::setsockopt(it, sockopt::ReceiveTimestamp, &true).is_ok()),
        }
    }

    pub fn add_sample(&mut self, sample: &SampleHeader, frames: &Rc<[u64]>, fine_cost: Nanos) {
        if self.is_on && sample.activity != Activity::Spinning && self.batch.samples.len() < MOST_SAMPLES {
            let next = self.stacks.len();
            self.batch.samples.push(Seen {
                time: sample.time,
                thread: sample.thread,
                weight: sample.weight,
                cost: if sample.grain == Grain::Fine { fine_cost } else { 0 },
                is_waiting: sample.activity != Activity::Computing,
                is_paced: sample.pause == Some(Pause::Deadline),
                stack: *self.stacks.entry(frames.clone()).or_insert(next),
            });
        }
    }

    /// Whether the program has mostly worked for clients outside the run, since it first did.
    pub fn has_served(&self) -> bool {
        let [other, served] = self.work.1;
        served > other || (served == 0 && self.are_main_work())
    }

    fn are_main_work(&self) -> bool {
        self.clients.is_some_and(|clients| clients.are_main_work)
    }

    /// Forgets clients that have gone quiet. Their next request ends slow motion again.
    fn follow_clients(&mut self, shared: &Shared, now: Nanos, have_asked: bool) {
        let (worked, serves) = (shared.counters.progress().work, self.are_main_work());
        let more = worked.saturating_sub(std::mem::replace(&mut self.work.0, worked));
        if serves || self.work.1[1] > 0 {
            self.work.1[usize::from(serves)] = self.work.1[usize::from(serves)].saturating_add(more);
        }
        if have_asked || !self.is_on || shared.requests.has_clients.load(Relaxed) == 0 {
            self.quiet_since = now;
        } else if now - self.quiet_since > 3 * BATCH.0
            && !self.batch.edges.iter().any(|edge| edge.is_from_outside && self.begun.is_some())
        {
            self.clients = None;
            [&shared.requests.has_clients, &shared.requests.most_wait].iter().for_each(|word| word.store(0, Relaxed));
        }
    }

    fn finish(&mut self, end: End) {
        let (goes_on, is_all) = (end == End::GoesOn, end == End::OnlyLook);
        let mut stacks = vec![Rc::from([]); self.stacks.len()];
        self.stacks.drain().for_each(|(frames, number)| stacks[number] = frames);
        let is_full = self.batch.edges.len() > MAX_EDGES / 2;
        // A moment between two experiments holds a request or two, and says nothing of the load.
        if self.begun.take().is_some() && (is_all || is_full || os::now() - self.batch.since > BATCH.0 / 4) {
            let finished = self.batch.finish(goes_on);
            self.clients = finished.clients.map(|clients| clients.after(self.clients)).or(self.clients);
            self.finished.push((finished, stacks.clone()));
        }
        if !goes_on {
            self.batch = Batch::default();
        }
        for sample in &mut self.batch.samples {
            let next = self.stacks.len();
            sample.stack = *self.stacks.entry(stacks[sample.stack].clone()).or_insert(next);
        }
    }
}

impl Monitor {
    /// Whether requests have come from outside, so that slow motion may overload the program.
    pub fn has_clients(&self) -> bool {
        self.tracing.is_allowed && self.shared().requests.has_clients.load(Relaxed) != 0
    }

    /// Lets requests be traced from now on, or not. A measured window must not bear the cost of that.
    pub fn allow_tracing(&mut self, may_trace: bool) {
        if !may_trace && self.tracing.is_on {
            self.drain();
        }
        self.may_trace = may_trace && self.tracing.is_allowed;
        self.trace();
    }

    /// Call after the samples have been drained.
    pub(super) fn trace(&mut self) {
        let (link, now, elapsed) = (self.link.clone(), os::now(), self.elapsed());
        let (requests, tracing) = (&link.shared.requests, &mut self.tracing);
        let (was_unbroken, before) = (requests.are_traced(), tracing.batch.edges.len());
        if tracing.is_on {
            let is_sane = |edge: &Edge| edge.time < now + SECOND;
            let mut take =
                |words: &[u64]| tracing.batch.edges.extend(words.try_into().map(Edge::from_words).ok().filter(is_sane));
            requests.edges.drain(&mut tracing.cursor, &mut take);
            tracing.recorded += (tracing.batch.edges.len() - before) as u64;
            tracing.begun = tracing.begun.or((tracing.batch.edges.len() > before).then_some(now));
        }
        let have_asked = tracing.batch.edges[before..].iter().any(|edge| edge.is_from_outside);
        tracing.follow_clients(&link.shared, now, have_asked);
        let allowed = (EDGES * (1.0 + elapsed as f64 / 1e9).sqrt()) as u64;
        // Nothing may be slowed for clients that have not been looked at.
        let is_needed = tracing.clients.is_none() && requests.has_clients.load(Relaxed) != 0;
        let room = MAX_EDGES as u64 / 2;
        let has_room = tracing.recorded + if tracing.is_on { 0 } else { room } < allowed || is_needed;
        let is_wanted = self.may_trace && self.is_sampling && has_room;
        if tracing.is_on && !(is_wanted && was_unbroken) {
            requests.wanted_until.store(0, Relaxed);
            tracing.is_on = false;
            return tracing.finish(if is_needed && !self.is_sampling { End::OnlyLook } else { End::Breaks });
        }
        let length = (elapsed / 4).clamp(BATCH.0, BATCH.1);
        if tracing.begun.is_some_and(|begun| now - begun > if is_needed { BATCH.0 } else { length }) {
            tracing.finish(End::GoesOn);
        } else if tracing.begun.is_none() && tracing.batch.edges.is_empty() {
            // No request needs older ones yet.
            tracing.batch.samples.retain(|sample| sample.time + BATCH.0 > now);
            if tracing.stacks.len() > MAX_EDGES {
                tracing.finish(End::GoesOn);
            }
        }
        if is_wanted && !std::mem::replace(&mut tracing.is_on, true) {
            (tracing.cursor, tracing.batch.since) = (requests.edges.end(), now);
        }
        if is_wanted {
            requests.wanted_until.store(requests.edges.written() + MAX_EDGES as u64 * 7 / 8, Relaxed);
        }
    }
}
