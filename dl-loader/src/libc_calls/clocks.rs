//! The calls that read the time.

use super::cpu_clocks::read_cpu_clock;
use super::raw::forward;
use causal_engine::cpu_time::Whose;
use causal_engine::os::{self, expiry};
use causal_engine::{MICROSECOND, Nanos, SECOND, clock, wall_time};
use libc::{c_int, c_void, clockid_t, time_t, timespec, timeval};
use std::mem::transmute;

/// Makes `call`, which reads `clock` into `time`.
#[inline(always)]
pub(super) unsafe fn read_clock(clock: clockid_t, time: *mut timespec, mut call: impl FnMut() -> c_int) -> c_int {
    let mut result = 0;
    let mut read = || {
        result = call();
        // SAFETY: it has just been written.
        (result == 0).then(|| os::nanos(unsafe { &*time }))
    };
    if clock::is_monotonic(clock) {
        // SAFETY: as above.
        wall_time::read(clock, read).into_iter().for_each(|shown| unsafe { *time = os::to_timespec(shown) });
    } else if let Some(whose) = Whose::of_clock(clock) {
        // SAFETY: the caller passes what `call` writes to.
        return unsafe { read_cpu_clock(whose, clock, time, &mut call) };
    } else {
        read().into_iter().filter(|_| clock::is_calendar(clock)).for_each(wall_time::read_calendar);
    }
    result
}

/// Allocators read the clocks too early for a lookup, so these three make a system call until the loader has started.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime() {
    enter_wrapper!(get_time_unless_dormant)
}

unsafe extern "C" fn get_time_unless_dormant(clock: clockid_t, time: *mut timespec) -> c_int {
    // SAFETY: the call is the program's own.
    unsafe {
        let own = os::real_clock_gettime().and_then(|real| wall_time::read_if_dormant(clock, || real(clock, time)));
        own.unwrap_or_else(|| get_time(clock, time))
    }
}

#[inline(never)]
pub(crate) unsafe extern "C" fn get_time(clock: clockid_t, time: *mut timespec) -> c_int {
    // SAFETY: the call is the program's own.
    unsafe {
        read_clock(clock, time, || match os::real_clock_gettime() {
            Some(real) => real(clock, time),
            None => forward(libc::SYS_clock_gettime, [clock as usize, time as usize, 0, 0, 0, 0]) as c_int,
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gettimeofday(time: *mut timeval, zone: *mut c_void) -> c_int {
    type Real = unsafe extern "C" fn(*mut timeval, *mut c_void) -> c_int;
    // SAFETY: the call is the program's own, and `time` is read only once it has been written.
    unsafe {
        let result = match transmute::<*mut c_void, Option<Real>>(os::real_calendar_functions()[0]) {
            Some(real) => real(time, zone),
            None => forward(libc::SYS_gettimeofday, [time as usize, zone as usize, 0, 0, 0, 0]) as c_int,
        };
        time.as_ref()
            .filter(|_| result == 0)
            .map(expiry::nanos_of_timeval)
            .into_iter()
            .for_each(wall_time::read_calendar);
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn time(place: *mut time_t) -> time_t {
    type Real = unsafe extern "C" fn(*mut time_t) -> time_t;
    // SAFETY: the call is the program's own.
    let seconds = unsafe {
        match transmute::<*mut c_void, Option<Real>>(os::real_calendar_functions()[1]) {
            Some(real) => real(place),
            None => forward(libc::SYS_time, [place as usize, 0, 0, 0, 0, 0]),
        }
    };
    wall_time::read_calendar((seconds as Nanos).wrapping_mul(SECOND));
    seconds
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock() -> libc::clock_t {
    let mut time = os::to_timespec(0);
    // SAFETY: `time` is writable. A `clock_t` counts microseconds.
    if unsafe { get_time(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) } == 0 {
        (os::nanos(&time) / MICROSECOND) as _
    } else {
        -1
    }
}
