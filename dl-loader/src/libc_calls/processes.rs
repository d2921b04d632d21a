//! Starting programs, waiting for them, exiting, and unloading libraries.

use super::cpu_clocks::hide_from_usage;
use crate::succession::{self, Environment, Program, own_environment};
use causal_engine::motion::Ending;
use causal_engine::shared::Wakes;
use causal_engine::wait::{Expect, release};
use causal_engine::{cpu_time, process, run};
use libc::{c_char, c_int, c_uint, c_void, pid_t, rusage};
use std::ptr::null_mut;

type Pointer = *mut c_void;
type Text = *const c_char;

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

/// Makes a `posix_spawn` through `call`, which takes the place for the child's ID and the environment.
#[inline(always)]
unsafe fn spawn(
    pid: *mut pid_t,
    program: Program,
    environment: Environment,
    call: impl Fn(*mut pid_t, Environment) -> c_int,
) -> c_int {
    let (mut result, mut own) = (0, 0);
    let pid = if pid.is_null() { &raw mut own } else { pid };
    // SAFETY: the arguments are the program's, and a call that succeeds has written the ID.
    unsafe {
        succession::spawn(program, environment, |environment| {
            release(Wakes::ANY);
            // The caller waits while the child runs up to its `exec`, which the child pads.
            result = causal_engine::wait::wait(Expect::Peer, || call(pid, environment), |_, _| Ending::Peer(0));
            (result == 0).then(|| pid.read() as u32)
        });
    }
    result
}

/// Makes an `exec` that passes the process's own environment, through `other` if that will not do.
#[inline(always)]
unsafe fn replace_in_own(
    program: Program,
    real: impl FnOnce() -> c_int,
    other: impl FnOnce(Environment) -> c_int,
) -> c_int {
    let own = own_environment();
    // SAFETY: it is the environment that the call would pass.
    unsafe {
        succession::replace(program, own, |environment| if environment == own { real() } else { other(environment) })
    }
}

interpose! {
    fn pclose(stream: Pointer) -> c_int = |real| await_child(|| real(stream));
    fn wait(status: Pointer) -> pid_t = |real| reap(null_mut(), || real(status));
    fn waitpid(pid: pid_t, status: Pointer, options: c_int) -> pid_t = |real| reap(null_mut(), || real(pid, status, options));
    fn wait3(status: Pointer, options: c_int, usage: *mut rusage) -> pid_t = |real| reap(usage, || real(status, options, usage));
    fn wait4(pid: pid_t, status: Pointer, options: c_int, usage: *mut rusage) -> pid_t = |real| reap(usage, || real(pid, status, options, usage));
    fn waitid(kind: c_uint, id: c_uint, info: Pointer, options: c_int) -> c_int = |real| await_child(|| real(kind, id, info, options));
    fn system(command: Pointer) -> c_int = |real| {
        succession::before_shell();
        release(Wakes::ANY);
        await_child(|| real(command))
    };
    fn wordexp(words: Text, result: Pointer, flags: c_int) -> c_int = |real| {
        const WRDE_NOCMD: c_int = 4;
        if flags & WRDE_NOCMD == 0 {
            succession::before_shell();
        }
        real(words, result, flags)
    };
    fn posix_spawn @ "GLIBC_2.2.5" "GLIBC_2.15"
        (pid: *mut pid_t, path: Text, actions: Pointer, attributes: Pointer, arguments: Pointer, environment: Environment) -> c_int = |real|
        spawn(pid, Program::Path(path), environment, |pid, environment| real(pid, path, actions, attributes, arguments, environment));
    fn posix_spawnp @ "GLIBC_2.2.5" "GLIBC_2.15"
        (pid: *mut pid_t, name: Text, actions: Pointer, attributes: Pointer, arguments: Pointer, environment: Environment) -> c_int = |real|
        spawn(pid, Program::Name(name), environment, |pid, environment| real(pid, name, actions, attributes, arguments, environment));
    fn execv(path: Text, arguments: Pointer) -> c_int = |real|
        replace_in_own(Program::Path(path), || real(path, arguments), |environment| execve(path, arguments, environment));
    fn execvp(name: Text, arguments: Pointer) -> c_int = |real|
        replace_in_own(Program::Name(name), || real(name, arguments), |environment| execvpe(name, arguments, environment));
    fn execve(path: Text, arguments: Pointer, environment: Environment) -> c_int = |real|
        succession::replace(Program::Path(path), environment, |environment| real(path, arguments, environment));
    fn execvpe(name: Text, arguments: Pointer, environment: Environment) -> c_int = |real|
        succession::replace(Program::Name(name), environment, |environment| real(name, arguments, environment));
    fn fexecve(fd: c_int, arguments: Pointer, environment: Environment) -> c_int = |real|
        succession::replace(Program::At(fd, c"".as_ptr()), environment, |environment| real(fd, arguments, environment));
    fn execveat(fd: c_int, path: Text, arguments: Pointer, environment: Environment, flags: c_int) -> c_int = |real|
        succession::replace(Program::At(fd, path), environment, |environment| real(fd, path, arguments, environment, flags));
    // Its parent ends by no wrapper.
    fn daemon(stays: c_int, keeps_output: c_int) -> c_int = |real| {
        process::count_last_visits();
        real(stays, keeps_output)
    };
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
