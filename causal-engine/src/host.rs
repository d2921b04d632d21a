//! What the device adapters need of the host: a thread's virtual clock, and the kernels that can be targets.

pub use crate::notes::warn;

use crate::ledger::Stretch;
use crate::shared::{KernelTally, Shared};
use crate::thread::{Books, State, Thread};
use crate::{Nanos, os, process};
use std::sync::atomic::Ordering::Relaxed;

/// A number that changes whenever the experiment does.
pub fn experiment_epoch() -> u32 {
    process::shared().map_or(0, |shared| shared.experiment.round().number)
}

/// A thread's stay inside a device runtime. Meanwhile the wrappers let its calls through, its samples are ignored,
/// and the threads that it starts belong to the device.
pub struct DeviceCall {
    thread: &'static Thread,
}

impl DeviceCall {
    /// Nothing if the thread is not profiled, belongs to a device, or is in such a call already.
    pub fn enter() -> Option<DeviceCall> {
        let thread = Thread::enter()?;
        thread.pin_state();
        thread.interruptions.set(0);
        thread.keep_books(State::Device, |books| {
            books.engaged = true;
            books.catch_up(os::now());
            books.mark_accounted(true);
        });
        Some(DeviceCall { thread })
    }

    fn books<T>(&self, work: impl FnOnce(&mut Books, Nanos) -> T) -> T {
        self.thread.keep_books(State::Device, |books| {
            books.follow_round();
            books.account.pay(self.thread.interruptions.take());
            work(books, os::now())
        })
    }

    /// Real time.
    pub fn now(&self) -> Nanos {
        os::now()
    }

    /// Real time, and the thread's virtual time at that instant.
    pub fn clocks(&self) -> (Nanos, Nanos) {
        self.books(|books, now| (now, books.account.virtual_time(now)))
    }

    /// A number that no other live thread has, and that is no runtime's handle.
    pub fn thread_key(&self) -> usize {
        std::ptr::from_ref(self.thread) as usize
    }

    /// A number that changes when the thread marks progress. Visits that are counted as one batch change it once.
    pub fn visit_count(&self) -> u64 {
        self.thread.keep_books(State::Device, |books| books.marks)
    }

    /// The thread's virtual time.
    pub fn virtual_now(&self) -> Nanos {
        self.books(|books, now| books.account.virtual_time(now))
    }

    /// Pays what the thread owes, holding its core.
    pub fn settle(&self) {
        self.books(|books, now| {
            books.gaps_in_call(now, Nanos::MAX);
            books.settle(now);
        });
    }

    /// Pays what the thread owes by sleeping, as after a wait for the outside.
    pub fn settle_by_sleeping(&self) {
        self.books(|books, now| books.sleep_off_debt(now));
    }

    /// Turns the thread's virtual clock back by `time`, which every other thread then owes.
    pub fn earn(&self, time: Nanos) {
        self.books(|books, now| {
            books.account.earn(time);
            books.publish(now);
        });
    }

    /// Counts `time` that has just passed as the profiler's own.
    pub fn charge_own_cost(&self, time: Nanos) {
        self.books(|books, now| books.pay_own_cost(time, now));
    }

    /// Lets real time pass, with `L` unchanged, until the virtual clock reads `virtual_time`.
    pub fn idle_until(&self, virtual_time: Nanos) {
        /// Sleeps overshoot by less than this. The rest is spun.
        const MARGIN: Nanos = 150 * crate::MICROSECOND;
        let (delay, round) = (&self.thread.shared.delay, experiment_epoch());
        loop {
            let left = virtual_time.saturating_sub(self.virtual_now());
            if left == 0 || round != experiment_epoch() || delay.is_abandoned(os::now()) {
                return;
            }
            if left > MARGIN {
                os::sleep((left - MARGIN).min(10 * crate::MILLISECOND));
            }
        }
    }

    /// Raises `G` continuously from the thread's `L`, at the experiment's rate. `L` moves only by [`Self::earn`].
    pub fn start_earning(&self) {
        self.books(|books, now| {
            let delay = &books.shared.delay;
            books.calls.abandon(delay);
            books.calls.ramp = delay.open_ramp(books.account.paid(), books.account.round().speedup, now, Nanos::MAX);
        });
    }

    /// Ends what [`Self::start_earning`] began.
    pub fn stop_earning(&self) {
        self.books(|books, _| books.calls.abandon(&books.shared.delay));
    }

    /// The fraction of `kernel`'s duration that the experiment removes.
    pub fn kernel_speedup(&self, kernel: &Kernel) -> f64 {
        let experiment = &self.thread.shared.experiment;
        if experiment.targets_kernel(kernel.index) { f64::from(experiment.round().speedup) / 100.0 } else { 0.0 }
    }

    /// Gives `time` of computing inside this call to the calling line, which earns if it is the target.
    pub fn host_work(&self, time: Nanos) {
        self.books(|books, mut now| crate::wait::charge_caller(self.thread, books, &mut now, time, 0));
    }

    /// Stamps the thread's coming visits no earlier than `virtual_time`.
    pub fn stamp_visits_no_earlier_than(&self, virtual_time: Nanos) {
        self.books(|books, _| books.earliest_visit = Some(virtual_time));
    }

    /// Notes that the thread has given the device work, after which a new stretch of running begins.
    pub fn launched(&self) {
        self.books(|books, now| books.account.interacted(Stretch::Waker, now));
    }

    /// Notes that the thread has waited for the device: a handoff, after which a new stretch of running begins.
    pub fn waited(&self) {
        self.books(|books, now| {
            books.met_peer();
            books.tally.waits += 1;
            books.account.interacted(Stretch::Woken, now);
        });
        self.thread.batches.expire();
    }
}

impl Drop for DeviceCall {
    fn drop(&mut self) {
        self.books(|books, now| {
            books.calls.abandon(&books.shared.delay);
            books.gaps_in_call(now, if books.gaps.is_logged() { 0 } else { Nanos::MAX });
            books.mark_accounted(false);
        });
        self.thread.set_state(State::Program);
    }
}

/// A kernel or copy that the coordinator can choose as a target.
#[derive(Clone, Copy)]
pub struct Kernel {
    index: usize,
    tally: &'static KernelTally,
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Kernel {}

impl std::hash::Hash for Kernel {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

impl Kernel {
    /// The kernel with this name, mangled or not. Nothing if the process is not profiled or the table is full.
    pub fn named(name: impl AsRef<[u8]>) -> Option<Kernel> {
        let (shared, name): (&'static Shared, _) = (process::shared()?, name.as_ref());
        let index = shared.intern(&shared.kernels, crate::digest(0, name), &[name], |_| {})?;
        Some(Kernel { index, tally: shared.kernels.get(index)? })
    }

    /// Counts one finished launch.
    pub fn record_run(&self, duration: Nanos) {
        self.tally.runs.fetch_add(1, Relaxed);
        self.tally.device_time.fetch_add(duration, Relaxed);
    }

    /// Counts time that a host thread waited for it.
    pub fn record_host_wait(&self, time: Nanos) {
        self.tally.host_wait.fetch_add(time, Relaxed);
    }

    /// Records the stack of the first launch.
    pub fn note_launch_site(&self, call: &DeviceCall) {
        if self.tally.launch_site[0].load(Relaxed) == 0 {
            call.books(|books, now| {
                books.unwind_here(call.thread, now);
                for (slot, frame) in self.tally.launch_site.iter().zip(books.stack.frames()).rev() {
                    slot.store(frame.0, Relaxed);
                }
            });
        }
    }
}
