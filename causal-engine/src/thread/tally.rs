//! What a thread tells the coordinator: where its time went, and how much of it was work.

use super::blocks::Block;
use crate::motion::{Grain, Kind, Outcome, Shares, Totals, Verdict};
use crate::sampling::Stack;
use crate::shared::{
    Activity, CREWS, Cover, Crew, Inferred, Pause, Progress, SampleHeader, ShareTable, Shared, StretchEnd, Zone,
};
use crate::{MICROSECOND, MILLISECOND, Nanos, os, rank};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// A call this long is worth an unwinding of its own. Shorter ones are sampled.
const LONG_CALL: Nanos = 200 * MICROSECOND;
/// Those are sampled so seldom that unwinding takes at most one part in so many of their time...
const UNWINDING_SHARE: Nanos = 32;
/// ...but at least this often.
const LONGEST_STEP: Nanos = 2 * MILLISECOND;
/// A longer wait, in a thread that marks no progress, is that of a watchdog or a launcher.
const LONGEST_WORKING_WAIT: Nanos = 20 * MILLISECOND;
/// A thread may deal with no peer until its end, so this much of every thread's running counts as work.
const LONGEST_ERRAND: Nanos = 20 * MILLISECOND;

fn zone(block: &Block, activity: Activity) -> Zone {
    Zone { role: block.role.get(), is_locked: block.locks.get() > 0, is_waiting: activity == Activity::Waiting }
}

fn cover(shared: &Shared, block: &Block, activity: Activity) -> Cover {
    if rank::is_chosen() { shared.board.cover_of(zone(block, activity)) } else { Cover::Nothing }
}

/// The run's shares, as they hold for the calling thread. Its zone may tell what no sample has.
pub(crate) struct OwnShares(&'static Shared, &'static Block);

impl OwnShares {
    #[inline(always)]
    fn table(&self) -> &ShareTable {
        rank::shares(self.0)
    }
}

impl Shares for OwnShares {
    #[inline]
    fn of(&self, kind: Kind) -> Option<f64> {
        self.table().of(kind)
    }

    fn of_fine(&self, kind: Kind) -> Option<f64> {
        self.table().of_fine(kind)
    }

    fn of_unsampled(&self) -> f64 {
        cover(self.0, self.1, Activity::Computing).certain().map_or_else(|| self.table().of_unsampled(), f64::from)
    }
}

pub(crate) struct Tally {
    shared: &'static Shared,
    block: &'static Block,
    /// The bounds of the thread's stack.
    bounds: Range<u64>,
    pub stack: Stack,
    /// The thread has marked progress or dealt with a peer.
    pub engaged: bool,
    /// All that it has done.
    age: Nanos,
    /// Its age when it last dealt with a peer.
    dealt_at: Nanos,
    /// Whether it has done so since its latest wait for the outside, and whether it did so before that one.
    has_dealt: [bool; 2],
    /// Its crew, whether it is its process's main thread, and whether it has yet to end.
    crew: (&'static Crew, bool, bool),
    pub marks_progress: bool,
    /// It is in a call that wakes a peer or waits for one.
    pub synchronises: bool,
    /// It has taken up a request that is being traced, and has answered none since.
    pub serves: bool,
    pause: Option<Pause>,
    /// That of its latest sample.
    pub grain: Grain,
    /// The latest number given to a stretch, and whether samples still wait for that stretch's end.
    stretch: (u64, bool),
    /// Time in timed calls that no sample stands for yet.
    unsampled: Nanos,
    /// How much of it one sample stands for.
    step: Nanos,
    /// The latest wait for the outside, which matters to progress if the thread goes on to wake a peer.
    latest_wait: Outcome,
    pub waits: u64,
    pub guessed_waits: u64,
}

impl Tally {
    pub fn new(shared: &'static Shared, block: &'static Block, bounds: Range<u64>) -> Tally {
        let crew = &shared.crews[shared.counters.threads.fetch_add(1, Relaxed) as usize % CREWS];
        crew.unfinished.fetch_add(1, Relaxed);
        Tally {
            shared,
            block,
            bounds,
            stack: Stack::new(&block.frames),
            engaged: false,
            age: 0,
            dealt_at: 0,
            has_dealt: [false; 2],
            crew: (crew, block.tid.load(Relaxed) == os::process_id(), true),
            marks_progress: false,
            synchronises: false,
            serves: false,
            pause: None,
            grain: Grain::Fine,
            stretch: (u64::from(block.tid.load(Relaxed)) << 32, false),
            unsampled: 0,
            step: LONG_CALL,
            latest_wait: Outcome::default(),
            waits: 0,
            guessed_waits: 0,
        }
    }

    /// Unwinds the caller's stack into `self.stack`.
    #[inline(never)]
    pub fn unwind_here(&mut self) {
        let from = os::stack::here();
        // A handler of the program's must not find itself on the spare stack: a garbage collector's would scan it.
        // SAFETY: the spare stack is this thread's, and no signal arrives meanwhile.
        os::without_signals(|| unsafe {
            os::stack::run_on(self.block.spare_stack(), &mut || {
                self.stack.unwind(self.shared, from, self.bounds.clone())
            })
        });
    }

    /// The same, with the Python frames of any thread that this one works for.
    pub fn unwind_for_work(&mut self) {
        self.unwind_here();
        self.stack.borrow_python(self.shared);
    }

    #[inline(always)]
    pub fn shares(&self) -> OwnShares {
        OwnShares(self.shared, self.block)
    }

    /// Whether this activity on `self.stack` is the target's.
    pub fn is_on_target(&self, activity: Activity) -> bool {
        cover(self.shared, self.block, activity).includes(self.stack.has_target)
    }

    /// The thread wakes a peer, or has waited or spun for one.
    #[inline(always)]
    pub fn deals_with_peer(&mut self) {
        (self.engaged, self.dealt_at, self.has_dealt[0]) = (true, self.age, true);
    }

    fn is_work(&self, weight: Nanos, activity: Activity) -> bool {
        match activity {
            Activity::Computing => {
                self.engaged || self.age < LONGEST_ERRAND || self.shared.settings.point_of(Inferred::Work).is_some()
            }
            Activity::Waiting => self.marks_progress || (self.engaged && weight <= LONGEST_WORKING_WAIT),
            Activity::Spinning | Activity::Idling => false,
        }
    }

    /// Reports that `weight` was spent on `self.stack`. `in_stretch` says that a verdict on it will follow.
    pub fn report(&mut self, time: Nanos, weight: Nanos, activity: Activity, in_stretch: bool) {
        if in_stretch && !self.stretch.1 {
            self.stretch = (self.stretch.0 + 1, true);
        }
        let (on_target, is_work) = (self.is_on_target(activity), self.is_work(weight, activity) && !self.synchronises);
        let zone = zone(self.block, activity);
        if let Some(role) = self.shared.roles.get(zone.role) {
            if self.marks_progress {
                [&role.makes_progress, &self.crew.0.makes_progress].into_iter().for_each(|flag| flag.store(1, Relaxed));
            }
            self.crew.0.is_client.fetch_or(role.is_client.load(Relaxed), Relaxed);
        }
        let stretch = if in_stretch { self.stretch.0 } else { 0 };
        let is_idle = activity == Activity::Waiting && !self.marks_progress && !self.has_dealt[1];
        let activity = if is_idle { Activity::Idling } else { activity };
        self.stack.report(
            self.shared,
            SampleHeader {
                time,
                thread: self.block.tid.load(Relaxed),
                rank: rank::own(),
                weight,
                activity,
                zone,
                on_target,
                is_work,
                grain: self.grain,
                passes_messages: self.stack.passes_messages,
                pause: self.pause.take(),
                stretch,
            },
        );
        self.flush_counts();
    }

    /// Reports a sleep that has just ended, if it may be a part of a request.
    pub fn paused(&mut self, now: Nanos, length: Nanos, pause: Pause) {
        if self.serves && self.shared.requests.are_traced() {
            self.unwind_here();
            (self.pause, self.grain) = (Some(pause), Grain::Kernel);
            self.report(now, length, Activity::Waiting, false);
        }
    }

    /// Passes on what the samples of a stretch that has ended say about its kind.
    #[inline(always)]
    pub fn conclude(&mut self, verdict: Verdict) {
        if let Some((kind, evidence)) = verdict.kind.zip(verdict.evidence) {
            let worth = self.shared.settings.worth(self.grain);
            let fine = (verdict.fine.all, verdict.fine.target);
            rank::shares(self.shared).add(kind, (worth * evidence.all, worth * evidence.target), fine);
        }
        self.end_stretch(verdict.kind);
    }

    #[inline(always)]
    pub fn end_stretch(&mut self, kind: Option<Kind>) {
        if std::mem::take(&mut self.stretch.1) {
            self.shared.samples.push(2, StretchEnd { stretch: self.stretch.0, kind }.words().into_iter());
        }
    }

    /// The target's part of a sleep of `length` that is about to be made.
    pub fn share_of_caller(&mut self, kind: Kind, length: Nanos) -> f64 {
        if length < LONG_CALL {
            return rank::shares(self.shared).of(kind).unwrap_or(0.0);
        }
        self.unwind_here();
        self.is_on_target(Activity::Waiting).into()
    }

    /// Gives `length`, which a wrapper has timed and no sample sees, to the code that called it. Returns the target's
    /// part. No stretch may have samples at present.
    pub fn charge_caller(&mut self, kind: Kind, now: Nanos, length: Nanos, activity: Activity) -> f64 {
        let known = rank::shares(self.shared).of(kind);
        self.unsampled += length;
        // A varied step keeps the samples from locking onto one call in a repeating sequence.
        let step = self.step - crate::mix(0, now) % (self.step / 4).max(1);
        if length < LONG_CALL && self.unsampled < step {
            return length as f64 * known.unwrap_or(0.0);
        }
        let weight = if length < LONG_CALL { step } else { length };
        self.unsampled -= weight;
        let began = os::now();
        if activity == Activity::Computing {
            self.unwind_for_work()
        } else {
            self.unwind_here()
        }
        self.step = (UNWINDING_SHARE * os::now().saturating_sub(began)).clamp(LONG_CALL, LONGEST_STEP);
        self.grain = Grain::Kernel;
        let share = f64::from(self.is_on_target(activity));
        self.report(now, weight, activity, true);
        rank::shares(self.shared).add(kind, (weight as f64, share * weight as f64), (0.0, 0.0));
        self.end_stretch(Some(kind));
        length as f64 * share
    }

    /// Counts a wait for the outside.
    pub fn waited(&mut self, outcome: Outcome) {
        self.latest_wait = outcome;
        if outcome.working > 0 {
            self.has_dealt = [false, self.has_dealt[0]];
        }
        if self.marks_progress {
            self.wakes_peer();
        }
    }

    /// Whether [`Self::wakes_peer`] has anything to do.
    pub fn has_waited(&self) -> bool {
        self.latest_wait != Outcome::default()
    }

    /// The thread wakes a peer.
    pub fn wakes_peer(&mut self) {
        let Outcome { working, idle } = std::mem::take(&mut self.latest_wait);
        self.shared.counters.add_progress(Progress { waiting: working + idle, idle, ..Progress::default() });
    }

    /// Adds to the run's totals.
    pub fn add(&mut self, totals: Totals, activity: Activity) {
        let work = totals.work as Nanos;
        let is_work = self.is_work(work, activity);
        self.age = self.age.saturating_add(work);
        let work = if is_work { work } else { 0 };
        self.shared.counters.add_progress(Progress {
            work,
            target: totals.target as i64 as u64,
            ..Progress::default()
        });
    }

    /// Adds computing that ended at `now`, and at `virtual_time` once it is padded, to the thread's crew.
    pub fn add_to_crew(&self, work: Nanos, now: Nanos, virtual_time: Nanos) {
        let (crew, is_main, _) = self.crew;
        let is_alone = !self.engaged || self.age - self.dealt_at > LONGEST_ERRAND;
        for (total, _) in [(&crew.work, true), (&crew.alone, is_alone), (&crew.main, is_main)].iter().filter(|it| it.1)
        {
            total.fetch_add(work, Relaxed);
        }
        crew.worked_at.store(now, Relaxed);
        crew.done_by.store(virtual_time, Relaxed);
    }

    /// The thread is ending by itself, and is not cut off by another's `exit` or by a signal.
    pub fn finish(&mut self) {
        if std::mem::take(&mut self.crew.2) {
            self.crew.0.unfinished.fetch_sub(1, Relaxed);
        }
        self.flush_counts();
    }

    fn flush_counts(&mut self) {
        let counters = &self.shared.counters;
        for (total, count) in [(&counters.waits, &mut self.waits), (&counters.guessed_waits, &mut self.guessed_waits)] {
            if *count > 0 {
                total.fetch_add(std::mem::take(count), Relaxed);
            }
        }
    }
}
