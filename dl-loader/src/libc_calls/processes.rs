//! Starting programs, waiting for them, exiting, and unloading libraries.

use super::io::outside;
use causal_engine::process;
use causal_engine::signal::disguise::with_programs_mask;
use causal_engine::wait::{self as ledger, Ending, Expect, release};
use libc::{c_int, c_uint, c_void, pid_t};

type Pointer = *mut c_void;

/// A child that was profiled said so as it exited; one that was killed is still among the run's processes.
#[inline(always)]
fn await_child(call: impl Fn() -> c_int) -> c_int {
    let joined = |pid: c_int| process::shared().is_some_and(|shared| shared.processes.contains(pid as u32));
    ledger::wait(
        Expect::Anyone,
        |_| call(),
        |&result, since| Ending::by_peer(process::was_signalled_since(since) || joined(result)),
    )
}

#[inline(always)]
fn replace_program(call: impl FnOnce() -> c_int) -> c_int {
    process::count_last_visits();
    with_programs_mask(call)
}

interpose! {
    fn wait | pclose (argument: Pointer) -> c_int = |real| await_child(|| real(argument));
    fn waitpid(pid: pid_t, status: Pointer, options: c_int) -> pid_t = |real| await_child(|| real(pid, status, options));
    fn wait3(status: Pointer, options: c_int, usage: Pointer) -> pid_t = |real| await_child(|| real(status, options, usage));
    fn wait4(pid: pid_t, status: Pointer, options: c_int, usage: Pointer) -> pid_t = |real| await_child(|| real(pid, status, options, usage));
    fn waitid(kind: c_uint, id: c_uint, info: Pointer, options: c_int) -> c_int = |real| await_child(|| real(kind, id, info, options));
    fn system(command: Pointer) -> c_int = |real| {
        release();
        await_child(|| with_programs_mask(|| real(command)))
    };
    fn posix_spawn | posix_spawnp
        (pid: Pointer, path: Pointer, actions: Pointer, attributes: Pointer, arguments: Pointer, environment: Pointer) -> c_int = |real| {
        release();
        outside(|| with_programs_mask(|| real(pid, path, actions, attributes, arguments, environment)))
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
