//! Keeps the engine's descriptors out of the program's way.
//!
//! A sampling clock needs its descriptor only to change its period. The descriptor is parked at a high number, so
//! that the program gets the numbers it would get alone, and all are given up if the program comes near its limit.
//!
//! A new event has the lowest free number for some microseconds. Calls that could take it away wait for it to go.

use super::{close, fcntl, open, perf, sleep, soft_limit, syscall, without_signals};
use crate::{MICROSECOND, MILLISECOND};
use libc::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

/// Higher numbers would enlarge the descriptor table, which every `fork` copies.
const HIGHEST_START: u64 = 3584;
/// Room for descriptors that the C library makes where no wrapper sees it.
const MARGIN: u64 = 16;

static SURRENDERED: AtomicBool = AtomicBool::new(false);
/// A program that gets this number is about to need the parked ones.
static CROWDED_AT: AtomicI32 = AtomicI32::new(c_int::MAX);
/// The highest number that the program is known to have had.
static HIGHEST: AtomicI32 = AtomicI32::new(0);
/// Threads that hold a low number.
static BORROWERS: AtomicU32 = AtomicU32::new(0);

/// A place for one perf descriptor, which any thread may close.
#[derive(Debug, Default)]
pub struct Parked {
    /// Zero when empty.
    fd: AtomicI32,
    event: AtomicU64,
}

impl Parked {
    /// Parks a copy of `fd`, if there is room.
    pub fn park(&self, fd: c_int) -> bool {
        let top = soft_limit(libc::RLIMIT_NOFILE) / 8 * 7;
        if top < 2 * MARGIN || SURRENDERED.load(Relaxed) {
            return false;
        }
        CROWDED_AT.store((top - MARGIN).try_into().unwrap_or(c_int::MAX), Relaxed);
        let Ok(event) = perf::event_id(fd) else { return false };
        let Ok(copy) = fcntl(fd, libc::F_DUPFD_CLOEXEC, top.min(HIGHEST_START) as usize) else { return false };
        self.event.store(event, Relaxed);
        self.fd.store(copy as c_int, Relaxed);
        true
    }

    /// The descriptor. The program may have closed it, and even reused its number.
    pub fn get(&self) -> Option<c_int> {
        Some(self.fd.load(Relaxed)).filter(|&fd| fd != 0)
    }

    /// Closes the descriptor if it is still ours. Returns whether that freed a number.
    pub fn vacate(&self) -> bool {
        let Some(fd) = self.get().and_then(|_| Some(self.fd.swap(0, Relaxed)).filter(|&fd| fd != 0)) else {
            return false;
        };
        let ours = perf::event_id(fd) == Ok(self.event.load(Relaxed));
        if ours {
            close(fd);
        }
        ours
    }
}

/// Parks nothing more from now on.
pub(crate) fn surrender() {
    SURRENDERED.store(true, Relaxed);
    CROWDED_AT.store(c_int::MAX, Relaxed);
}

/// Notes that the program has got the descriptor `fd`.
#[inline]
pub fn note_in_use(fd: c_int) {
    if fd > HIGHEST.load(Relaxed) {
        HIGHEST.fetch_max(fd, Relaxed);
    }
}

/// Whether a program whose lowest free number was `fd` should have the parked ones back.
#[inline]
pub fn is_crowded(fd: c_int) -> bool {
    fd >= CROWDED_AT.load(Relaxed)
}

/// How many descriptors `select` should look at when asked for `count`.
///
/// Old programs pass their limit on open files with sets of 1024 bits, and rely on the kernel to stop at the end of
/// their descriptor table. A parked descriptor has made that table longer.
pub fn selectable(count: c_int) -> c_int {
    const USUAL: c_int = libc::FD_SETSIZE as c_int;
    let is_limit =
        || count as u64 >= soft_limit(libc::RLIMIT_NOFILE) && fcntl(count - 1, libc::F_GETFD, 0) == Err(libc::EBADF);
    if count > USUAL && is_limit() {
        count.min(USUAL.max(HIGHEST.load(Relaxed).max(highest_from(USUAL)) + 1))
    } else {
        count
    }
}

/// The program's highest descriptor if that is `first` or above, and otherwise less. It may have been inherited or received.
#[cold]
fn highest_from(first: c_int) -> c_int {
    const NAME_AT: usize = 19;
    let look = || {
        let folder = open(c"/proc/self/fd", libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC).ok()?;
        let (mut buffer, mut highest) = ([0u8; 512], 0);
        // SAFETY: the first call touches no memory, and the second writes within the buffer.
        unsafe {
            // A descriptor's place in the folder is its number, after the two entries for folders.
            let _ = syscall(libc::SYS_lseek, [folder as usize, first as usize + 2, libc::SEEK_SET as usize]);
            while let Ok(length @ 1..) =
                syscall(libc::SYS_getdents64, [folder as usize, buffer.as_mut_ptr() as usize, buffer.len()])
            {
                let mut rest = buffer.get(..length).unwrap_or_default();
                while let Some((&[.., low, high, _], name)) = rest.split_first_chunk::<NAME_AT>() {
                    let digits = name.iter().take_while(|digit| digit.is_ascii_digit());
                    let fd = digits.fold(0, |fd: c_int, digit| fd.wrapping_mul(10).wrapping_add((digit - b'0').into()));
                    highest = if fd == folder || perf::event_id(fd).is_ok() { highest } else { fd };
                    rest = rest.get(usize::from(u16::from_le_bytes([low, high])).max(NAME_AT)..).unwrap_or_default();
                }
            }
        }
        close(folder);
        Some(highest)
    };
    without_signals(|| borrowing(look)).unwrap_or(0)
}

/// Runs `work`, which opens descriptors, and parks or closes them. All signals must be blocked.
pub(crate) fn borrowing<T>(work: impl FnOnce() -> T) -> T {
    BORROWERS.fetch_add(1, SeqCst);
    let result = work();
    BORROWERS.fetch_sub(1, SeqCst);
    result
}

/// Whether some thread of the engine's holds a low number just now.
#[inline]
pub fn is_borrowed() -> bool {
    BORROWERS.load(SeqCst) != 0
}

/// Waits until no thread holds a low number, but not for ever: threads may start without a break.
pub fn await_return() {
    let give_up = is_borrowed().then(|| super::now() + 200 * MILLISECOND);
    while is_borrowed() && give_up.is_some_and(|time| super::now() < time) {
        sleep(20 * MICROSECOND);
    }
}

/// In a forked child, the borrowers are gone.
pub(crate) fn after_fork() {
    BORROWERS.store(0, SeqCst);
}
