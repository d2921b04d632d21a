//! The timers that the kernel keeps, which [run on the program's clock](causal_engine::timers).

use super::descriptors::create;
use super::time_limits::{argument, valid};
use causal_engine::channels::Origin;
use causal_engine::os::Next;
use causal_engine::os::expiry::{self, Handle, Setting};
use causal_engine::timers::{self, Name};
use causal_engine::{MICROSECOND, Nanos, SECOND, os, run, signal, wait};
use libc::{c_int, c_uint, c_void, clockid_t, itimerspec, itimerval, sigevent};
use std::mem::MaybeUninit;

/// A setting as a call takes it.
pub(super) trait Form: Copy + From<Setting> + Into<Setting> {
    fn is_valid(&self) -> bool;
}

impl Form for itimerspec {
    fn is_valid(&self) -> bool {
        valid(self.it_value).and(valid(self.it_interval)).is_some()
    }
}

impl Form for itimerval {
    fn is_valid(&self) -> bool {
        [self.it_value, self.it_interval].iter().all(|time| time.tv_sec >= 0 && (0..1_000_000).contains(&time.tv_usec))
    }
}

/// Makes `call` with `place`, or with one of its own if that is null. Returns what it wrote there, unless it failed.
#[inline(always)]
unsafe fn filled<F: Form>(place: *mut F, call: impl FnOnce(*mut F) -> c_int) -> Option<Setting> {
    let mut own = MaybeUninit::uninit();
    let place = if place.is_null() { own.as_mut_ptr() } else { place };
    // SAFETY: the call has written it.
    (call(place) == 0).then(|| unsafe { place.read_unaligned() }.into())
}

/// Puts what the program is to be told in `place`, which has just been written unless it is null.
#[inline(always)]
unsafe fn tell<F: Form>(place: *mut F, shown: Option<Setting>) -> c_int {
    let Some(shown) = shown else { return -1 };
    if !place.is_null() {
        // SAFETY: see above.
        unsafe { place.write_unaligned(shown.into()) };
    }
    0
}

/// Makes a call that sets a timer to `new`, and says in `old` how it stood. The first bit of its `flags` says "absolute".
#[inline(always)]
pub(super) unsafe fn set<F: Form>(
    (name, flags): (Name, c_int),
    (new, old): (*const F, *mut F),
    call: impl Fn(*const F, *mut F) -> c_int,
) -> c_int {
    // SAFETY: a setting is four numbers, and `old` is used only once the call has written it.
    unsafe {
        let Some(own) = argument(new).filter(Form::is_valid) else { return call(new, old) };
        // The timer starts once the work before it has been done.
        wait::interact();
        let call = |changed: Option<Setting>| filled(old, |old| call(&changed.map_or(own, F::from), old));
        tell(old, timers::set(name, own.into(), flags & 1 != 0, call))
    }
}

/// Makes a call that says in `place` how a timer stands.
#[inline(always)]
pub(super) unsafe fn get<F: Form>(name: Name, place: *mut F, call: impl Fn(*mut F) -> c_int) -> c_int {
    if place.is_null() {
        return call(place);
    }
    wait::interact();
    // SAFETY: `place` is used only once the call has written it.
    unsafe { tell(place, timers::get(name, || filled(place, &call))) }
}

/// Sets the timer of `alarm`, and returns what was left of it. `own` makes the program's own call, if that will do.
pub(super) fn set_alarm(seconds: c_uint, own: impl Fn(c_uint) -> c_uint) -> c_uint {
    let handle = Handle::Interval(libc::ITIMER_REAL);
    let in_seconds =
        |new: Setting| Setting { value: Nanos::from(own(new.value.div_ceil(SECOND) as c_uint)) * SECOND, interval: 0 };
    let new = Setting { value: Nanos::from(seconds) * SECOND, interval: 0 };
    wait::interact();
    // A seccomp filter may allow only the program's own call.
    let call = |changed: Option<Setting>| {
        let new = changed.unwrap_or(new);
        Some(handle.swap(new, false).unwrap_or_else(|_| in_seconds(new)))
    };
    let left = timers::set(Name::Own(handle), new, false, call).unwrap_or_default().value;
    // The kernel rounds so.
    ((left + SECOND / 2) / SECOND).max(left.min(1)) as c_uint
}

pub(super) fn create_descriptor(clock: clockid_t, call: impl Fn() -> c_int) -> c_int {
    let fd = create(Origin::Timer, call);
    if fd >= 0 {
        timers::created(Name::Own(Handle::Descriptor(fd)), Handle::Descriptor(fd), clock, 0);
    }
    fd
}

/// The signal that a timer with this `event` sends to the process, or 0.
pub(super) unsafe fn signal_of(event: *const sigevent) -> c_int {
    // SAFETY: the kernel has just read it.
    unsafe { event.as_ref() }
        .map_or(libc::SIGALRM, |event| if event.sigev_notify == libc::SIGEV_SIGNAL { event.sigev_signo } else { 0 })
}

/// The kernel's ID for a new timer. Where the C library has made a pointer of that, the timer is given a period to know it by.
unsafe fn kernels_id(timer: usize) -> Option<c_int> {
    type Set = unsafe extern "C" fn(usize, c_int, &itimerspec, *mut itimerspec) -> c_int;
    #[unsafe(link_section = "rocprofsys_next")]
    static SET: Next = Next::in_version(c"timer_settime", Some(c"GLIBC_2.3.3"));
    // A pointer of a program that is not position-independent can be small too.
    let is_id = |id| timer < 1 << 20 && Handle::Posix(id).get().is_ok();
    c_int::try_from(timer).ok().filter(|&id| is_id(id)).or_else(|| {
        // SAFETY: that is its signature, and the timer is the program's new one.
        let set = |setting: Setting| unsafe {
            std::mem::transmute::<*mut c_void, Set>(SET.function())(timer, 0, &setting.into(), std::ptr::null_mut())
        };
        let mark = 1_000_000 * SECOND + timer as Nanos % (1_000_000 * SECOND);
        set(Setting { value: mark, interval: mark });
        let id = expiry::find_posix_timer(mark);
        set(Setting::default());
        id
    })
}

interpose! {
    fn timerfd_create(clock: clockid_t, flags: c_int) -> c_int = |real| create_descriptor(clock, || real(clock, flags));
    fn timerfd_settime(fd: c_int, flags: c_int, new: *const itimerspec, old: *mut itimerspec) -> c_int = |real|
        set((Name::Own(Handle::Descriptor(fd)), flags), (new, old), |new, old| real(fd, flags, new, old));
    fn timerfd_gettime(fd: c_int, place: *mut itimerspec) -> c_int = |real|
        get(Name::Own(Handle::Descriptor(fd)), place, |place| real(fd, place));

    fn setitimer(which: c_int, new: *const itimerval, old: *mut itimerval) -> c_int = |real|
        set((Name::Own(Handle::Interval(which)), 0), (new, old), |new, old| real(which, new, old));
    fn getitimer(which: c_int, place: *mut itimerval) -> c_int = |real|
        get(Name::Own(Handle::Interval(which)), place, |place| real(which, place));
    fn alarm(seconds: c_uint) -> c_uint = |real| set_alarm(seconds, |seconds| real(seconds));
    fn ualarm(value: c_uint, interval: c_uint) -> c_uint = |_real| {
        let [it_value, it_interval] = [value, interval].map(|time| libc::timeval { tv_sec: 0, tv_usec: time.into() });
        let old = filled(std::ptr::null_mut(), |old| setitimer::wrapper(libc::ITIMER_REAL, &itimerval { it_value, it_interval }, old));
        old.map_or(c_uint::MAX, |old| (old.value / MICROSECOND) as c_uint)
    };

    fn timer_create @ "GLIBC_2.3.3" "GLIBC_2.34" (clock: clockid_t, event: *mut sigevent, timer: *mut usize) -> c_int = |real| {
        let (result, errno) = (real(clock, event, timer), os::errno());
        if result == 0 && run::shared().is_some() {
            // glibc may have installed a handler of its own for the signal of `SIGEV_THREAD`.
            signal::reinstall();
            let note = |id| timers::created(Name::Library(*timer), Handle::Posix(id), clock, signal_of(event));
            kernels_id(*timer).into_iter().for_each(note);
        }
        os::set_errno(errno);
        result
    };
    fn timer_delete @ "GLIBC_2.3.3" "GLIBC_2.34" (timer: usize) -> c_int = |real| {
        timers::deleting(Name::Library(timer));
        real(timer)
    };
    fn timer_settime @ "GLIBC_2.3.3" "GLIBC_2.34" (timer: usize, flags: c_int, new: *const itimerspec, old: *mut itimerspec) -> c_int = |real|
        set((Name::Library(timer), flags), (new, old), |new, old| real(timer, flags, new, old));
    fn timer_gettime @ "GLIBC_2.3.3" "GLIBC_2.34" (timer: usize, place: *mut itimerspec) -> c_int = |real| get(Name::Library(timer), place, |place| real(timer, place));

    fn setuid | setgid | seteuid | setegid | setreuid | setregid | setresuid | setresgid | setgroups | initgroups | capset | unshare | setns
        (first: usize, second: usize, third: usize) -> c_int = |real| timers::without_keeper(|| real(first, second, third));
}
