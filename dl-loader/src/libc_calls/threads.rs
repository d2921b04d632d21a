//! Starting, joining, cancelling and yielding.

use super::endings::by_peer_at;
use super::time_limits::{or_own, until};
use causal_engine::birth::Birth;
use causal_engine::countdown::{Countdown, Limit};
use causal_engine::motion::Ending;
use causal_engine::os;
use causal_engine::wait::{Expect, wait, wait_for};
use libc::{ETIMEDOUT, c_int, c_void, clockid_t, pthread_attr_t, pthread_t, timespec};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

type Pointer = *mut c_void;
/// A C11 start routine returns an `int` in the same register.
type Routine = unsafe extern "C-unwind" fn(Pointer) -> Pointer;

#[derive(Clone, Copy)]
struct Start {
    routine: Routine,
    argument: Pointer,
    birth: Birth,
    stack_size: usize,
}

/// Carries a [`Start`] to the new thread. The heap will not do: a first `free` gives a thread an arena of its own.
struct Envelope {
    taken: AtomicBool,
    start: UnsafeCell<MaybeUninit<Start>>,
}

// SAFETY: `taken` gives `start` to one creator, and then to the one thread that it creates.
unsafe impl Sync for Envelope {}

static ENVELOPES: [Envelope; 2048] =
    [const { Envelope { taken: AtomicBool::new(false), start: UnsafeCell::new(MaybeUninit::uninit()) } }; 2048];

unsafe extern "C-unwind" fn trampoline(envelope: Pointer) -> Pointer {
    // SAFETY: `spawn` filled this envelope for this thread, and the routine is the program's.
    unsafe {
        let envelope = &*envelope.cast::<Envelope>();
        let start = (*envelope.start.get()).assume_init();
        envelope.taken.store(false, Release);
        start.birth.complete(start.stack_size);
        (start.routine)(start.argument)
    }
}

unsafe fn stack_size(attributes: *const pthread_attr_t) -> usize {
    // SAFETY: the attributes are the caller's, or fresh ones, which report the default size.
    unsafe {
        let (mut defaults, mut size) = (std::mem::zeroed(), 0);
        libc::pthread_attr_init(&mut defaults);
        libc::pthread_attr_getstacksize(if attributes.is_null() { &defaults } else { attributes }, &mut size);
        size
    }
}

#[inline(always)]
unsafe fn spawn(
    attributes: *const pthread_attr_t,
    routine: Routine,
    argument: Pointer,
    create: impl FnOnce(Routine, Pointer) -> c_int,
) -> c_int {
    let Some(birth) = Birth::prepare(routine as usize as u64) else { return create(routine, argument) };
    let envelope = loop {
        match ENVELOPES.iter().find(|envelope| !envelope.taken.load(Relaxed) && !envelope.taken.swap(true, Acquire)) {
            Some(envelope) => break envelope,
            None => _ = os::sleep(causal_engine::MILLISECOND),
        }
    };
    // SAFETY: the envelope is ours, and the attributes are the caller's.
    unsafe { (*envelope.start.get()).write(Start { routine, argument, birth, stack_size: stack_size(attributes) }) };
    let result = create(trampoline, std::ptr::from_ref(envelope).cast_mut().cast());
    if result != 0 {
        envelope.taken.store(false, Release);
    }
    result
}

/// A thread's end is a wake-up that has no object.
#[inline(always)]
fn join((limit, own): (Limit, *const timespec), call: impl Fn(*const timespec) -> c_int) -> c_int {
    let judge = |_: &c_int, _| by_peer_at(std::ptr::null_mut::<()>());
    wait_for((Expect::Peer, &Countdown::timeout(limit)), or_own(own, call), |&result| result == ETIMEDOUT, judge)
}

interpose! {
    fn pthread_create(thread: *mut pthread_t, attributes: *const pthread_attr_t, routine: Routine, argument: Pointer) -> c_int = |real|
        spawn(attributes, routine, argument, |routine, argument| real(thread, attributes, routine, argument));
    fn thrd_create(thread: *mut pthread_t, routine: Routine, argument: Pointer) -> c_int = |real|
        spawn(std::ptr::null(), routine, argument, |routine, argument| real(thread, routine, argument));

    fn pthread_join | pthread_tryjoin_np | thrd_join (thread: pthread_t, result: Pointer) -> c_int = |real|
        join((Limit::None, std::ptr::null()), |_| real(thread, result));
    fn pthread_timedjoin_np(thread: pthread_t, result: Pointer, deadline: *const timespec) -> c_int = |real|
        join(until(libc::CLOCK_REALTIME, deadline), |deadline| real(thread, result, deadline));
    fn pthread_clockjoin_np(thread: pthread_t, result: Pointer, clock: clockid_t, deadline: *const timespec) -> c_int = |real|
        join(until(clock, deadline), |deadline| real(thread, result, clock, deadline));

    // From 2.34 on, glibc installs its handler when it first needs it.
    fn pthread_cancel(thread: pthread_t) -> c_int = |real| {
        let result = real(thread);
        causal_engine::signal::reinstall();
        result
    };

    fn sched_yield | thrd_yield () -> c_int = |real| {
        causal_engine::wait::before_yielding();
        wait(Expect::Spin, || real(), |_, _| Ending::Peer(0))
    };
}
