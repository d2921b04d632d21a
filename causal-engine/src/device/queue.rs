//! One queue of a device: how it is ordered, how deep it can get, and how far its host runs ahead.

use super::estimate::Row;
use super::moment::Span;
use smallvec::SmallVec;
use std::collections::VecDeque;

/// A queue with less work than this is never taken to be full.
const SHALLOWEST_FULL_QUEUE: usize = 8;
/// A launch this slow has blocked. A quicker one counts only when its predecessor looked the same.
const BLOCKED_LAUNCH_NS: i64 = 50_000;

/// Names one kernel run or copy. Later launches have larger numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct OpId(pub u64);

/// Some work, and usually one piece.
pub(super) type Ops = SmallVec<[OpId; 2]>;

/// Names a queue (a stream) by the runtime's own handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueKey {
    /// The device or context.
    pub device: usize,
    /// The queue within it.
    pub handle: usize,
}

/// What a queue's work waits for without being told to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Discipline {
    /// The queue's earlier work.
    #[default]
    InOrder,
    /// That, and the earlier work of the device's default queue.
    Blocking,
    /// That, and the earlier work of all the device's blocking queues.
    Default,
    /// Nothing.
    Unordered,
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    pub discipline: Discipline,
    /// What the next work waits for.
    pub tail: Ops,
    /// Work that has not been replayed, oldest first.
    pub pending: VecDeque<OpId>,
    /// The latest replayed work, as far back as the queue's capacity reaches.
    pub replayed: VecDeque<OpId>,
    /// Of an unordered queue, the replayed work that a wait for all of it would return after.
    pub latest: Ops,
    pub capacity: Capacity,
    pub lead: Lead,
    /// The shape of its latest launch, and that launch's virtual time.
    pub last_launch: (u64, i64),
    /// Absent if it has been idle since its latest timed run.
    pub row: Option<Row>,
}

impl Queue {
    /// The work that must end before a full queue admits the newest of `pending`.
    pub fn admits_after(&self) -> Option<OpId> {
        let back = (self.capacity.depth? + 1).checked_sub(self.pending.len())?;
        self.replayed.get(self.replayed.len().checked_sub(back)?).copied()
    }
}

/// How much work a queue holds before launches block. No runtime says, so it is inferred.
///
/// It has to be remembered: when the host is slowed the real queue drains, while the virtual one is still full.
#[derive(Debug, Default)]
pub(super) struct Capacity {
    pub depth: Option<usize>,
    deepest: usize,
    was_suspect: bool,
    /// The length of the quickest launch.
    quickest_ns: Option<i64>,
}

impl Capacity {
    /// Takes in the length of any launch. Tells whether that is long enough to have blocked.
    pub fn is_slow(&mut self, ns: i64) -> bool {
        let quickest_ns = *self.quickest_ns.insert(self.quickest_ns.unwrap_or(ns).min(ns));
        ns > 2 * quickest_ns
    }

    /// Takes in a launch that left `depth` pieces of work pending, its own included. Tells whether it blocked.
    pub fn observe(&mut self, call: Span, depth: usize, last_end: Option<i64>) -> bool {
        self.deepest = self.deepest.max(depth);
        let made_room = last_end.is_some_and(|end| end >= call.start);
        let suspect = made_room && depth >= SHALLOWEST_FULL_QUEUE && depth + depth / 8 + 1 >= self.deepest;
        let blocked = suspect && (self.was_suspect || call.length() >= BLOCKED_LAUNCH_NS);
        self.was_suspect = suspect;
        if blocked {
            self.depth = Some(depth);
        } else if self.depth.is_some_and(|known| depth > known + 1) {
            self.depth = None;
        }
        blocked
    }
}

/// Follows a host that marks progress for work which the device has yet to do.
///
/// A unit is what a thread launches between two progress visits.
#[derive(Debug, Default)]
pub(super) struct Lead {
    /// The thread and its visit count at the latest launch.
    unit: Option<(usize, u64)>,
    newest: Option<OpId>,
    /// The last work of the unit before the current one.
    pub previous_unit: Option<OpId>,
    units_since_wait: u64,
    units_per_wait: u64,
    /// The experiment, and the shortest backlog that it has seen.
    least_backlog: Option<(u64, i64)>,
}

impl Lead {
    /// Tells whether the work begins a unit. That of a thread which makes no visits belongs to the unit that it follows.
    pub fn launched(&mut self, op: OpId, unit: (usize, u64)) -> bool {
        let is_new = (unit.1 > 0 || self.unit.is_none()) && self.unit.replace(unit) != Some(unit);
        if is_new {
            self.previous_unit = self.newest;
            self.units_since_wait += 1;
        }
        self.newest = Some(op);
        is_new
    }

    pub fn awaited(&mut self) {
        if self.units_since_wait > 0 {
            self.units_per_wait = std::mem::take(&mut self.units_since_wait);
        }
    }

    /// How long to hold back a visit, given that the previous unit ends `backlog` from now.
    pub fn hold(&mut self, backlog: i64, experiment: u64) -> i64 {
        if self.units_since_wait <= 2 * self.units_per_wait {
            // Visits come in bursts between waits, and a window that cut a burst would count work not yet done.
            return if self.units_per_wait > 1 { backlog } else { 0 };
        }
        // A host that never waits settles at the slower of its own pace and the device's. Only the growth of the
        // backlog shows that; one left by an earlier experiment would hide the host's pace while it drained.
        let least =
            self.least_backlog.filter(|&(seen_in, _)| seen_in == experiment).map_or(backlog, |(_, ns)| ns.min(backlog));
        self.least_backlog = Some((experiment, least));
        backlog - least
    }
}
