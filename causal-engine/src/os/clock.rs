//! The run's clock, which is the coordinator's `CLOCK_MONOTONIC` whatever a process sees of its own.

use super::{nanos, read_clock, to_timespec};
use crate::{MICROSECOND, Nanos};
use libc::{c_int, c_void, clockid_t, timespec};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

/// Sleeps overshoot by less than this, so a wait that must end on time spins for so long.
pub const SLEEP_MARGIN: Nanos = 150 * MICROSECOND;

type ClockGettime = unsafe extern "C" fn(clockid_t, *mut timespec) -> c_int;

/// glibc's `clock_gettime`; the one that the program would reach, which may be another library's; and its `gettimeofday`
/// and `time`.
static FUNCTIONS: [AtomicPtr<c_void>; 4] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 4];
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
    on_runs_clock(read_by(function(0), libc::CLOCK_MONOTONIC))
}

/// The same for a reading of this process's own monotonic clock.
#[inline(always)]
pub fn on_runs_clock(own: Nanos) -> Nanos {
    own.wrapping_sub(SHIFT.load(Relaxed))
}

/// Whether no other library stands between the program and the kernel's clocks.
#[inline(always)]
pub fn is_read_from_glibc() -> bool {
    FUNCTIONS[0].load(Relaxed) == FUNCTIONS[1].load(Relaxed)
}

/// The time on a clock that cannot fail, as the program would read it alone.
pub fn programs_time(clock: clockid_t) -> Nanos {
    read_by(real_clock_gettime(), clock)
}

/// The `clock_gettime` that the program would call, once [`find_clock`] has run. Allocators read the clock too early
/// for a lookup.
#[inline(always)]
pub fn real_clock_gettime() -> Option<ClockGettime> {
    function(1)
}

/// Its `gettimeofday` and its `time` likewise, or null.
#[inline(always)]
pub fn real_calendar_functions() -> [*mut c_void; 2] {
    [2, 3].map(|index| FUNCTIONS[index].load(Relaxed))
}

/// Lets [`now`] do without a system call. Takes the dynamic loader's lock.
pub fn find_clock() {
    let name = c"clock_gettime".as_ptr();
    // SAFETY: all are C strings. Asking for a version passes over libraries that stand in for the function.
    let found = unsafe {
        let next = |name| libc::dlsym(libc::RTLD_NEXT, name);
        [
            libc::dlvsym(libc::RTLD_NEXT, name, c"GLIBC_2.17".as_ptr()),
            next(name),
            next(c"gettimeofday".as_ptr()),
            next(c"time".as_ptr()),
        ]
    };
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

/// How far this process's time namespace has moved its monotonic clock, if `/proc` says.
pub fn namespace_offset() -> Option<Nanos> {
    let mut buffer = [0; 128];
    let line = super::read_start(c"/proc/self/timens_offsets", &mut buffer).split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).skip(1);
    let mut number = || str::from_utf8(words.next()?).ok()?.parse::<i64>().ok().map(i64::cast_unsigned);
    Some(number()?.wrapping_mul(crate::SECOND).wrapping_add(number()?))
}

/// Sets [`now`] to the clock of the process whose [`calendar_lead`] and [`namespace_offset`] are given.
pub(crate) fn align_clock(lead: Nanos, offset: Nanos) {
    /// A smaller difference comes from reading two clocks in turn.
    const LEAST_SHIFT: u64 = 20 * MICROSECOND;
    if lead.wrapping_sub(calendar_lead()).cast_signed().unsigned_abs() < LEAST_SHIFT {
        SHIFT.store(0, Relaxed);
    } else if let Some(own) = namespace_offset() {
        // The calendar may have been set since that lead was measured, so only the namespace can tell.
        SHIFT.store(own.wrapping_sub(offset), Relaxed);
    }
}
