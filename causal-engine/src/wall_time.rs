//! The program's readings of the clocks that are not CPU clocks.

use crate::countdown::HAS_READ_CLOCK;
use crate::motion::NOTICE;
use crate::shared::{self, ADDRESS_VARIABLE, Clock, Shared, standby};
use crate::thread::{self, Thread};
use crate::{MICROSECOND, Nanos, clock, os, run, seccomp, wait};
use libc::clockid_t;
use std::ffi::CStr;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

/// Readings that come thicker than this leave too little padding to hide the cost of padding for each.
const LEAST_APART: Nanos = 2 * MICROSECOND;

/// Reads a monotonic clock, whose own time `read` gives unless it fails. Returns what the program is to see in place of that.
///
/// A reading is an interaction: it includes the padding that is due.
#[inline(always)]
pub fn read(clock: clockid_t, mut read: impl FnMut() -> Option<Nanos>) -> Option<Nanos> {
    if !HAS_READ_CLOCK.load(Relaxed) {
        before_first_reading();
    }
    let Some(run) = clock::get().filter(|_| !thread::keeps_kernels_clock()) else { return read().and(None) };
    let mut shown = clock::show(run, clock, &mut read)?;
    if let Some(readings) = Thread::current().map(|thread| &thread.readings) {
        if shown.slow_at.saturating_sub(readings.padded_at.get()) > LEAST_APART {
            shown = pad_and_read(run, clock, &mut read)?;
            readings.padded_at.set(shown.slow_at);
        }
        readings.note(clock, shown.time);
    }
    (shown.lag != 0).then_some(shown.time)
}

/// Makes the program's own `call` on standby. Its result stands if the clock has still never been slow.
#[inline(always)]
pub fn read_if_dormant<T>(clock: clockid_t, call: impl FnOnce() -> T) -> Option<T> {
    let is_plain = clock == libc::CLOCK_MONOTONIC && run::IS_DORMANT.load(Relaxed) && HAS_READ_CLOCK.load(Relaxed);
    let run = clock::get().filter(|run| is_plain && run.number() == 0)?;
    Some(call()).filter(|_| run.number() == 0)
}

#[inline(never)]
fn pad_and_read(run: &Clock, clock: clockid_t, read: &mut dyn FnMut() -> Option<Nanos>) -> Option<clock::Shown> {
    wait::before_reading();
    clock::show(run, clock, read)
}

/// Call after a reading of the calendar.
#[inline(always)]
pub fn read_calendar(time: Nanos) {
    if let Some(Thread { readings, .. }) = Thread::current() {
        readings.of_calendar.set(time);
        readings.knows_calendar.set(true);
    }
}

/// How far the monotonic clocks are behind.
pub fn lag() -> Nanos {
    clock::lag_at(os::now())
}

/// The same for the next program, whose clock keeps real time if it cannot find the run at `address`. A spell that a dead launcher has
/// left behind is waited out, or that program would get ahead of this one. A living launcher soon publishes another.
pub fn lag_to_bequeath(address: Option<&CStr>) -> Nanos {
    let Some(run) = clock::get() else { return 0 };
    let paces = run.paces();
    // The kernel's coarse clock must have passed its end too.
    let goes_on = || !paces.are_over(os::now().saturating_sub(2 * run.tick())) && run.number() == paces.number;
    let is_lost = |address: &CStr| {
        !address.to_bytes().starts_with(standby::PREFIX.as_bytes()) && shared::locate(address).is_none()
    };
    if goes_on() && address.is_some_and(is_lost) {
        while goes_on() {
            os::sleep(NOTICE);
        }
    }
    lag()
}

fn address() -> Option<&'static CStr> {
    // SAFETY: the name is a C string, and so is the value.
    unsafe { NonNull::new(libc::getenv(ADDRESS_VARIABLE.as_ptr())).map(|text| CStr::from_ptr(text.as_ptr())) }
}

/// What the program is told in place of a monotonic count of ticks, which are so long.
pub fn steadied_ticks(own: i64, tick: Nanos) -> i64 {
    static LATEST: AtomicI64 = AtomicI64::new(i64::MIN);
    let shown = own.wrapping_sub((lag() / tick).cast_signed());
    LATEST.fetch_max(shown, Relaxed).max(shown)
}

/// Other libraries' constructors run before the process joins. Had they the kernel's time, the clock would go back then.
#[cold]
fn before_first_reading() {
    static HAS_LOOKED: AtomicBool = AtomicBool::new(false);
    // An allocator reads the clock before the C library has an environment.
    let address = address();
    if let Some(address) = address.filter(|_| clock::get().is_none() && !HAS_LOOKED.swap(true, Relaxed)) {
        let shared = match standby::Address::parse(address.to_bytes()) {
            Some(standby) => (seccomp::filter_count() <= standby.filters).then(|| standby.find()).flatten(),
            None => shared::attach(address),
        };
        shared.map_or_else(clock::keep_to_parents, keep_only_clock);
    }
    HAS_READ_CLOCK.store(address.is_some() || os::real_clock_gettime().is_some(), Relaxed);
}

fn keep_only_clock(shared: &'static Shared) {
    run::keep_time_with(shared);
    let start = NonNull::from(shared).cast::<u8>();
    let kept = (std::mem::offset_of!(Shared, clock) + size_of::<Clock>()).next_multiple_of(os::PAGE);
    // SAFETY: this mapping is used for nothing but its clock.
    unsafe { os::unmap(start.add(kept), size_of::<Shared>() - kept) };
}
