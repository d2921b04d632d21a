//! The calls that read CPU time, which show it without the padding.

use causal_engine::cpu_time::Whose;
use causal_engine::{MICROSECOND, MILLISECOND, Nanos, SECOND, os, wall_time};
use libc::{c_int, c_long, clockid_t, rusage, timespec, timeval, tms};

/// `times` counts in these on Linux.
const CLOCK_TICK: Nanos = 10 * MILLISECOND;

/// Makes `call`, which reads the CPU time of `whose` into `time`.
#[inline(never)]
pub(super) unsafe fn read_cpu_clock(
    whose: Whose,
    clock: clockid_t,
    time: *mut timespec,
    call: &mut dyn FnMut() -> c_int,
) -> c_int {
    let (result, padding) = whose.read(call);
    if result == 0 && padding > 0 {
        // SAFETY: the kernel has just written it.
        unsafe {
            *time = os::to_timespec(whose.steadied(clock as u32 as u64, os::nanos(&*time).saturating_sub(padding)))
        };
    }
    result
}

/// User and system time without `padding`, most of which is the former.
fn without(padding: Nanos, [user, system]: [Nanos; 2]) -> [Nanos; 2] {
    [user.saturating_sub(padding), system.saturating_sub(padding.saturating_sub(user))]
}

/// Takes `padding` off a usage. `steady` gets each of its two times, with a number for it.
pub(super) fn hide_from_usage(usage: &mut rusage, padding: Nanos, steady: impl Fn(u64, Nanos) -> Nanos) {
    let fields = [&mut usage.ru_utime, &mut usage.ru_stime];
    let times = fields.each_ref().map(|time| time.tv_sec as Nanos * SECOND + time.tv_usec as Nanos * MICROSECOND);
    for (number, (field, time)) in (0..).zip(fields.into_iter().zip(without(padding, times))) {
        let time = steady(number, time);
        *field = timeval { tv_sec: (time / SECOND) as _, tv_usec: (time % SECOND / MICROSECOND) as _ };
    }
}

/// Makes `call`, which reads the usage of `who` into `usage`.
pub(super) unsafe fn read_usage(who: c_int, usage: *mut rusage, call: impl FnMut() -> c_int) -> c_int {
    let whose = match who {
        libc::RUSAGE_THREAD => Whose::caller(),
        libc::RUSAGE_CHILDREN => Whose::Children,
        _ => Whose::Process,
    };
    let (result, padding) = whose.read(call);
    if result == 0 && padding > 0 {
        // SAFETY: the kernel has just written it.
        hide_from_usage(unsafe { &mut *usage }, padding, |number, time| whose.steadied(100 + number, time));
    }
    result
}

/// Makes `call`, which fills in `times` unless that is null, and returns the ticks of a monotonic clock.
pub(super) unsafe fn read_times(times: *mut tms, call: impl FnMut() -> c_long) -> c_long {
    let (result, padding) = Whose::Process.read(call);
    let result = if result == -1 { return result } else { wall_time::steadied_ticks(result, CLOCK_TICK) };
    if times.is_null() {
        return result;
    }
    // SAFETY: the kernel has just written it.
    let times = unsafe { &mut *times };
    let own = (Whose::Process, padding, [&mut times.tms_utime, &mut times.tms_stime]);
    let children = (Whose::Children, Whose::Children.padding(), [&mut times.tms_cutime, &mut times.tms_cstime]);
    for (whose, padding, fields) in [own, children].into_iter().filter(|&(_, padding, _)| padding > 0) {
        // The kernel has rounded down, by half a tick on average.
        let shown = without(padding, fields.each_ref().map(|ticks| **ticks as Nanos * CLOCK_TICK + CLOCK_TICK / 2));
        for (number, (field, time)) in (200..).zip(fields.into_iter().zip(shown)) {
            *field = (whose.steadied(number, time) / CLOCK_TICK) as _;
        }
    }
    result
}

interpose! {
    fn getrusage(who: c_int, usage: *mut rusage) -> c_int = |real| read_usage(who, usage, || real(who, usage));
    fn times(times: *mut tms) -> c_long = |real| read_times(times, || real(times));
}
