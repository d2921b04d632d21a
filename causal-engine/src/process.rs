//! Joins a process to a run, and follows it through `fork`, `exec` and `exit`.

use crate::life::{self, Origin};
use crate::shared::{self, ADDRESS_VARIABLE, Shared, Wakes, standby};
use crate::thread::{Meter, State, Thread};
use crate::{
    Nanos, clock, counts, cpu_limit, cpu_time, footprint, notes, os, rank, role, run, sampling, seccomp, signal,
    timers, wait,
};
use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The environment variable that says how many nanoseconds loading the engine's library adds to a program's start.
pub const LOADING_VARIABLE: &CStr = c"ROCPROFSYS_CAUSAL_LOADING";

static JOINING: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    static __libc_stack_end: *const c_void;
}

/// Joins the run that the environment names, unless that has been done or tried.
pub fn join() -> Option<&'static Shared> {
    run::shared().or_else(|| {
        // SAFETY: the name is a C string.
        let text = std::ptr::NonNull::new(unsafe { libc::getenv(ADDRESS_VARIABLE.as_ptr()) })?.as_ptr();
        // SAFETY: so is the value.
        let address = unsafe { CStr::from_ptr(text) };
        let Some(mut address_of_standby) = standby::Address::parse(address.to_bytes()) else { return join_at(address) };
        let end = address.count_bytes();
        join_by(|| {
            // A filter that the launcher did not try might punish the calls.
            (seccomp::filter_count() <= address_of_standby.filters).then_some(())?;
            let shared = address_of_standby.open(clock::inherited_lag())?;
            shared.counters.tried_filters.fetch_max(address_of_standby.filters, Relaxed);
            for place in 0..standby::DIGITS {
                let digit = b"0123456789abcdef"[(address_of_standby.segment >> (4 * place)) as usize % 16];
                // SAFETY: the value ends in so many digits, and the environment that `exec` made is writable.
                unsafe { text.add(end - 1 - place).write(digit.cast_signed()) };
            }
            Some(shared)
        })
    })
}

/// Joins the run at `address`, and starts profiling the calling thread. A process gets one try.
pub fn join_at(address: &CStr) -> Option<&'static Shared> {
    join_by(|| shared::attach(address))
}

fn join_by(attach: impl FnOnce() -> Option<&'static Shared>) -> Option<&'static Shared> {
    extern "C" fn before_fork() {
        role::before_fork(life::place().0);
        wait::release(Wakes::ANY);
        os::descriptors::await_return();
        // Python counts the process's threads just after a fork, and warns of a second.
        if sampling::python::interpreter().is_some() {
            timers::dismiss_keeper();
        }
    }
    extern "C" fn in_child() {
        life::after_fork();
    }
    if JOINING.swap(true, Relaxed) {
        return run::shared();
    }
    let errno = os::errno();
    let began = os::timer::cpu_time();
    let has_room = footprint::make_room();
    let Some(shared) = attach() else {
        footprint::give_room_back();
        return None;
    };
    let is_confined = seccomp::may_be_confined(shared);
    let obstacle = is_confined.then_some(seccomp::CONFINED).or((!has_room).then_some(footprint::CRAMPED));
    if obstacle.is_some() || shared.board.is_closed() {
        obstacle.filter(|_| !shared.board.is_closed()).inspect(|reason| notes::stood_down(shared, reason));
        // SAFETY: nothing else refers to it.
        unsafe { os::unmap(std::ptr::NonNull::from(shared).cast(), size_of::<Shared>()) };
        footprint::give_room_back();
        if is_confined {
            seccomp::avoid_untried_calls();
        }
        return None;
    }
    run::keep_time_with(shared);
    let meter = Meter::starting_now();
    run::watch_for_forks()?;
    // SAFETY: the handlers live as long as the process.
    unsafe { libc::pthread_atfork(Some(before_fork), None, Some(in_child)) };
    os::objects::refresh();
    signal::install();
    sampling::announce_executable(shared);
    life::prepare_process();
    run::enrol(shared);
    rank::enrol(shared);
    // SAFETY: the name is a C string.
    if !unsafe { libc::getenv(c"WATCHDOG_USEC".as_ptr()) }.is_null() {
        // systemd expects heartbeats, and the first may be due before any has been seen.
        shared.requests.is_heard.store(1, Relaxed);
    }
    // Another thread that finds the run joined would be adopted before this one is.
    life::exclude(shared);
    run::set_shared(shared);
    signal::guard_against_overflow();
    let loading = loading_time().unwrap_or(0).saturating_add(meter.cpu_time().saturating_sub(began));
    // SAFETY: the dynamic loader sets it before any code runs.
    let top = unsafe { __libc_stack_end } as u64;
    let role = role::of_program(shared, top);
    let origin = Origin { role, cpu_time: Some(cpu_time::inherit()), loading: Some(loading), ..Origin::default() };
    let is_main = os::thread_id() == os::process_id();
    let stack = if is_main { top.saturating_sub(os::soft_limit(libc::RLIMIT_STACK).min(128 << 20))..top } else { 0..0 };
    life::begin(shared, stack, origin, meter);
    cpu_limit::inherit(shared);
    timers::inherit(shared);
    os::set_errno(errno);
    Some(shared)
}

fn loading_time() -> Option<Nanos> {
    // SAFETY: the name is a C string, and so is any value.
    unsafe { CStr::from_ptr(libc::getenv(LOADING_VARIABLE.as_ptr()).as_ref()?) }.to_str().ok()?.parse().ok()
}

/// Runs `work`, which sets up more of the profiler in a process that has joined a run. Its time is padding.
pub fn set_up(work: impl FnOnce()) {
    let unpadded_time = || {
        let (time, padding) = cpu_time::Whose::caller().read(os::timer::cpu_time);
        time.saturating_sub(padding)
    };
    let before = unpadded_time();
    work();
    wait::if_slowed(|_, books| {
        let cost = unpadded_time().saturating_sub(before);
        if books.follow() {
            books.ran();
            books.discount(cost.min(books.brake.unpadded_work()));
            books.shared.counters.start_up.fetch_add(cost, Relaxed);
        }
    });
}

/// Notes that this process is sending a signal, so that whoever it wakes was woken by a peer.
pub fn before_signalling() {
    wait::release(Wakes::ANY);
    if let Some(shared) = run::shared() {
        shared.counters.last_signal.store(os::now(), Relaxed);
    }
}

/// Counts the calling thread's last visits and pads, because the program is about to be replaced or to end.
pub fn count_last_visits() {
    if let Some(shared) = run::shared().filter(|_| run::is_own_process()) {
        life::with_books(State::Program, life::wind_up).inspect(|()| cpu_time::bequeath());
        timers::hand_over(shared);
    }
}

/// Makes `call`, which replaces the program unless it fails. No sample may reach the next one, which it would kill.
#[inline(always)]
pub fn replace_program<T>(call: impl FnOnce() -> T) -> T {
    count_last_visits();
    let thread = Thread::current().filter(|_| run::is_own_process());
    thread.inspect(|thread| thread.sampler.hold_clock(true));
    signal::disguise::lift_shield();
    let result = call();
    thread.inspect(|thread| thread.sampler.hold_clock(false));
    result
}

/// Call as the process exits, which signals its parent.
pub fn before_exit() {
    count_last_visits();
    before_signalling();
    let Some(shared) = run::shared() else { return };
    shared.wakes.vacate(os::core(), os::now());
    // No coordinator is there to clear the table.
    if shared.board.is_dormant() && run::is_own_process() && cpu_time::Whose::Process.padding() == 0 {
        shared.processes.leave(os::process_id());
    }
}

/// Forgets what was known about addresses, because a library is about to be unloaded.
pub fn before_unloading() {
    os::objects::before_unloading();
}

/// Finishes what [`before_unloading`] began.
pub fn after_unloading() {
    os::objects::after_unloading();
    if run::shared().is_some() {
        os::objects::refresh();
        sampling::forget_modules();
        counts::labels::forget_addresses();
    }
}
