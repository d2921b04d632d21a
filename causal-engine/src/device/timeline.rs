//! Which work exists, and what each piece waits for.

use super::callback::Callback;
use super::collective::{Collectives, Turn};
use super::estimate::{Estimates, Excess, Kind, Mean};
use super::moment::{Handoff, Moment, Span};
use super::pace::Paces;
use super::queue::{Discipline, OpId, Ops, Queue, QueueKey};
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;

/// The most work that is followed at once, and the most that is remembered after it has run.
pub(super) const LIMIT: usize = 8192;
/// With more queues than this, those with no work left are forgotten: threads come and go, each with a queue.
const QUEUE_LIMIT: usize = 1024;
/// A longer list of dependencies is cut down to those that can matter.
const SHORT_LIST: usize = 8;

/// What a host thread waits or polls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited<'a> {
    /// All work of a device.
    Device(usize),
    /// All work of a queue.
    Queue(QueueKey),
    /// The work before these events of the program's.
    Events(&'a [usize]),
}

/// How much is known of the times of work that has not been replayed.
#[derive(Debug)]
pub(super) enum Timing<P> {
    /// Its launch has not returned.
    Launching,
    Probed(P),
    Read(Span),
    /// It has no events, and is taken to last as long as is expected.
    Estimated,
    /// It is no work, but a call to the program.
    Called(Arc<Callback>),
    /// It failed, or its events did: it passes its dependencies on and takes no time.
    Unknown,
}

#[derive(Debug)]
pub(super) struct Pending<K, P> {
    pub queue: QueueKey,
    pub kernel: Option<K>,
    pub kind: Option<Kind>,
    /// It is timed by chance alone, so it is a fair sample of its kind.
    pub is_sample: bool,
    /// It may start before the work before it has ended, and so has no gap.
    pub overlaps: bool,
    /// Present if it is a collective.
    pub turn: Option<Turn<K>>,
    pub timing: Timing<P>,
    pub launched: Moment,
    /// How many launches its thread had made since its latest progress visit. That tells the sizes of a kernel apart.
    pub place: u32,
    /// Whether it was launched in slow motion.
    pub is_slowed: bool,
    pub flushed: Option<Moment>,
    pub after: Ops,
    /// The program has seen its end.
    pub is_over: bool,
    /// The mean duration of such work at the time of the launch.
    pub expected_ns: i64,
    /// Its likely virtual end.
    pub forecast_ns: i64,
}

#[derive(Debug)]
pub(super) struct Replayed<K> {
    pub queue: QueueKey,
    pub kernel: Option<K>,
    pub ran: Span,
    pub is_estimated: bool,
    /// What it would have taken if the host ran at native speed, without the part that no speedup shortens.
    pub native_length: i64,
    pub virtual_end: i64,
    pub virtual_length: i64,
    /// The dependency that really ended last.
    pub cause: Option<OpId>,
}

#[derive(Debug, Default)]
pub(super) struct Device {
    pub start: Handoff,
    /// The start of a call to the program.
    pub callback: Handoff,
    pub excess: Excess,
    /// How many threads are in a call of the program's that concerns it.
    pub callers: u32,
    pub has_collectives: bool,
    /// The latest work of all its queues.
    pub recent: VecDeque<OpId>,
}

/// The work of one runtime's devices. `K` names a kernel and `P` times one run of it.
#[derive(Debug)]
pub struct Timeline<K, P> {
    pub(super) newest: OpId,
    /// The experiment that work was last replayed under.
    pub(super) experiment: u64,
    pub(super) pending: FxHashMap<OpId, Pending<K, P>>,
    pub(super) replayed: FxHashMap<OpId, Replayed<K>>,
    /// Those in the order of their replay, in which work comes after what it waited for.
    pub(super) history: VecDeque<OpId>,
    pub(super) queues: BTreeMap<QueueKey, Queue>,
    pub(super) devices: BTreeMap<usize, Device>,
    pub(super) means: FxHashMap<K, Mean>,
    pub(super) estimates: Estimates<K>,
    /// By kernel and place.
    pub(super) paces: Paces<(K, u32)>,
    pub(super) collectives: Collectives<K>,
    events: HashMap<usize, Ops>,
    events_after_purge: usize,
}

impl<K: Copy + Eq + Hash, P> Timeline<K, P> {
    pub(super) fn new() -> Self {
        Self {
            newest: OpId::default(),
            experiment: 0,
            pending: FxHashMap::default(),
            replayed: FxHashMap::default(),
            history: VecDeque::new(),
            queues: BTreeMap::new(),
            devices: BTreeMap::new(),
            means: FxHashMap::default(),
            estimates: Estimates::default(),
            paces: Paces::new(),
            collectives: Collectives::default(),
            events: HashMap::new(),
            events_after_purge: 0,
        }
    }

    /// States how a queue is ordered. A queue that was never declared is [`Discipline::InOrder`].
    pub fn declare(&mut self, key: QueueKey, discipline: Discipline) {
        if self.queues.len() >= QUEUE_LIMIT && !self.queues.contains_key(&key) {
            self.queues.retain(|_, queue| !queue.pending.is_empty());
        }
        self.queues.entry(key).or_default().discipline = discipline;
    }

    /// Makes an event stand for all of a queue's work so far, or if `only_after` names events, for theirs.
    pub fn record(&mut self, event: usize, key: QueueKey, only_after: &[usize]) {
        let mut before = self.work_of(Awaited::Events(only_after));
        before.extend(if only_after.is_empty() { self.work_of(Awaited::Queue(key)) } else { self.implied(key) });
        self.bind(event, before);
    }

    /// Makes a queue's later work wait.
    pub fn hold(&mut self, key: QueueKey, until: Awaited) {
        let mut tail = self.work_of(until);
        tail.extend(self.implied(key));
        self.queues.entry(key).or_default().tail = self.shorten(tail);
    }

    /// Drops what is known of an event, whose handle may be given to another.
    pub fn forget_event(&mut self, event: usize) {
        self.events.remove(&event);
    }

    /// Notes that a queue's work was handed to the device. Some runtimes keep it back until then.
    pub fn flush(&mut self, key: QueueKey, now: Moment) {
        for id in self.queues.get(&key).into_iter().flat_map(|queue| queue.pending.iter().rev()) {
            match self.pending.get_mut(id) {
                Some(op) if op.flushed.is_none() => op.flushed = Some(now),
                _ => break,
            }
        }
    }

    pub(super) fn bind(&mut self, event: usize, work: Ops) {
        // Not every runtime shows when an event is freed.
        if self.events.len() >= self.events_after_purge + LIMIT {
            let (pending, replayed) = (&self.pending, &self.replayed);
            self.events.retain(|_, work| work.iter().any(|id| pending.contains_key(id) || replayed.contains_key(id)));
            self.events_after_purge = self.events.len();
        }
        let work = self.shorten(work);
        self.events.insert(event, work);
    }

    /// Adds work to a queue, unless too much is pending.
    pub(super) fn add(&mut self, key: QueueKey, kernel: Option<K>, events: &[usize], launched: Moment) -> Option<OpId> {
        if self.pending.len() >= LIMIT {
            return None;
        }
        let mut after = self.implied(key);
        after.extend(self.work_of(Awaited::Events(events)));
        let after = self.shorten(after);
        self.newest.0 += 1;
        let id = self.newest;
        let queue = self.queues.entry(key).or_default();
        queue.pending.push_back(id);
        if queue.discipline != Discipline::Unordered {
            queue.tail = smallvec![id];
        }
        let expected_ns = kernel.and_then(|kernel| self.means.get(&kernel)).map_or(0, |mean| mean.ns);
        let (timing, forecast_ns) = (Timing::Launching, launched.virtual_ns);
        let op = Pending {
            queue: key,
            kernel,
            kind: None,
            is_sample: false,
            overlaps: false,
            turn: None,
            timing,
            launched,
            place: 0,
            is_slowed: false,
            flushed: None,
            after,
            is_over: false,
            expected_ns,
            forecast_ns,
        };
        self.pending.insert(id, op);
        Some(id)
    }

    /// Notes that the program has seen the end of `work`, and so of all that it waited for.
    pub(super) fn mark_over(&mut self, work: &[OpId]) {
        let mut left = Ops::from_slice(work);
        while let Some(id) = left.pop() {
            if let Some(op) = self.pending.get_mut(&id).filter(|op| !op.is_over) {
                op.is_over = true;
                left.extend_from_slice(&op.after);
            }
        }
    }

    pub(super) fn work_of(&self, awaited: Awaited) -> Ops {
        match awaited {
            Awaited::Events(events) => {
                events.iter().filter_map(|event| self.events.get(event)).flatten().copied().collect()
            }
            Awaited::Device(device) => {
                self.queues_of(device).flat_map(|(&key, _)| self.work_of(Awaited::Queue(key))).collect()
            }
            Awaited::Queue(key) => {
                let mut work = self.implied(key);
                if let Some(queue) = self.queues.get(&key).filter(|queue| queue.discipline == Discipline::Unordered) {
                    work.extend(queue.pending.iter().chain(&queue.latest).copied());
                }
                work
            }
        }
    }

    /// The queue of work that is pending or remembered.
    pub(super) fn queue_of(&self, id: OpId) -> Option<QueueKey> {
        self.pending.get(&id).map(|op| op.queue).or_else(|| self.replayed.get(&id).map(|op| op.queue))
    }

    /// What a queue's next work waits for by the queue's discipline.
    fn implied(&self, key: QueueKey) -> Ops {
        let Some(queue) = self.queues.get(&key) else { return Ops::new() };
        let counterpart = match queue.discipline {
            Discipline::Default => Discipline::Blocking,
            Discipline::Blocking => Discipline::Default,
            Discipline::InOrder | Discipline::Unordered => return queue.tail.clone(),
        };
        let others = self.queues_of(key.device).filter(|(_, other)| other.discipline == counterpart);
        others.flat_map(|(_, other)| &other.tail).chain(&queue.tail).copied().collect()
    }

    fn queues_of(&self, device: usize) -> impl Iterator<Item = (&QueueKey, &Queue)> {
        self.queues.range(QueueKey { device, handle: 0 }..=QueueKey { device, handle: usize::MAX })
    }

    /// Keeps, of a long list, the work that can be the last to end on either clock.
    pub(super) fn shorten(&self, mut work: Ops) -> Ops {
        if work.len() <= SHORT_LIST {
            return work;
        }
        let replayed = || work.iter().filter_map(|id| Some((*id, self.replayed.get(id)?)));
        let last = [replayed().max_by_key(|(_, op)| op.ran.end), replayed().max_by_key(|(_, op)| op.virtual_end)];
        let mut kept: Ops = last.into_iter().flatten().map(|(id, _)| id).collect();
        work.sort_unstable_by(|a, b| b.cmp(a));
        work.dedup();
        let mut covered = Vec::new();
        for id in work {
            let Some(op) = self.pending.get(&id).filter(|op| !covered.contains(&op.queue)) else { continue };
            if self.queues.get(&op.queue).is_some_and(|queue| queue.discipline != Discipline::Unordered) {
                covered.push(op.queue);
            }
            kept.push(id);
        }
        kept
    }
}
