//! Keeps input from another host out of a polling thread's sight until it is [due](causal_engine::transit).

use causal_engine::countdown::Limit;
use causal_engine::transit::bytes_due;
use causal_engine::{channels, wait};
use libc::{c_int, epoll_event, iovec, nfds_t, pollfd};

/// Makes `read` for as many of the `count` buffers as hold no more than `most` bytes, or else for a part of the first.
#[inline(always)]
pub(super) unsafe fn read_parts(
    buffers: *const iovec,
    count: c_int,
    most: usize,
    read: impl Fn(*const iovec, c_int) -> isize,
) -> isize {
    if most == usize::MAX || count <= 0 {
        return read(buffers, count);
    }
    // SAFETY: the caller passes so many buffers.
    let all = unsafe { std::slice::from_raw_parts(buffers, count as usize) };
    let mut left = most;
    let whole =
        all.iter().take_while(|buffer| left.checked_sub(buffer.iov_len).map(|rest| left = rest).is_some()).count();
    match all.get(whole) {
        Some(first) if left == most => read(&iovec { iov_len: most, ..*first }, 1),
        _ => read(buffers, whole as c_int),
    }
}

/// A call that was to wait must not return empty-handed.
#[inline(always)]
fn may_hide(limit: Limit, ready: c_int) -> bool {
    matches!(limit, Limit::Length(0)) && ready > 0 && wait::is_slowed()
}

/// What a `poll` returns in place of `ready`.
#[inline(always)]
pub(super) unsafe fn hide_from_poll(fds: *mut pollfd, count: nfds_t, limit: Limit, ready: c_int) -> c_int {
    if !may_hide(limit, ready) {
        return ready;
    }
    // SAFETY: the kernel has just filled them in.
    let entries = unsafe { std::slice::from_raw_parts_mut(fds, count as usize) };
    for entry in entries.iter_mut().filter(|entry| entry.revents & libc::POLLIN != 0 && bytes_due(entry.fd) == Some(0))
    {
        entry.revents &= !(libc::POLLIN | libc::POLLRDNORM);
    }
    entries.iter().filter(|entry| entry.revents != 0).count() as c_int
}

/// The same for `epoll_wait`.
#[inline(always)]
pub(super) unsafe fn hide_from_epoll(events: *mut epoll_event, limit: Limit, ready: c_int) -> c_int {
    if !may_hide(limit, ready) {
        return ready;
    }
    let is_early = |event: &epoll_event| {
        event.events == libc::EPOLLIN.cast_unsigned() && channels::watched(event.u64).and_then(bytes_due) == Some(0)
    };
    let mut kept = 0;
    for index in 0..ready as usize {
        // SAFETY: the kernel has just written so many.
        unsafe {
            let event = events.add(index).read_unaligned();
            events.add(kept).write_unaligned(event);
            kept += usize::from(!is_early(&event));
        }
    }
    kept as c_int
}
