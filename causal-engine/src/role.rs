//! Gives each thread its [role](crate::shared::Role): its program, and the stacks from which it and its process were started.

use crate::shared::{Frame, Shared};
use crate::{digest, mix};
use libc::c_char;
use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

unsafe extern "C" {
    static program_invocation_name: *const c_char;
}

/// A digest of the program's name and its first argument.
static PROGRAM: AtomicU64 = AtomicU64::new(0);
/// The [place](place_of) of the fork that made this process, or 0.
static FORKED_AT: AtomicU64 = AtomicU64::new(0);
/// That of this process's latest fork.
static FORKS_AT: AtomicU64 = AtomicU64::new(0);
/// The role of the process's first thread.
static FIRST: AtomicU64 = AtomicU64::new(0);

/// A digest of a stack that is the same in every run.
pub(crate) fn place_of(frames: impl Iterator<Item = Frame>) -> u64 {
    frames.map(|frame| frame.python_line().map_or(frame.file_address(), |(_, line)| line.into())).fold(0, mix)
}

/// Whether a first argument says what the program does, as a subcommand or a script does, and not what it works on.
fn names_a_task(argument: &[u8]) -> bool {
    argument.ends_with(b".py") || argument.iter().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte))
}

/// The role of a new program's first thread. The kernel has put its arguments above `stack_top`.
pub(crate) fn of_program(shared: &Shared, stack_top: u64) -> usize {
    // SAFETY: glibc sets the name, and only a string of the kernel's is read past, since others always follow it.
    let (path, next) = unsafe {
        let start = program_invocation_name;
        let path = start.as_ref().map_or(&[][..], |start| CStr::from_ptr(start).to_bytes());
        (path, if start as u64 > stack_top { CStr::from_ptr(start.add(path.len() + 1)).to_bytes() } else { &[] })
    };
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let task = if names_a_task(next) { next } else { &[] };
    PROGRAM.store(digest(digest(0, name), task), Relaxed);
    let new = || shared.roles.insert(key(0), &shared.text, &[name, task], |_| {});
    let role = shared.roles.find(key(0)).or_else(new).unwrap_or(0);
    FIRST.store(role as u64, Relaxed);
    role
}

/// The role of a thread that this process starts by a `call`, from a stack at `place` and of this `depth`.
pub(crate) fn of_birth(shared: &Shared, call: u64, (place, depth): (u64, usize)) -> usize {
    let role = of_thread(shared, mix(call, place));
    shared
        .roles
        .get(role)
        .filter(|role| role.key() == key(mix(call, place)))
        .inspect(|role| role.kin.store(key(mix(call, depth as u64)), Relaxed));
    role
}

pub(crate) fn of_thread(shared: &Shared, place: u64) -> usize {
    let first = FIRST.load(Relaxed) as usize;
    shared.roles.find(key(place)).or_else(|| shared.roles.insert_namesake(key(place), first, |_| {})).unwrap_or(first)
}

/// The process is about to fork at `place`.
pub(crate) fn before_fork(place: u64) {
    FORKS_AT.store(place, Relaxed);
}

/// The role of a forked child's thread.
pub(crate) fn of_child(shared: &Shared) -> usize {
    FORKED_AT.store(FORKS_AT.load(Relaxed), Relaxed);
    of_thread(shared, 0)
}

fn key(place: u64) -> u64 {
    mix(mix(PROGRAM.load(Relaxed), FORKED_AT.load(Relaxed)), place).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subcommand_or_a_script_names_a_task_and_a_file_or_a_number_does_not() {
        let words: [&[u8]; 7] = [b"serve", b"-dc", b"jobs/train.py", b"a.txt", b"in/data", b"42", b"HOME=x"];
        assert_eq!(words.map(names_a_task), [true, true, true, false, false, false, false]);
    }
}
