//! What the device adapters need of the host: a thread's virtual clock, and the kernels that can be targets.

mod kernel;

pub use crate::notes::{warn, withhold};
pub use kernel::Kernel;

use crate::device::{Host, Moment, Paces, shrunk};
use crate::motion::{Experiment, Kind, Site, Totals};
use crate::os::float::SetAside;
use crate::os::recovery::lock;
use crate::shared::Activity;
use crate::thread::{Books, State, Thread};
use crate::{Nanos, life, os, rank, run};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// Of work that is timed on the host, and is on no timeline.
static PACES: Mutex<Paces<Kernel>> = Mutex::new(Paces::new());

/// A thread's stay inside a device runtime. Meanwhile the wrappers let its calls through, its samples are ignored,
/// and the threads that it starts belong to the device.
pub struct DeviceCall {
    thread: &'static Thread,
    site: Site,
    /// At native speed: when the thread came, and how long the program's own call took if that was timed.
    stay: (Option<Nanos>, Cell<Option<Nanos>>),
    /// The launches of a step that ends as it leaves.
    step: Cell<u64>,
    /// Copies from the thread's books, which are dearer to reach. The second is renewed whenever they are.
    visits: u64,
    experiment: Cell<Experiment>,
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
        Self::enter_at(Thread::site)
    }

    /// The same for a launch. Those can come too thick for the system calls that find Python's line.
    pub fn enter_launch() -> Option<DeviceCall> {
        Self::enter_at(Thread::site_in_native_code)
    }

    fn enter_at(site_of: fn(&Thread) -> Site) -> Option<DeviceCall> {
        life::with_books(State::Device, |thread, books| {
            let board = &thread.shared.board;
            let came = (!board.is_dormant() && !board.is_slowed()).then(os::now);
            let site = if board.is_dormant() { Site(0) } else { site_of(thread) };
            thread.pin_state();
            books.tally.deals_with_peer();
            books.interact(|_| site);
            books.mark_accounted(true);
            DeviceCall {
                thread,
                site,
                stay: (came, Cell::new(None)),
                step: Cell::new(0),
                visits: books.marks,
                experiment: Cell::new(*books.brake.experiment()),
            }
        })
    }

    /// Whether nobody is watching, so that no work needs following.
    pub fn is_dormant(&self) -> bool {
        self.thread.shared.board.is_dormant()
    }

    /// Says that the thread's role puts work on a device.
    fn note_launching(&self) {
        self.thread.shared.roles.get(self.thread.block.role.get()).inspect(|role| role.launches.store(1, Relaxed));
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
            self.experiment.set(*books.brake.experiment());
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

    fn real_ns(&self) -> i64 {
        os::now().cast_signed()
    }

    fn thread(&self) -> usize {
        std::ptr::from_ref(self.thread) as usize
    }

    fn visits(&self) -> u64 {
        self.visits
    }

    fn visits_of_process(&self) -> u64 {
        crate::points::marks_of_process()
    }

    fn experiment(&self) -> u64 {
        self.experiment.get().number.into()
    }

    fn is_slowed(&self) -> bool {
        self.experiment.get().is_slowed()
    }

    fn virtual_at(&self, real_ns: i64) -> i64 {
        self.experiment.get().virtual_time(length(real_ns)).cast_signed()
    }

    fn real_at(&self, virtual_ns: i64) -> i64 {
        self.experiment.get().real_time(length(virtual_ns)).cast_signed()
    }

    fn speedup(&self, kernel: Kernel) -> f64 {
        let is_target = self.thread.shared.board.targets_kernel(kernel.tally) && rank::is_chosen();
        if is_target { self.experiment.get().speedup } else { 0.0 }
    }

    fn called(&self, ns: i64) {
        self.stay.1.set(Some(length(ns)));
    }

    fn host_work(&self, ns: i64) -> i64 {
        self.books(|books| {
            let kind = Kind::between(self.site, self.site);
            let target = books.tally.charge_caller(kind, os::now(), length(ns), Activity::Computing);
            books.worked_in_runtime(Totals { work: length(ns) as f64, target });
            (target * books.brake.experiment().speedup) as i64
        })
    }

    fn resume_at(&self, virtual_ns: i64, has_waited: bool) {
        self.books(|books| {
            books.tally.waits += u64::from(has_waited);
            // The runtime's own time is on the timeline, and stays on the CPU clocks.
            _ = if has_waited { books.meter.lap() } else { books.meter.lap_of_program() };
            books.resume_at(virtual_ns.cast_unsigned(), has_waited);
        });
        if has_waited {
            self.thread.block.batches.expire();
        }
    }

    fn hold_visits_until(&self, virtual_ns: i64) {
        self.books(|books| books.earliest_visit = length(virtual_ns));
    }

    fn end_step(&self, launches: u64) {
        self.step.set(launches);
    }

    fn record_run(&self, kernel: Kernel, ns: i64) {
        kernel.tally.runs.fetch_add(1, Relaxed);
        kernel.tally.device_time.fetch_add(length(ns), Relaxed);
        if let Some(rank) = rank::own() {
            let shared = self.thread.shared;
            shared.job.add_device_time(&shared.text, rank, kernel.tally.name.load(Relaxed) as usize, length(ns));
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
            crate::points::count_step(books, self.step.get());
            if let Some((came, call)) = self.stay.0.zip(self.stay.1.get()) {
                books.following_time += os::now().saturating_sub(came + call);
            }
        });
        self.thread.set_state(State::Program);
    }
}
