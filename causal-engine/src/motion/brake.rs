//! One thread's slow motion: takes what it did, and says how long it must spin or sleep.

use super::answers::Answers;
use super::experiment::Experiment;
use super::habits::Habits;
use super::polls::Polls;
use super::sleeps::{Sleep, Sleeps};
use super::stretch::{Sample, Shares, Site, Stretch, Verdict, Work};
use super::wait::{Ending, Expiry, Outcome, Wait};
use crate::{MICROSECOND, MILLISECOND, Nanos};

/// A thread that is late makes up for this much at most. More would be taken from quite another part of its work.
const MOST_LATENESS: f64 = 500.0 * MICROSECOND as f64;
/// A longer wake-up was held up by something else.
const LONGEST_WAKE_UP: Nanos = 2 * MILLISECOND;
/// A shorter rest waits for the next one, because the kernel would overshoot it.
const SHORTEST_REST: f64 = 80.0 * MICROSECOND as f64;
/// Stretches shorter than this may have too little padding to hide the wrappers in.
const BRIEF_STRETCH: f64 = MICROSECOND as f64;
/// A call that may wait for a peer, and takes longer without doing so, has done more than look.
const LONGEST_LOOK: Nanos = 2 * MICROSECOND;
const MOST_SKIPPED: u32 = 255;

/// What a thread has done, as the instrument took it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    /// Its running, without spins and synchronisation.
    pub work: f64,
    /// The part of that which was the target's.
    pub target: f64,
}

/// Slows one thread down.
#[derive(Clone, Debug, Default)]
pub struct Brake {
    experiment: Experiment,
    stretch: Stretch,
    habits: Habits,
    /// Nothing until it has been found polling.
    polls: Option<Polls>,
    /// Padding that is due. It is negative when the thread is late.
    padding: f64,
    /// The same for waits, which are stretched by sleeping.
    rest: f64,
    /// Its latest sample found it spinning, and it has not interacted since.
    is_spinning: bool,
    /// It goes from one spin to the next with no call between, so it tells its peers of its work where no wrapper sees.
    signals_unseen: bool,
    /// If the stretch that has just ended ran from a spin, whether it was long enough to be work.
    worked_since_spin: Option<bool>,
    /// How long its calls take to find that they need not wait for a peer, and the padding taken ahead for that.
    look: (f64, f64),
    sleeps: Sleeps,
    /// When the thread last sent to the outside, unless it has had an answer since.
    asked_at: Option<Nanos>,
    answers: Answers,
    /// Recent running, and the part of it in stretches that are longer than a sampling period. Both fade.
    recent: (f64, f64),
    skipped: u32,
    totals: Totals,
}

impl Brake {
    /// The experiment that it follows.
    pub fn experiment(&self) -> &Experiment {
        &self.experiment
    }

    /// Drops what an earlier experiment left. `at` is where the thread is, if that is known.
    pub fn follow(&mut self, experiment: Experiment, at: Option<Site>) {
        (self.experiment, self.stretch, self.habits) = (experiment, Stretch::starting_at(at), Habits::default());
        (self.padding, self.rest, self.skipped, self.is_spinning) = (0.0, 0.0, 0, false);
        self.look.1 = 0.0;
    }

    /// The program ran for `time`.
    pub fn ran(&mut self, time: Nanos) {
        self.stretch.time += time as f64;
    }

    /// The thread spun or did the profiler's work for `time`. Either is padding.
    pub fn padded(&mut self, time: Nanos) {
        // A thread that spins until a peer acts loses nothing by it.
        if !self.is_spinning {
            self.padding = (self.padding - time as f64).max(-MOST_LATENESS);
        }
    }

    /// Of the time that the program seemed to run, `time` was the profiler's.
    pub fn discount(&mut self, time: Nanos) {
        self.stretch.time -= time as f64;
        self.padded(time);
    }

    /// How long the thread must spin, holding its core, before another can notice what it has done.
    pub fn padding_due(&self) -> Nanos {
        self.padding as Nanos
    }

    /// The running of the present stretch for which no padding is due yet.
    pub fn unpadded_work(&self) -> Nanos {
        self.stretch.unreleased().time as Nanos
    }

    /// How long it must sleep. 0 while that is too little for a sleep.
    pub fn rest_due(&self) -> Nanos {
        if self.rest >= SHORTEST_REST { self.rest as Nanos } else { 0 }
    }

    /// It slept for `time` to stretch a wait.
    pub fn rested(&mut self, time: Nanos) {
        self.rest = (self.rest - time as f64).max(-MOST_LATENESS);
    }

    /// A wait that was being stretched must end.
    pub fn stop_resting(&mut self) {
        self.rest = 0.0;
    }

    /// The virtual time that the thread's work has reached at `now`.
    pub fn virtual_time(&self, now: Nanos) -> Nanos {
        let Work { time, target } = self.stretch.unreleased();
        let ahead = self.padding + self.experiment.padding(time, target);
        self.experiment.virtual_time(now.saturating_add_signed(ahead as i64))
    }

    /// The virtual time at which the running in its [totals](Self::take_totals) was done, as seen at `now`.
    pub fn virtual_time_of_totals(&self, now: Nanos) -> Nanos {
        let ahead = if self.experiment.is_slowed() { self.padding - self.stretch.unreleased().time } else { 0.0 };
        self.experiment.virtual_time(now.saturating_add_signed(ahead as i64))
    }

    /// Takes in a sample. Returns what the stretch came to, if it has grown too long to wait for its end.
    pub fn sampled(&mut self, sample: Sample, period: Nanos, shares: &impl Shares) -> Option<Verdict> {
        self.is_spinning = sample.spinning;
        self.discount(sample.cost);
        let work = self.stretch.sampled(sample);
        self.pad_for(work);
        self.stretch.is_overlong().then(|| self.end_stretch(None, period, shares))
    }

    /// Its latest sample found it polling for a message.
    pub fn found_polling(&mut self) {
        if let Some(site) = self.stretch.turn_from() {
            self.polls.get_or_insert_default().add(site);
        }
    }

    /// Whether it ever has been.
    pub fn has_polled(&self) -> bool {
        self.polls.is_some()
    }

    /// Whether it has run for only a moment since it last interacted.
    pub fn has_just_interacted(&self) -> bool {
        self.stretch.turn_from().is_some()
    }

    /// Whether it is in one turn of a loop that was found polling.
    pub fn is_polling(&self) -> bool {
        self.polls.as_ref().is_some_and(|polls| self.stretch.turn_from().is_some_and(|site| polls.include(site)))
    }

    /// The thread is about to do something at `site` that another could notice, or has come back from a call there.
    pub fn interact(&mut self, site: Site, period: Nanos, shares: &impl Shares) -> Verdict {
        self.is_spinning = false;
        if self.is_polling() {
            // It has only been waiting, so it is not late.
            (self.stretch, self.padding) = (Stretch::starting_at(Some(site)), self.padding.max(0.0));
            return Verdict::default();
        }
        self.end_stretch(Some(site), period, shares)
    }

    /// The thread has spun until a peer acted, which needs no padding, and goes on from `site`.
    pub fn spun(&mut self, site: Site) {
        self.is_spinning = false;
        self.signals_unseen |= self.end_spin() == Some(true);
        self.stretch = Stretch::after_spin(site, self.signals_unseen);
    }

    /// The lock that the thread has just tried was held.
    pub fn refused(&mut self) {
        self.end_spin();
        self.stretch.follow_spin();
    }

    /// Returns whether the thread worked between an earlier spin and this one. If it has only been waiting, it is not late.
    fn end_spin(&mut self) -> Option<bool> {
        if self.worked_since_spin == Some(false) {
            self.padding = self.padding.max(0.0);
        }
        self.worked_since_spin.take()
    }

    fn end_stretch(&mut self, site: Option<Site>, period: Nanos, shares: &impl Shares) -> Verdict {
        /// About this many periods of running make up `recent`.
        const MEMORY: f64 = 64.0;
        let (work, verdict) = self.stretch.end(site, &self.habits.over(shares));
        if let Some(kind) = verdict.kind.filter(|_| verdict.evidence.is_some()) {
            self.habits.add(kind, verdict.fine, self.stretch.coarse(), self.stretch.time);
        }
        self.pad_for(work);
        let (time, period) = (self.stretch.time.max(0.0), period as f64);
        let kept = (1.0 - time / (MEMORY * period)).max(0.0);
        self.recent =
            (kept * self.recent.0 + time, kept * self.recent.1 + if 2.0 * time > period { time } else { 0.0 });
        self.worked_since_spin = self.stretch.worked_since_spin();
        self.signals_unseen &= self.worked_since_spin != Some(true);
        self.stretch = Stretch::starting_at(site);
        verdict
    }

    fn pad_for(&mut self, work: Work) {
        self.padding += self.experiment.padding(work.time, work.target);
        self.totals = Totals { work: self.totals.work + work.time, target: self.totals.target + work.target };
    }

    /// Whether samples closer than a tick are worth having. A thread that interacts often is padded at each interaction
    /// and needs only the shares, while a perf clock would make each of its context switches dearer.
    pub fn wants_fine_samples(&self, period: Nanos) -> bool {
        let current = if self.stretch.time > period as f64 { self.stretch.time } else { 0.0 };
        self.experiment.is_slowed() && 2.0 * (self.recent.1 + current) > self.recent.0 + current
    }

    /// Call before [`Self::interact`] where a lock is taken. Returns how many free locks the thread may then take and give
    /// up unseen, because they come too thick for their padding to hide the wrappers.
    pub fn locks_to_skip(&mut self) -> u32 {
        let is_behind = self.padding + self.experiment.padding(self.stretch.time, 0.0) < 0.0;
        let is_brief = self.stretch.time < BRIEF_STRETCH;
        self.skipped =
            if is_behind && is_brief { 2 * self.skipped + 1 } else { self.skipped * 7 / 8 }.min(MOST_SKIPPED);
        self.skipped
    }

    /// The thread is about to wait for a peer. Until the kernel has looked at the lock, a peer that frees it spares the
    /// thread its sleep, so the way in, taken for half of a call that does not block, is padded beforehand.
    pub fn approach_wait(&mut self) {
        self.look.1 = self.experiment.padding(self.look.0 / 2.0, 0.0);
        self.padding += self.look.1;
    }

    /// That call has returned, with its length if it did not block.
    pub fn leave_wait(&mut self, unblocked: Option<Nanos>) {
        self.padding -= std::mem::take(&mut self.look.1);
        if let Some(time) = unblocked.filter(|&time| time < LONGEST_LOOK) {
            self.look.0 += (time as f64 - self.look.0) / 16.0;
        }
    }

    /// The thread is sending to a process that is not profiled.
    pub fn asks_outside(&mut self, now: Nanos) {
        self.asked_at = Some(now);
    }

    /// Whether [`Self::holds_back`] can be true.
    pub fn may_hold_back(&self) -> bool {
        self.asked_at.is_some()
    }

    /// Whether a call that ended so counts as a wait even if it did not block: in slow motion, an answer from the
    /// outside comes before its time.
    pub fn holds_back(&self, ending: Ending) -> bool {
        matches!(ending, Ending::Demand | Ending::Reply) && self.may_hold_back()
    }

    /// The thread is about to sleep at `site`. Returns whether a change to the calling code could shorten that.
    pub fn sleeps(&mut self, site: Site, sleep: Sleep) -> bool {
        self.sleeps.observe(site, sleep)
    }

    /// Whether that sleep makes up for any time that is saved before it.
    pub fn sleeps_until_deadline(&mut self) -> bool {
        self.sleeps.had_deadline()
    }

    /// It goes on after that sleep, at this time on the program's clock.
    pub fn has_slept(&mut self, now: Nanos) {
        self.sleeps.resumed(now);
    }

    /// Stretches a wait. `unpadded` was due when it began. [`Self::spare`] follows if the target waited for the outside.
    pub fn waited(&mut self, wait: &Wait, unpadded: Nanos) -> Outcome {
        let experiment = self.experiment;
        let slowed = wait.blocked.min(wait.ended.saturating_sub(experiment.slowed_since)) as f64;
        // A wait that ends at a given time is shorter for the padding that should have come before it.
        let absorbed = unpadded.min(wait.blocked) as f64;
        match wait.ending {
            Ending::Peer(woken_at) => {
                self.asked_at = None;
                self.woken(wait, woken_at, unpadded);
                Outcome::default()
            }
            Ending::Expired(Expiry { rang_at, short, is_absolute }) => {
                self.woken(wait, rang_at, 0);
                self.padding += short as f64 - if is_absolute { absorbed } else { 0.0 };
                Outcome { working: 0, idle: wait.blocked }
            }
            Ending::Timer => {
                self.padding -= absorbed;
                Outcome { working: 0, idle: wait.blocked }
            }
            Ending::Outside => {
                self.rest += experiment.padding(slowed, 0.0);
                Outcome { working: wait.blocked, idle: 0 }
            }
            Ending::Demand | Ending::Reply => {
                self.answered(wait, unpadded);
                let working = if wait.ending == Ending::Reply { wait.blocked } else { 0 };
                Outcome { working, idle: wait.blocked - working }
            }
        }
    }

    /// Of the latest wait, `time` was the target's.
    pub fn spare(&mut self, time: f64) {
        self.rest = (self.rest + self.experiment.padding(0.0, time)).max(-MOST_LATENESS);
    }

    /// A wake-up takes time and no core, so it is stretched only on a core that was free. In the run queue, the thread
    /// waited for another that was slowed.
    fn woken(&mut self, wait: &Wait, woken_at: Nanos, unpadded: Nanos) {
        let Some(free_since) = wait.core_free_since.filter(|_| wait.blocked > 0) else { return };
        let is_timed = (free_since.max(wait.began)..=wait.ended).contains(&woken_at);
        let wake_up = if is_timed { (wait.ended - woken_at).min(LONGEST_WAKE_UP) } else { 0 };
        let stretched = self.experiment.padding(wake_up.saturating_sub(wait.busy) as f64, 0.0);
        // What it would have spun before the call, its core has stood idle.
        let idle = wait.blocked.min(wait.ended.saturating_sub(free_since).saturating_sub(wake_up));
        self.padding += stretched - unpadded.min(idle) as f64;
    }

    /// The other side was not slowed, so its answer is held until it has taken `k` times as long.
    fn answered(&mut self, wait: &Wait, unpadded: Nanos) {
        let asked_at = self.asked_at.take();
        let taken = asked_at.filter(|_| wait.blocked > 0).map(|then| wait.ended.saturating_sub(then) as f64);
        let is_slowed = self.experiment.is_slowed();
        if asked_at.is_some_and(|then| !is_slowed || then >= self.experiment.slowed_since) {
            self.answers.observe(taken, is_slowed);
        }
        if !is_slowed {
            return;
        }
        let mut held = 0.0;
        if let Some(then) = asked_at.filter(|&then| then >= self.experiment.slowed_since) {
            let passed = wait.ended.saturating_sub(then) as f64;
            held = (self.answers.native_time(taken, passed) * self.experiment.slowdown - passed).max(0.0);
        } else if wait.ending == Ending::Reply {
            held = self
                .experiment
                .padding(wait.blocked.min(wait.ended.saturating_sub(self.experiment.slowed_since)) as f64, 0.0);
        }
        // Padding from before the call runs beside the wait.
        let waited = unpadded.min(wait.blocked);
        self.padding -= waited as f64;
        self.rest += (held - (unpadded - waited) as f64).max(0.0);
    }

    /// The thread is at `virtual_time` after waiting for what cannot be slowed: a device, or a network. Returns how long that is from `now`.
    pub fn resume_at(&mut self, virtual_time: Nanos, now: Nanos) -> Nanos {
        let early = self.experiment.real_time(virtual_time).wrapping_sub(now) as i64 as f64;
        self.padding = if self.experiment.is_slowed() { early.clamp(-MOST_LATENESS, 0.0) } else { 0.0 };
        early as Nanos
    }

    /// Of the running that has been counted, `time` went on meeting peers. That varies with the speedup, as work does not.
    pub fn synchronised(&mut self, time: Nanos) {
        self.totals.work -= time as f64;
    }

    /// What has been done since the last call, once that is at least `least`.
    pub fn take_totals(&mut self, least: Nanos) -> Option<Totals> {
        (self.totals.work >= least as f64).then(|| std::mem::take(&mut self.totals))
    }
}
