//! Keeps the engine's descriptors out of the program's way.
//!
//! A sampling clock needs its descriptor only to change its period. The descriptor is parked at a high number, so
//! that the program gets the numbers it would get alone, and all are given up if the program ever runs out.

use super::{close, fcntl, perf, soft_limit};
use libc::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

/// Higher numbers would enlarge the descriptor table, which every `fork` copies.
const HIGHEST_START: u64 = 3584;

static SURRENDERED: AtomicBool = AtomicBool::new(false);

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
        let start = (soft_limit(libc::RLIMIT_NOFILE) / 8 * 7).min(HIGHEST_START);
        if start < 32 || SURRENDERED.load(Relaxed) {
            return false;
        }
        let Ok(event) = perf::event_id(fd) else { return false };
        let Ok(copy) = fcntl(fd, libc::F_DUPFD_CLOEXEC, start as usize) else { return false };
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
        let fd = self.fd.swap(0, Relaxed);
        let ours = fd != 0 && perf::event_id(fd) == Ok(self.event.load(Relaxed));
        if ours {
            close(fd);
        }
        ours
    }
}

/// Parks nothing more from now on.
pub(crate) fn surrender() {
    SURRENDERED.store(true, Relaxed);
}
