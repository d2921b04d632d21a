//! What the kernel knows of the program's sockets.

use super::syscalls::{Outcome, fcntl, fetch, syscall};
use crate::{MICROSECOND, Nanos};
use libc::c_int;
use std::net::IpAddr;

/// The `T` that `getsockopt` gives for a socket-level option.
pub(crate) fn socket_option<const N: usize>(fd: c_int, option: c_int) -> Outcome<[u32; N]> {
    let mut length = size_of::<[u32; N]>() as u32;
    let level = libc::SOL_SOCKET as usize;
    // SAFETY: the call writes at most `length` bytes.
    unsafe {
        fetch(libc::SYS_getsockopt, |value| [fd as usize, level, option as usize, value, &raw mut length as usize])
    }
}

/// The family and port of a socket's own address, or of its peer's.
pub(crate) fn socket_port(fd: c_int, peer: bool) -> Outcome<(c_int, u16)> {
    let number = if peer { libc::SYS_getpeername } else { libc::SYS_getsockname };
    let mut length = 4u32;
    // SAFETY: the call writes at most `length` bytes. Both internet families begin with the family and the port.
    let [family, port]: [u16; 2] = unsafe { fetch(number, |name| [fd as usize, name, &raw mut length as usize]) }?;
    Ok((family.into(), port))
}

/// The host at the other end of a connection.
pub(crate) fn peer_host(fd: c_int) -> Option<IpAddr> {
    let mut length = size_of::<libc::sockaddr_in6>() as u32;
    // SAFETY: the call writes at most `length` bytes.
    let name: libc::sockaddr_in6 =
        unsafe { fetch(libc::SYS_getpeername, |name| [fd as usize, name, &raw mut length as usize]) }.ok()?;
    match c_int::from(name.sin6_family) {
        // The shorter address lies where the longer one has its flow label.
        libc::AF_INET => Some(name.sin6_flowinfo.to_ne_bytes().into()),
        libc::AF_INET6 => Some(name.sin6_addr.s6_addr.into()),
        _ => None,
    }
}

/// The shortest round trip that a TCP connection has measured.
pub(crate) fn least_round_trip(fd: c_int) -> Option<Nanos> {
    /// The place of `tcpi_min_rtt` in `struct tcp_info`, in words. Linux has filled it in since 4.6.
    const MIN_RTT: usize = 37;
    let (level, option) = (libc::IPPROTO_TCP as usize, libc::TCP_INFO as usize);
    let mut length = size_of::<[u32; MIN_RTT + 1]>() as u32;
    // SAFETY: the call writes at most `length` bytes.
    let info: [u32; MIN_RTT + 1] = unsafe {
        fetch(libc::SYS_getsockopt, |value| [fd as usize, level, option, value, &raw mut length as usize]).ok()?
    };
    Some(info[MIN_RTT]).filter(|&time| time != u32::MAX).map(|time| Nanos::from(time) * MICROSECOND)
}

/// The `SO_RCVTIMEO` or `SO_SNDTIMEO` of a socket that blocks, if it has one.
pub fn timeout(fd: c_int, option: c_int) -> Option<Nanos> {
    let [seconds, high, microseconds, _] = socket_option(fd, option).ok()?.map(Nanos::from);
    let time = (high << 32 | seconds).saturating_mul(crate::SECOND).saturating_add(microseconds * MICROSECOND);
    (time > 0 && !never_blocks(fd)).then_some(time)
}

/// Whether a read that finds no data fails at once.
pub(crate) fn never_blocks(fd: c_int) -> bool {
    fcntl(fd, libc::F_GETFL, 0).is_ok_and(|flags| flags & libc::O_NONBLOCK as usize != 0)
}

/// How many bytes a read would find.
pub(crate) fn unread(fd: c_int) -> usize {
    // SAFETY: the call writes one integer.
    let bytes: Outcome<c_int> =
        unsafe { fetch(libc::SYS_ioctl, |count| [fd as usize, libc::FIONREAD as usize, count]) };
    bytes.map_or(0, |bytes| bytes.max(0) as usize)
}

/// When the next byte of a TCP connection with [`unread`] ones arrived, by the calendar's clock. The kernel notes that while any
/// socket of the host wants time stamps. This one wants them only for the look, so that the program is given none.
pub(crate) fn arrival(fd: c_int) -> Option<Nanos> {
    #[repr(C)]
    struct Stamp(libc::cmsghdr, libc::timespec);

    (socket_option(fd, libc::SO_TIMESTAMPNS) == Ok([0]) && socket_option(fd, libc::SO_TIMESTAMP) == Ok([0]))
        .then_some(())?;
    let want_stamps = |wanted: c_int| {
        let (level, option) = (libc::SOL_SOCKET as usize, libc::SO_TIMESTAMPNS as usize);
        // SAFETY: the call reads one integer.
        unsafe { syscall(libc::SYS_setsockopt, [fd as usize, level, option, &raw const wanted as usize, 4]) }
    };
    want_stamps(1).ok()?;
    // SAFETY: zeroes are valid in both.
    let (mut stamp, mut message): (Stamp, libc::msghdr) = unsafe { std::mem::zeroed() };
    // With `MSG_TRUNC`, TCP copies nothing.
    let mut byte = 0u8;
    let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    (message.msg_control, message.msg_controllen) = ((&raw mut stamp).cast(), size_of::<Stamp>());
    let flags = (libc::MSG_PEEK | libc::MSG_DONTWAIT | libc::MSG_TRUNC) as usize;
    // SAFETY: the message describes buffers that outlive the call.
    let peeked = unsafe { syscall(libc::SYS_recvmsg, [fd as usize, &raw mut message as usize, flags]) };
    let _ = want_stamps(0);
    (peeked == Ok(1) && stamp.0.cmsg_type == libc::SCM_TIMESTAMPNS).then(|| super::nanos(&stamp.1))
}

/// When the datagram that was last read arrived, by the calendar's clock.
pub(crate) fn latest_arrival(fd: c_int) -> Option<Nanos> {
    const SIOCGSTAMPNS: usize = 0x8907;
    // SAFETY: the call writes one `timespec`.
    let time = unsafe { fetch(libc::SYS_ioctl, |time| [fd as usize, SIOCGSTAMPNS, time]) };
    time.ok().as_ref().map(super::nanos)
}
