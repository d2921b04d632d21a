//! The timeouts that a program submits to an io_uring. They cannot be set anew, so each is given a length at which it cannot be early.

use super::super::time_limits::{argument, valid};
use super::queues::Submission;
use causal_engine::{Nanos, clock, countdown, os, timers};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};

const OP_TIMEOUT: u8 = 11;
const OP_TIMEOUT_REMOVE: u8 = 12;
const OP_LINK_TIMEOUT: u8 = 15;

const ABSOLUTE: u32 = 1;
const UPDATE: u32 = 2;
const BOOTTIME: u32 = 4;
const REALTIME: u32 = 8;
const MULTISHOT: u32 = 64;

/// The times that stand in for the program's. The kernel copies one as it takes the submission.
static TIMES: [[AtomicI64; 2]; 4096] = [const { [const { AtomicI64::new(0) }; 2] }; 4096];
static USED: AtomicUsize = AtomicUsize::new(0);
/// When some of the latest are due, in real time.
static DUE: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];

/// Whether a wait that began then may have been ended by one, and so has been slowed already.
pub fn may_have_expired_since(time: Nanos) -> bool {
    let since = time..=os::now();
    DUE.iter().take(USED.load(Relaxed)).any(|due| since.contains(&due.load(Relaxed)))
}

/// Puts a submission's time on the kernel's clock, if it has one and that has not been done.
pub fn translate(submission: &mut Submission) -> Option<()> {
    let flags = submission.flags;
    let address = match submission.operation {
        OP_TIMEOUT | OP_LINK_TIMEOUT => &mut submission.address,
        OP_TIMEOUT_REMOVE if flags & UPDATE != 0 => &mut submission.second_address,
        _ => return None,
    };
    let is_by_calendar = flags & (ABSOLUTE | REALTIME) == ABSOLUTE | REALTIME;
    // A later flag may give the field another meaning.
    (flags < 2 * MULTISHOT && !is_by_calendar && !TIMES.as_ptr_range().contains(&address.cast())).then_some(())?;
    // SAFETY: it is two numbers.
    let own = unsafe { argument(*address) }.and_then(valid)?;
    let clock = if flags & BOOTTIME != 0 { libc::CLOCK_BOOTTIME } else { libc::CLOCK_MONOTONIC };
    let (length, start) = match flags & ABSOLUTE {
        0 => (own, 0),
        _ => (countdown::due_of(clock, own).saturating_sub(clock::now()), os::programs_time(clock)),
    };
    let drag = timers::drag_for_good(if flags & MULTISHOT != 0 { u64::MAX } else { length });
    let time = os::to_timespec(start.saturating_add(drag.stretched(length)));
    let number = USED.fetch_add(1, Relaxed);
    DUE[number % DUE.len()].store(os::now().saturating_add(drag.stretched(length)), Relaxed);
    let place = &TIMES[number % TIMES.len()];
    place.iter().zip([time.tv_sec, time.tv_nsec]).for_each(|(word, value)| word.store(value, Relaxed));
    *address = place.as_ptr().cast();
    Some(())
}
