//! The run's clock, which is the coordinator's `CLOCK_MONOTONIC` whatever a process sees of its own.

use super::{nanos, read_clock, to_timespec};
use crate::{MICROSECOND, Nanos};
use libc::{c_int, c_void, clockid_t, timespec};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

/// Sleeps overshoot by less than this, so a wait that must end on time spins for so long.
pub const SLEEP_MARGIN: Nanos = 150 * MICROSECOND;

type ClockGettime = unsafe extern "C" fn(clockid_t, *mut timespec) -> c_int;

/// glibc's `clock_gettime`, and the one that the program would reach, which may be another library's.
static FUNCTIONS: [AtomicPtr<c_void>; 2] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 2];
/// How far this process's time namespace has moved its clock.
static SHIFT: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
fn function(index: usize) -> Option<ClockGettime> {
    // SAFETY: the pointer is null or such a function.
    unsafe { std::mem::transmute::<*mut c_void, Option<ClockGettime>>(FUNCTIONS[index].load(Relaxed)) }
}

/// `clock` must be one that cannot fail, so that `errno` stays.
#[inline(always)]
fn read_by(function: Option<ClockGettime>, clock: clockid_t) -> Nanos {
    let Some(function) = function else { return read_clock(clock) };
    let mut time = to_timespec(0);
    // SAFETY: `time` is writable.
    unsafe { function(clock, &mut time) };
    nanos(&time)
}

/// The time on the run's clock.
#[inline]
pub fn now() -> Nanos {
    read_by(function(0), libc::CLOCK_MONOTONIC).wrapping_sub(SHIFT.load(Relaxed))
}

/// The time on the calendar's clock or the monotonic one, as the program reads it.
pub fn programs_time(clock: clockid_t) -> Nanos {
    read_by(real_clock_gettime(), clock)
}

/// The `clock_gettime` that the program would call, once [`find_clock`] has run. Allocators read the clock too early
/// for a lookup.
#[inline(always)]
pub fn real_clock_gettime() -> Option<ClockGettime> {
    function(1)
}

/// Lets [`now`] do without a system call. Takes the dynamic loader's lock.
pub fn find_clock() {
    let name = c"clock_gettime".as_ptr();
    // SAFETY: both are C strings. Asking for a version passes over libraries that stand in for the function.
    let found =
        unsafe { [libc::dlvsym(libc::RTLD_NEXT, name, c"GLIBC_2.17".as_ptr()), libc::dlsym(libc::RTLD_NEXT, name)] };
    FUNCTIONS.iter().zip(found).for_each(|(function, found)| function.store(found, Relaxed));
}

/// How far the calendar's clock, which no namespace moves, is ahead of this process's monotonic one.
pub fn calendar_lead() -> Nanos {
    let reading = |_| {
        let [before, calendar, after] = [libc::CLOCK_MONOTONIC, libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC]
            .map(|clock| read_by(function(0), clock));
        (after.wrapping_sub(before), calendar.wrapping_sub(before.midpoint(after)))
    };
    (0..3).map(reading).min().map_or(0, |(_, lead)| lead)
}

/// Sets [`now`] to the clock of the process whose [`calendar_lead`] is given.
pub(crate) fn align_clock(lead: Nanos) {
    /// A smaller difference comes from reading two clocks in turn.
    const LEAST_SHIFT: u64 = 20 * MICROSECOND;
    let shift = lead.wrapping_sub(calendar_lead());
    SHIFT.store(if shift.cast_signed().unsigned_abs() < LEAST_SHIFT { 0 } else { shift }, Relaxed);
}
