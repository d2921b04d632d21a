//! What the device adapters need of the host: a thread's virtual clock, and the kernels that can be targets.

pub use crate::notes::{warn, withhold};

use crate::device::{Host, Moment, Paces, shrunk};
use crate::motion::{Kind, Site, Totals};
use crate::os::float::SetAside;
use crate::os::recovery::lock;
use crate::shared::{Activity, KernelTally, Shared};
use crate::thread::{Books, State, Thread};
use crate::{Nanos, life, os, rank, run};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// Of work that is timed on the host, and is on no timeline.
static PACES: Mutex<Paces<Kernel>> = Mutex::new(Paces::new());

/// A thread's stay inside a device runtime. Meanwhile the wrappers let its calls through, its samples are ignored,
/// and the threads that it starts belong to the device.
pub struct DeviceCall {
    thread: &'static Thread,
    site: Site,
}

/// A duration that rounding or a clock's drift has made negative counts as none.
fn length(ns: i64) -> Nanos {
    ns.max(0).cast_unsigned()
}

/// Waits until a time on the run's clock, on any thread, unless slow motion ends first.
pub fn await_real_time(time: Nanos) {
    while let Some(left) = time.checked_sub(os::now())
        && run::shared().is_some_and(|shared| !shared.board.is_abandoned(os::now()) && shared.board.is_slowed())
    {
        if left > os::SLEEP_MARGIN {
            os::sleep((left - os::SLEEP_MARGIN).min(10 * crate::MILLISECOND));
        }
    }
}

impl DeviceCall {
    /// Pads, since the device could notice. Nothing if the thread is not profiled, belongs to a device, or is in such
    /// a call already.
    pub fn enter() -> Option<DeviceCall> {
        life::with_books(State::Device, |thread, books| {
            let site = thread.site();
            thread.pin_state();
            books.tally.deals_with_peer();
            books.interact(|_| site);
            books.mark_accounted(true);
            DeviceCall { thread, site }
        })
    }

    /// Counts one run of work that a thread waited for throughout.
    pub fn record_blocking(&self, kernel: Kernel, ns: i64) {
        self.record_run(kernel, ns);
        self.record_wait(kernel, ns);
        let is_slowed = self.is_slowed();
        SetAside::during(|| lock(&PACES).observe(kernel, ns, is_slowed));
    }

    /// Holds the thread until the virtual end of work that depends on nothing else, and really took `ns`.
    pub fn await_end(&self, kernel: Kernel, began: Moment, ns: i64) {
        let left = SetAside::during(|| {
            let native_ns = if self.is_slowed() { lock(&PACES).native_ns(&kernel, ns) } else { ns };
            shrunk(native_ns, Some(kernel), self)
        });
        self.resume_at(began.virtual_ns + left, true);
    }

    fn books<T>(&self, work: impl FnOnce(&mut Books) -> T) -> T {
        let work = |books: &mut Books| {
            books.follow();
            work(books)
        };
        // SAFETY: the thread is in this call, and nothing that has the books uses a `DeviceCall`.
        unsafe { self.thread.keep_books(State::Device, work) }
    }
}

impl Host for DeviceCall {
    type Kernel = Kernel;

    fn moment(&self) -> Moment {
        self.books(|books| {
            let now = os::now();
            Moment { real_ns: now.cast_signed(), virtual_ns: books.brake.virtual_time(now).cast_signed() }
        })
    }

    fn thread(&self) -> usize {
        std::ptr::from_ref(self.thread) as usize
    }

    fn visits(&self) -> u64 {
        self.books(|books| books.marks)
    }

    fn experiment(&self) -> u64 {
        self.books(|books| books.brake.experiment().number.into())
    }

    fn is_slowed(&self) -> bool {
        self.books(|books| books.brake.experiment().is_slowed())
    }

    fn virtual_at(&self, real_ns: i64) -> i64 {
        self.books(|books| books.brake.experiment().virtual_time(length(real_ns)).cast_signed())
    }

    fn real_at(&self, virtual_ns: i64) -> i64 {
        self.books(|books| books.brake.experiment().real_time(length(virtual_ns)).cast_signed())
    }

    fn speedup(&self, kernel: Kernel) -> f64 {
        let is_target = self.thread.shared.board.targets_kernel(kernel.index) && rank::is_chosen();
        if is_target { self.books(|books| books.brake.experiment().speedup) } else { 0.0 }
    }

    fn host_work(&self, ns: i64) -> i64 {
        self.books(|books| {
            let kind = Kind::between(self.site, self.site);
            let target = books.tally.charge_caller(kind, os::now(), length(ns), Activity::Computing);
            books.add_work(Totals { work: length(ns) as f64, target });
            (target * books.brake.experiment().speedup) as i64
        })
    }

    fn resume_at(&self, virtual_ns: i64, has_waited: bool) {
        self.books(|books| {
            books.tally.waits += u64::from(has_waited);
            // The runtime's own time is on the timeline, and stays on the CPU clocks.
            books.meter.lap();
            books.resume_at(virtual_ns.cast_unsigned(), has_waited);
        });
        if has_waited {
            self.thread.block.batches.expire();
        }
    }

    fn hold_visits_until(&self, virtual_ns: i64) {
        self.books(|books| books.earliest_visit = length(virtual_ns));
    }

    fn record_run(&self, kernel: Kernel, ns: i64) {
        kernel.tally.runs.fetch_add(1, Relaxed);
        kernel.tally.device_time.fetch_add(length(ns), Relaxed);
        if let Some(rank) = rank::own() {
            let shared = self.thread.shared;
            shared.job.add_device_time(&shared.text, rank, kernel.index, length(ns));
        }
    }

    fn record_wait(&self, kernel: Kernel, ns: i64) {
        kernel.tally.host_wait.fetch_add(length(ns), Relaxed);
    }

    fn warn(&self, text: &str) {
        warn(text);
    }

    fn withhold(&self, text: &str) {
        withhold(text);
    }
}

impl Drop for DeviceCall {
    fn drop(&mut self) {
        self.books(|books| {
            if books.brake.experiment().is_slowed() {
                books.ran_in_call();
                books.end_stretch(self.site.returning());
            }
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
        let (shared, name): (&'static Shared, _) = (run::shared()?, name.as_ref());
        let index = shared.intern(&shared.kernels, crate::digest(0, name), &[name], |_| {})?;
        Some(Kernel { index, tally: shared.kernels.get(index)? })
    }

    /// What it was named.
    pub fn name(&self) -> String {
        let name = run::shared().and_then(|shared| Some(shared.text.name_of(shared.kernels.get(self.index)?)));
        String::from_utf8_lossy(&name.unwrap_or_default()).into()
    }

    /// Records the stack of the first launch.
    pub fn note_launch_site(&self, call: &DeviceCall) {
        if self.tally.launch_site[0].load(Relaxed) == 0 {
            call.books(|books| {
                books.tally.unwind_here();
                let stack = &books.tally.stack;
                let frames = stack.frames().filter(|frame| !stack.has_python() || frame.python_line().is_some());
                for (slot, frame) in self.tally.launch_site.iter().zip(frames.collect::<Vec<_>>()).rev() {
                    slot.store(frame.0, Relaxed);
                }
            });
        }
    }
}
