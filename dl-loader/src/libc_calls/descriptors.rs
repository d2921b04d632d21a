//! Calls that make and close descriptors. They keep track of what each one is, and when the program runs out, they
//! give it the engine's.

use super::uring::queues;
use causal_engine::channels::Party;
use causal_engine::channels::{self, Origin};
use causal_engine::motion::Ending;
use causal_engine::os::{self, descriptors};
use causal_engine::shared::Wakes;
use causal_engine::wait::release;
use causal_engine::wait::{Expect, wait};
use causal_engine::{life, run};
use libc::{c_int, c_uint, c_void};

type Pointer = *mut c_void;

/// Returns whether the engine had any descriptor to give.
#[cold]
fn make_room() -> bool {
    let was_borrowed = descriptors::is_borrowed();
    await_borrowed();
    life::surrender_descriptors() || was_borrowed
}

/// Call before closing or replacing descriptors that the program may not own.
#[inline(always)]
fn await_borrowed() {
    if descriptors::is_borrowed() && run::is_own_process() {
        descriptors::await_return();
    }
}

/// Notes that the lowest free number was `fd`.
#[inline(always)]
fn allotted(fd: c_int, origin: Origin) {
    channels::reset(fd, origin);
    descriptors::note_in_use(fd);
    if descriptors::is_crowded(fd) {
        make_room();
    }
}

#[inline(always)]
fn with_room<T>(call: impl Fn() -> T, has_failed: impl Fn(&T) -> bool) -> T {
    let errno = os::errno();
    let result = call();
    if has_failed(&result) && os::errno() == libc::EMFILE && make_room() {
        os::set_errno(errno);
        return call();
    }
    result
}

#[inline(always)]
pub(super) fn outside<T>(call: impl FnOnce() -> T) -> T {
    wait(Expect::Send(Party::Nobody), call, |_, _| Ending::Outside)
}

#[inline(always)]
pub(super) fn create(origin: Origin, call: impl Fn() -> c_int) -> c_int {
    let fd = with_room(call, |&fd| fd < 0);
    allotted(fd, origin);
    fd
}

fn duplicate(from: c_int, call: impl Fn() -> c_int) -> c_int {
    let fd = with_room(call, |&fd| fd < 0);
    channels::copy(from, fd);
    descriptors::note_in_use(fd);
    fd
}

pub(super) unsafe fn create_pair(fds: *mut [c_int; 2], call: impl Fn() -> c_int) -> c_int {
    let result = with_room(call, |&result| result < 0);
    if result == 0 {
        // SAFETY: the kernel has just written both.
        unsafe { fds.read() }.into_iter().for_each(|fd| allotted(fd, Origin::Pair));
    }
    result
}

unsafe fn create_stream(origin: Origin, call: impl Fn() -> *mut libc::FILE) -> *mut libc::FILE {
    let stream = with_room(call, |stream| stream.is_null());
    if !stream.is_null() {
        // SAFETY: the stream is open, and has a descriptor.
        allotted(unsafe { libc::fileno(stream) }, origin);
    }
    stream
}

/// Call before `fd` is closed.
#[inline(always)]
pub(super) fn closing(fd: c_int) {
    channels::reset(fd, Origin::Unknown);
    queues::closing(fd);
    // The end of a pipe wakes its reader.
    causal_engine::wait::interact();
    if descriptors::is_borrowed() && os::perf::event_id(fd).is_ok() {
        await_borrowed();
    }
}

interpose! {
    fn open | open64 | __open_2 | __open64_2 (path: Pointer, flags: c_int, mode: c_uint) -> c_int = |real|
        outside(|| create(Origin::Unknown, || real(path, flags, mode)));
    fn openat | openat64 | __openat_2 | __openat64_2 (folder: c_int, path: Pointer, flags: c_int, mode: c_uint) -> c_int = |real|
        outside(|| create(Origin::Unknown, || real(folder, path, flags, mode)));
    fn creat | creat64 | memfd_create (path: Pointer, mode: c_uint) -> c_int = |real| create(Origin::Unknown, || real(path, mode));
    fn fopen | fopen64 (path: Pointer, mode: Pointer) -> *mut libc::FILE = |real|
        outside(|| create_stream(Origin::Unknown, || real(path, mode)));
    fn tmpfile | tmpfile64 () -> *mut libc::FILE = |real| create_stream(Origin::Unknown, || real());
    fn popen(command: Pointer, mode: Pointer) -> *mut libc::FILE = |real| {
        crate::succession::before_shell();
        release(Wakes::ANY);
        create_stream(Origin::Pair, || real(command, mode))
    };
    fn shm_open(name: Pointer, flags: c_int, mode: c_uint) -> c_int = |real| create(Origin::Unknown, || real(name, flags, mode));
    fn opendir(path: Pointer) -> Pointer = |real| with_room(|| real(path), |folder| folder.is_null());

    fn epoll_create | epoll_create1 | inotify_init1 (argument: c_int) -> c_int = |real| create(Origin::Unknown, || real(argument));
    fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int = |real| create(Origin::Unknown, || real(family, kind, protocol));
    fn dup(from: c_int) -> c_int = |real| duplicate(from, || create(Origin::Unknown, || real(from)));
    fn dup2(from: c_int, to: c_int) -> c_int = |real| {
        await_borrowed();
        duplicate(from, || real(from, to))
    };
    fn dup3(from: c_int, to: c_int, flags: c_int) -> c_int = |real| {
        await_borrowed();
        duplicate(from, || real(from, to, flags))
    };
    fn fcntl | fcntl64 (fd: c_int, command: c_int, argument: usize) -> c_int = |real| match command {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => duplicate(fd, || real(fd, command, argument)),
        _ => real(fd, command, argument),
    };
    fn eventfd(value: c_uint, flags: c_int) -> c_int = |real| create(Origin::Event, || real(value, flags));
    fn signalfd(fd: c_int, mask: Pointer, flags: c_int) -> c_int = |real| create(Origin::Signals, || real(fd, mask, flags));
    fn pipe(fds: *mut [c_int; 2]) -> c_int = |real| create_pair(fds, || real(fds));
    fn pipe2(fds: *mut [c_int; 2], flags: c_int) -> c_int = |real| create_pair(fds, || real(fds, flags));
    fn socketpair(family: c_int, kind: c_int, protocol: c_int, fds: *mut [c_int; 2]) -> c_int = |real|
        create_pair(fds, || real(family, kind, protocol, fds));

    fn close(fd: c_int) -> c_int = |real| {
        closing(fd);
        real(fd)
    };
    fn closefrom(first: c_int) -> () = |real| {
        await_borrowed();
        real(first)
    };
    fn close_range(first: c_uint, last: c_uint, flags: c_int) -> c_int = |real| {
        await_borrowed();
        real(first, last, flags)
    };
}
