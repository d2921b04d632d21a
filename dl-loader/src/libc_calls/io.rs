//! Reading and writing. Time in the kernel goes to the calling line, and a wait is judged by who has the other end.

use super::descriptors::{create, outside};
use super::not_due::read_parts;
use super::socket_timeouts::{becomes_ready, patiently};
use causal_engine::channels::{self, Direction, Origin, Party};
use causal_engine::motion::Ending;
use causal_engine::shared::Wakes;
use causal_engine::transit::{self, Transit};
use causal_engine::wait::{Expect, release, wait};
use causal_engine::{os, points};
use libc::{c_int, c_uint, c_void, iovec, off_t, sockaddr, socklen_t};

type Pointer = *mut c_void;

#[inline(always)]
pub(super) fn transfer<T>(fd: c_int, direction: Direction, call: impl FnOnce() -> T) -> T {
    channels::using(fd, direction);
    let expect = match (direction, channels::party(fd, direction)) {
        (Direction::In, Party::Kernel | Party::Stranger | Party::Peer(_)) => Expect::Event,
        (_, party) => Expect::Send(party),
    };
    wait(expect, call, |_, since| channels::ending(fd, direction, since))
}

/// The same for a call that returns a count, or -1.
#[inline(always)]
fn transfer_patiently<T: Copy + TryInto<u64>>(fd: c_int, direction: Direction, call: impl FnMut() -> T) -> T {
    transfer(fd, direction, || patiently(fd, direction, call, |&result| result.try_into().is_err()))
}

#[inline(always)]
pub(super) fn input<T: Copy + TryInto<u64>>(fd: c_int, call: impl FnMut() -> T) -> T {
    input_after(Transit::of(fd), fd, call)
}

/// As [`input`], for a `call` that can be told the most bytes to read.
#[inline(always)]
fn limited_input(fd: c_int, mut call: impl FnMut(usize) -> isize) -> isize {
    let due = transit::bytes_due(fd);
    if due == Some(0) {
        os::set_errno(libc::EAGAIN);
        return -1;
    }
    let result = input_after(due.is_none().then(|| Transit::of(fd)).flatten(), fd, || call(due.unwrap_or(usize::MAX)));
    if due.is_some() {
        transit::bytes_taken(fd, result.max(0).cast_unsigned());
    }
    result
}

#[inline(always)]
fn input_after<T: Copy + TryInto<u64>>(transit: Option<Transit>, fd: c_int, call: impl FnMut() -> T) -> T {
    crate::python::before_reading();
    let arrival = points::Arrival::at(fd);
    let result = transfer_patiently(fd, Direction::In, call);
    let bytes = result.try_into().unwrap_or(0);
    transit.filter(|_| bytes > 0).into_iter().for_each(Transit::complete);
    points::received(fd, bytes, arrival);
    result
}

#[inline(always)]
pub(super) fn output<T: Copy + TryInto<u64>>(fd: c_int, call: impl FnMut() -> T) -> T {
    let result = transfer_patiently(fd, Direction::Out, call);
    if result.try_into().is_ok() {
        points::sent(fd);
    }
    result
}

/// Notes a destination on this host, so that whoever listens there knows that a peer is calling.
pub(super) unsafe fn note_destination(address: *const sockaddr, length: socklen_t) {
    if address.is_null() || (length as usize) < size_of::<libc::sockaddr_in>() {
        return;
    }
    // SAFETY: the caller passes an address of `length` bytes.
    unsafe {
        let v4 = address.cast::<libc::sockaddr_in>().read_unaligned();
        let host: std::net::IpAddr = match c_int::from(v4.sin_family) {
            libc::AF_INET => v4.sin_addr.s_addr.to_ne_bytes().into(),
            libc::AF_INET6 if length as usize >= size_of::<libc::sockaddr_in6>() => {
                address.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr.s6_addr.into()
            }
            _ => return,
        };
        if host.to_canonical().is_loopback() || host.is_unspecified() {
            channels::calling_port(v4.sin_port);
        }
    }
}

/// The same for a message, which may have none.
pub(super) unsafe fn note_addressee(message: *const libc::msghdr) {
    // SAFETY: the caller passes a message, or null.
    unsafe { message.as_ref().into_iter().for_each(|it| note_destination(it.msg_name.cast(), it.msg_namelen)) }
}

/// Makes the `call` that connects `fd` to an address.
#[inline(always)]
pub(super) unsafe fn connect_to(fd: c_int, to: *const sockaddr, length: socklen_t, call: impl Fn() -> c_int) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe { note_destination(to, length) };
    release(Wakes::ANY);
    let result = outside(|| match patiently(fd, Direction::Out, &call, |&result| result < 0) {
        // A second call gives the result of the first.
        -1 if os::errno() == libc::EINPROGRESS && becomes_ready(fd, Direction::Out) => call(),
        result => result,
    });
    channels::connected(fd);
    result
}

/// A connection is judged by its listener, or for a local socket by the process that made it.
#[inline(always)]
pub(super) fn take_connection(listener: c_int, call: impl Fn() -> c_int) -> c_int {
    let judge = |&fd: &c_int, since| {
        let endings = [listener, fd].map(|fd| channels::ending(fd, Direction::In, since));
        endings.into_iter().find(|ending| matches!(ending, Ending::Peer(_))).unwrap_or(Ending::Demand)
    };
    wait(Expect::Event, || patiently(listener, Direction::In, || create(Origin::Unknown, &call), |&fd| fd < 0), judge)
}

interpose! {
    fn read(fd: c_int, data: Pointer, size: usize) -> isize = |real| limited_input(fd, |most| real(fd, data, size.min(most)));
    fn readv(fd: c_int, buffers: *const iovec, count: c_int) -> isize = |real|
        limited_input(fd, |most| read_parts(buffers, count, most, |buffers, count| real(fd, buffers, count)));
    fn recv(fd: c_int, data: Pointer, size: usize, flags: c_int) -> isize = |real| {
        let call = |most: usize| real(fd, data, size.min(most), flags);
        if flags & !(libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL) == 0 { limited_input(fd, call) } else { input(fd, || call(size)) }
    };
    fn __read_chk(fd: c_int, data: Pointer, size: usize, room: usize) -> isize = |real| input(fd, || real(fd, data, size, room));
    fn __recv_chk(fd: c_int, data: Pointer, size: usize, room: usize, flags: c_int) -> isize = |real|
        input(fd, || real(fd, data, size, room, flags));
    fn recvfrom(fd: c_int, data: Pointer, size: usize, flags: c_int, from: Pointer, length: Pointer) -> isize = |real|
        input(fd, || real(fd, data, size, flags, from, length));
    fn __recvfrom_chk(fd: c_int, data: Pointer, size: usize, room: usize, flags: c_int, from: Pointer, length: Pointer) -> isize = |real|
        input(fd, || real(fd, data, size, room, flags, from, length));
    fn recvmsg(fd: c_int, message: Pointer, flags: c_int) -> isize = |real| input(fd, || real(fd, message, flags));
    fn recvmmsg(fd: c_int, messages: Pointer, count: c_uint, flags: c_int, timeout: Pointer) -> c_int = |real|
        input(fd, || real(fd, messages, count, flags, timeout));
    fn eventfd_read(fd: c_int, value: Pointer) -> c_int = |real| input(fd, || real(fd, value));
    fn accept(fd: c_int, from: Pointer, length: Pointer) -> c_int = |real| take_connection(fd, || real(fd, from, length));
    fn accept4(fd: c_int, from: Pointer, length: Pointer, flags: c_int) -> c_int = |real|
        take_connection(fd, || real(fd, from, length, flags));

    fn write | writev (fd: c_int, data: Pointer, size: usize) -> isize = |real| output(fd, || real(fd, data, size));
    fn send(fd: c_int, data: Pointer, size: usize, flags: c_int) -> isize = |real| output(fd, || real(fd, data, size, flags));
    fn sendto(fd: c_int, data: Pointer, size: usize, flags: c_int, to: *const sockaddr, length: socklen_t) -> isize = |real| {
        note_destination(to, length);
        output(fd, || real(fd, data, size, flags, to, length))
    };
    fn sendmsg(fd: c_int, message: *const libc::msghdr, flags: c_int) -> isize = |real| {
        note_addressee(message);
        output(fd, || real(fd, message, flags))
    };
    fn sendmmsg(fd: c_int, messages: Pointer, count: c_uint, flags: c_int) -> c_int = |real| output(fd, || real(fd, messages, count, flags));
    fn sendfile | sendfile64 (to: c_int, from: c_int, offset: Pointer, size: usize) -> isize = |real| output(to, || real(to, from, offset, size));
    fn eventfd_write(fd: c_int, value: u64) -> c_int = |real| output(fd, || real(fd, value));
    fn connect(fd: c_int, to: *const sockaddr, length: socklen_t) -> c_int = |real| connect_to(fd, to, length, || real(fd, to, length));

    fn pread | pread64 | preadv | preadv64 | pwrite | pwrite64 | pwritev | pwritev64
        (fd: c_int, data: Pointer, size: usize, offset: off_t) -> isize = |real| outside(|| real(fd, data, size, offset));
    fn __pread_chk | __pread64_chk (fd: c_int, data: Pointer, size: usize, offset: off_t, room: usize) -> isize = |real|
        outside(|| real(fd, data, size, offset, room));
    fn fsync | fdatasync | syncfs (fd: c_int) -> c_int = |real| outside(|| real(fd));
    fn msync(start: Pointer, size: usize, flags: c_int) -> c_int = |real| outside(|| real(start, size, flags));
    fn ftruncate | ftruncate64 (fd: c_int, size: off_t) -> c_int = |real| outside(|| real(fd, size));
    fn sync_file_range(fd: c_int, offset: off_t, size: off_t, flags: c_uint) -> c_int = |real| outside(|| real(fd, offset, size, flags));
    fn getrandom(data: Pointer, size: usize, flags: c_uint) -> isize = |real| outside(|| real(data, size, flags));
    fn unlink(path: Pointer) -> c_int = |real| outside(|| real(path));
    fn rename(from: Pointer, to: Pointer) -> c_int = |real| outside(|| real(from, to));
}
