//! Starting programs, waiting for them, exiting, and unloading libraries.

use super::cpu_clocks::hide_from_usage;
use causal_engine::motion::Ending;
use causal_engine::process::replace_program;
use causal_engine::shared::Wakes;
use causal_engine::wait::{Expect, release};
use causal_engine::{cpu_time, process, run};
use libc::{c_int, c_uint, c_void, pid_t, rusage};
use std::ptr::null_mut;

type Pointer = *mut c_void;

/// A child that was profiled said so as it exited; one that was killed is still among the run's processes.
#[inline(always)]
fn await_child(call: impl Fn() -> c_int) -> c_int {
    let killed = |pid: c_int| run::shared().is_some_and(|shared| shared.processes.contains(pid as u32)).then_some(0);
    let judge =
        |&result: &c_int, since| run::signalled_since(since).or(killed(result)).map_or(Ending::Outside, Ending::Peer);
    causal_engine::wait::wait(Expect::Event, call, judge)
}

/// The same for a call that returns the child's ID, and may fill in what the child used.
#[inline(always)]
unsafe fn reap(usage: *mut rusage, call: impl Fn() -> pid_t) -> pid_t {
    let pid = await_child(call);
    if pid > 0 {
        let padding = cpu_time::reaped(pid as u32);
        // SAFETY: the kernel has just written it, unless it is null.
        unsafe { usage.as_mut() }.into_iter().for_each(|usage| hide_from_usage(usage, padding, |_, time| time));
    }
    pid
}

interpose! {
    fn pclose(stream: Pointer) -> c_int = |real| await_child(|| real(stream));
    fn wait(status: Pointer) -> pid_t = |real| reap(null_mut(), || real(status));
    fn waitpid(pid: pid_t, status: Pointer, options: c_int) -> pid_t = |real| reap(null_mut(), || real(pid, status, options));
    fn wait3(status: Pointer, options: c_int, usage: *mut rusage) -> pid_t = |real| reap(usage, || real(status, options, usage));
    fn wait4(pid: pid_t, status: Pointer, options: c_int, usage: *mut rusage) -> pid_t = |real| reap(usage, || real(pid, status, options, usage));
    fn waitid(kind: c_uint, id: c_uint, info: Pointer, options: c_int) -> c_int = |real| await_child(|| real(kind, id, info, options));
    fn system(command: Pointer) -> c_int = |real| {
        release(Wakes::ANY);
        await_child(|| real(command))
    };
    fn posix_spawn @ "GLIBC_2.2.5" "GLIBC_2.15" | posix_spawnp @ "GLIBC_2.2.5" "GLIBC_2.15"
        (pid: Pointer, path: Pointer, actions: Pointer, attributes: Pointer, arguments: Pointer, environment: Pointer) -> c_int = |real| {
        release(Wakes::ANY);
        // The caller waits while the child runs up to its `exec`, which the child pads.
        let spawn = || real(pid, path, actions, attributes, arguments, environment);
        causal_engine::wait::wait(Expect::Peer, spawn, |_, _| Ending::Peer(0))
    };
    fn execv | execvp (path: Pointer, arguments: Pointer) -> c_int = |real| replace_program(|| real(path, arguments));
    fn execve | execvpe (path: Pointer, arguments: Pointer, environment: Pointer) -> c_int = |real|
        replace_program(|| real(path, arguments, environment));
    fn fexecve(fd: c_int, arguments: Pointer, environment: Pointer) -> c_int = |real| replace_program(|| real(fd, arguments, environment));
    fn _exit | _Exit (status: c_int) -> () = |real| {
        process::before_exit();
        real(status)
    };

    fn dlclose(library: Pointer) -> c_int = |real| {
        process::before_unloading();
        let result = real(library);
        process::after_unloading();
        result
    };
}
