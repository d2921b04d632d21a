//! Joins the brake to a real thread: tells it what the clocks say, and spins or sleeps as it asks.
//!
//! All of this also runs in the signal handler, under the rules of [`crate::signal`].

use super::blocks::Block;
use super::meter::{Lap, Meter};
use super::tally::Tally;
use crate::counts::polled::{self, Polled};
use crate::counts::{Regions, stamps};
use crate::motion::{Brake, Ending, Kind, Site, Totals, Wait};
use crate::sampling::SpinDetector;
use crate::shared::{Activity, Inferred, Shared, Suspect};
use crate::{MICROSECOND, MILLISECOND, Nanos, SECOND, os, run};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// A sleep lasts longer than asked by the kernel's timer slack.
const TIMER_SLACK: Nanos = 50 * MICROSECOND;
/// Long rests are made in parts, because slow motion may end meanwhile.
const LONGEST_SLEEP: Nanos = 10 * MILLISECOND;
/// A thread is taken to be alone in the run once no other has been sampled for this long...
const LONG_ALONE: Nanos = 100 * MILLISECOND;
/// ...and then pads at a sample only once this much is due.
const MOST_SAVED_UP: Nanos = 4 * MILLISECOND;
/// A thread that has not spun for this long is taken not to do so any more.
const LONG_UNWATCHED: Nanos = 2 * SECOND;
/// The run's totals lag behind a thread by this much work at most.
const UNCOUNTED_WORK: Nanos = 200 * MICROSECOND;

/// Everything of a thread's that only one piece of code may touch at a time.
pub(crate) struct Books {
    pub shared: &'static Shared,
    block: &'static Block,
    pub brake: Brake,
    pub meter: Meter,
    pub tally: Tally,
    pub spin: SpinDetector,
    pub regions: Regions,
    polled: Polled,
    /// Visits are stamped no earlier than this virtual time.
    pub earliest_visit: Nanos,
    /// How often it has marked progress, a batch of visits counting once.
    pub marks: u64,
    /// The samples taken in the present timed call, and whether that call spins.
    pub call: (u32, bool),
    /// Whether that call is for input, an event or a time.
    pub awaits_event: bool,
    /// What the present timed call has taken so far.
    pub absence: Lap,
    /// Its work that profiling can inflate, which the run's totals do not have yet.
    pub inflatable: Nanos,
    /// The site and the start of a wait that the program implements itself.
    pub custom_wait: Option<(Site, Nanos)>,
    /// When it last woke from a wait for something to do.
    pub busy_since: Nanos,
    /// Where its waits are unseen: how often it had blocked by its latest edge of a request, and its CPU time then.
    pub at_edge: (u64, Nanos),
    /// What timing its requests has cost.
    pub tracing_time: Nanos,
    /// What following devices has cost it at native speed, which the run's totals do not have yet.
    pub following_time: Nanos,
    /// Likewise its work inside their runtimes.
    in_runtimes: Totals,
    /// Whether time ended its latest wait.
    pub was_timed: bool,
    suspect: Option<&'static Suspect>,
}

impl Books {
    pub fn new(shared: &'static Shared, block: &'static Block, stack: Range<u64>, meter: Meter) -> Books {
        Books {
            shared,
            block,
            brake: Brake::default(),
            busy_since: meter.now,
            at_edge: (0, 0),
            tracing_time: 0,
            following_time: 0,
            in_runtimes: Totals::default(),
            was_timed: false,
            meter,
            tally: Tally::new(shared, block, stack),
            spin: SpinDetector::default(),
            regions: Regions::default(),
            polled: Polled::from_now(),
            earliest_visit: 0,
            marks: 0,
            call: (0, false),
            awaits_event: false,
            absence: Lap::default(),
            inflatable: 0,
            custom_wait: None,
            suspect: None,
        }
    }

    pub fn period(&self) -> Nanos {
        self.shared.settings.period.load(Relaxed)
    }

    /// Brings the brake to the experiment in force. Returns whether that is in slow motion.
    #[inline(always)]
    pub fn follow(&mut self) -> bool {
        if !self.shared.board.holds(self.brake.experiment()) {
            self.change_experiment();
        }
        self.brake.experiment().is_slowed()
    }

    #[cold]
    fn change_experiment(&mut self) {
        self.tally.end_stretch(None);
        self.brake.follow(self.shared.board.experiment(), None);
        self.meter = Meter::starting_now();
    }

    /// Books the time since the last reading as the program's.
    #[inline(always)]
    pub fn ran(&mut self) {
        let lap = self.meter.lap_of_program();
        self.brake.ran(lap.ran);
        if lap.blocked > 0 {
            self.waited_unseen(lap);
        }
    }

    /// The same inside a timed call, whose waiting is booked when it returns.
    pub fn ran_in_call(&mut self) {
        self.ran_in_call_until(os::now());
    }

    #[inline(always)]
    pub fn ran_in_call_until(&mut self, now: Nanos) {
        let lap = self.meter.lap_at(now);
        self.brake.ran(lap.ran);
        self.absence.ran += lap.ran;
        self.absence.blocked += lap.blocked;
    }

    /// Books it as a part of the present call's waiting, which has had to be taken up again.
    pub fn waited_in_call(&mut self) {
        let lap = self.meter.lap();
        self.absence.blocked += lap.ran + lap.away;
        self.hide(lap.ran);
    }

    /// Books it as the profiler's.
    #[inline(always)]
    pub fn padded(&mut self) -> Lap {
        let lap = self.meter.lap();
        self.brake.padded(lap.ran);
        self.hide(lap.ran);
        lap
    }

    /// Moves `time` that was booked as the program's to the profiler.
    #[inline(always)]
    pub fn discount(&mut self, time: Nanos) {
        self.brake.discount(time);
        self.hide(time);
    }

    /// Keeps `time` off the CPU clocks that the program reads.
    #[inline(always)]
    pub fn hide(&self, time: Nanos) {
        self.block.padding[0].store(self.block.padding[0].load(Relaxed).wrapping_add(time), Relaxed);
    }

    /// Ends the stretch whose time has been booked.
    #[inline(always)]
    pub fn end_stretch(&mut self, site: Site) {
        self.discount(self.shared.settings.wrapper_cost.load(Relaxed).min(MICROSECOND));
        let verdict = self.brake.interact(site, self.period(), &self.tally.shares());
        self.tally.conclude(verdict);
        self.count_work();
    }

    #[inline(always)]
    pub fn count_work(&mut self) {
        if let Some(totals) = self.brake.take_totals(UNCOUNTED_WORK) {
            self.add_work(totals);
            self.shared.counters.slow_readings.fetch_add(std::mem::take(&mut self.meter.slow_readings), Relaxed);
            self.shared.counters.preempted.fetch_add(std::mem::take(&mut self.meter.preempted), Relaxed);
            for (total, more) in
                self.shared.counters.inflatable.iter().zip([std::mem::take(&mut self.inflatable), totals.work as Nanos])
            {
                total.fetch_add(more, Relaxed);
            }
        }
    }

    /// Counts computing inside a device's runtime, which is in no stretch.
    pub fn worked_in_runtime(&mut self, Totals { work, target }: Totals) {
        self.in_runtimes = Totals { work: self.in_runtimes.work + work, target: self.in_runtimes.target + target };
        if self.in_runtimes.work >= UNCOUNTED_WORK as f64 {
            let (totals, counters) = (std::mem::take(&mut self.in_runtimes), &self.shared.counters);
            counters.following_time.fetch_add(std::mem::take(&mut self.following_time), Relaxed);
            if self.brake.experiment().is_slowed() {
                counters.inflatable[1].fetch_add(totals.work as Nanos, Relaxed);
            }
            self.add_work(totals);
        }
    }

    /// Adds computing to the run's totals. In a program that marks no progress, that is the progress.
    #[inline(never)]
    pub fn add_work(&mut self, totals: Totals) {
        self.tally.add(totals, Activity::Computing);
        let (work, now) =
            (totals.work as Nanos, if self.brake.experiment().is_slowed() { self.meter.now } else { os::now() });
        let virtual_time = self.brake.virtual_time_of_totals(now);
        self.tally.add_to_crew(work, now, virtual_time);
        if let Some(point) = self.shared.settings.point_of(Inferred::Work) {
            stamps::count_work(self.shared, point, work, now, virtual_time);
        }
    }

    /// Ends a stretch at `site` and pads it, if the thread is in slow motion.
    #[inline(always)]
    pub fn interact(&mut self, site: impl FnOnce(&Brake) -> Site) {
        if self.follow() {
            self.ran();
            self.end_stretch(site(&self.brake));
            self.poll_counters();
            self.pad();
        } else {
            self.poll_counters();
        }
    }

    /// At a sample: how much padding can wait. Code runs slower for a while after each spell of it, so a thread that has
    /// nobody to notice saves it up. Nor is the interpreter's running noticed until it makes a call that is wrapped, or
    /// that of a library which it calls, unless some thread waits in another way.
    pub fn least_padding(&self) -> Nanos {
        let now = os::now();
        let alone_for = now.saturating_sub(self.shared.wakes.alone_since(self.block.tid.load(Relaxed), now));
        let (stack, unwatched_for) = (&self.tally.stack, now.saturating_sub(self.shared.wakes.watched_at()));
        let is_unnoticed =
            alone_for > LONG_ALONE || stack.is_interpreting() || (stack.has_python() && unwatched_for > LONG_UNWATCHED);
        if is_unnoticed && !polled::are_used() { MOST_SAVED_UP } else { 0 }
    }

    /// Spins for the padding that is due. It holds the core: a thread that is slowed does not hand it to another.
    #[inline(always)]
    pub fn pad(&mut self) {
        if self.brake.rest_due() > 0 {
            self.rest();
        }
        let board = &self.shared.board;
        self.shared.wakes.occupy(os::core());
        loop {
            if self.padded().away > 0 {
                self.shared.wakes.occupy(os::core());
            }
            if self.brake.padding_due() == 0
                || board.is_abandoned(self.meter.now)
                || !board.holds(self.brake.experiment())
                || run::shared().is_none()
            {
                return;
            }
            // This leaves more of the core to a sibling thread, and is too slow for the last moments.
            if self.brake.padding_due() > MICROSECOND {
                (0..8).for_each(|_| std::hint::spin_loop());
            }
        }
    }

    /// How long to sleep next, to stretch a wait. Nothing once the tempo has changed.
    fn next_sleep(&self) -> Option<Nanos> {
        let board = &self.shared.board;
        let goes_on = !board.is_abandoned(self.meter.now) && board.is_slowed() == self.brake.experiment().is_slowed();
        self.brake.rest_due().checked_sub(TIMER_SLACK).filter(|_| goes_on).map(|time| time.min(LONGEST_SLEEP))
    }

    /// Books the time since the last reading as a rest.
    fn rested(&mut self) {
        let lap = self.meter.lap();
        self.brake.rested(lap.ran + lap.away);
        self.hide(lap.ran);
    }

    /// Stretches a wait for the outside by sleeping, since an idle thread must not become a spinner.
    #[inline(never)]
    pub fn rest(&mut self) {
        self.padded();
        self.mark_accounted(true);
        while let Some(time) = self.next_sleep() {
            self.shared.wakes.vacate(os::core(), self.meter.now);
            let is_undisturbed = os::sleep(time);
            self.rested();
            // The program may have been told to stop.
            if !is_undisturbed {
                break;
            }
        }
        if self.brake.rest_due() > 0 {
            self.brake.stop_resting();
        }
        self.mark_accounted(false);
    }

    /// Holds the thread until its virtual clock reads `virtual_time`: asleep if it `has_waited`, and else on its core.
    pub fn resume_at(&mut self, virtual_time: Nanos, has_waited: bool) {
        let board = &self.shared.board;
        loop {
            let early = self.brake.resume_at(virtual_time, self.meter.now);
            if early == 0 || board.is_abandoned(self.meter.now) {
                return;
            }
            if has_waited && early > os::SLEEP_MARGIN {
                os::sleep((early - os::SLEEP_MARGIN).min(LONGEST_SLEEP));
            }
            let held = self.meter.lap();
            self.hide(held.ran);
            if !board.holds(self.brake.experiment()) {
                self.brake.follow(board.experiment(), None);
            }
        }
    }

    /// Where no tick samples the kernel, gives the `time` that a call ran to the code that made it.
    #[inline(always)]
    pub fn charge_call(&mut self, site: Site, ended: Nanos, time: Nanos) {
        #[cold]
        fn charge(books: &mut Books, site: Site, ended: Nanos, time: Nanos) {
            books.shared.counters.kernel_time_in_calls.fetch_add(time, Relaxed);
            let target =
                books.tally.charge_caller(Kind::between(site, site.returning()), ended, time, Activity::Computing);
            if !books.brake.experiment().is_slowed() {
                books.add_work(Totals { work: time as f64, target });
            }
        }
        if self.shared.settings.user_ticks_only.load(Relaxed) != 0 {
            charge(self, site, ended, time);
        }
    }

    /// A wait that no wrapper saw is taken for a peer's doing, unless the coordinator has found it to be otherwise.
    #[cold]
    fn waited_unseen(&mut self, lap: Lap) {
        self.tally.waits += 1;
        self.tally.guessed_waits += 1;
        if self.suspect.is_none() {
            self.suspect = self.shared.suspects.add(self.block.tid.load(Relaxed));
        }
        if self.suspect.is_some_and(|suspect| suspect.outside.load(Relaxed) > suspect.elsewhere.load(Relaxed)) {
            let (ended, blocked) = (self.meter.now, lap.blocked);
            let began = ended.saturating_sub(blocked);
            let wait =
                Wait { site: Site(0), ending: Ending::Outside, began, ended, blocked, busy: 0, core_free_since: None };
            self.brake.waited(&wait, 0);
        } else {
            self.tally.deals_with_peer();
            self.shared.wakes.note_watching(self.meter.now);
        }
    }

    /// Tells the coordinator whether a wait that it may find this thread in is accounted for.
    #[inline(always)]
    pub fn mark_accounted(&self, accounted: bool) {
        if let Some(suspect) = self.suspect {
            suspect.accounted.store(accounted.into(), Relaxed);
        }
    }

    /// The virtual time at which a visit counts.
    pub fn visit_time(&mut self, now: Nanos) -> Nanos {
        if self.brake.experiment().is_slowed() && now > self.meter.now {
            self.ran();
            self.padded();
        }
        self.brake.virtual_time(now.max(self.meter.now)).max(self.earliest_visit)
    }

    /// Counts the visits that the program has counted for itself.
    #[inline(always)]
    pub fn poll_counters(&mut self) {
        #[inline(never)]
        fn poll(books: &mut Books) {
            polled::start_over_for(books.shared.settings.coordinator.load(Relaxed));
            // Other threads may keep a counter moving.
            for _ in 0..16 {
                let Some((point, visits)) = books.polled.next() else { return };
                (books.tally.engaged, books.tally.marks_progress) = (true, true);
                let now = os::now();
                stamps::count_visits(books.shared, point, visits, now, || books.brake.virtual_time(now));
            }
        }
        if polled::are_used() {
            poll(self);
        }
    }

    /// Gives back what the thread holds in shared memory.
    pub fn close(&mut self) {
        if let Some(suspect) = self.suspect.take() {
            suspect.tid.store(0, Relaxed);
        }
    }
}
