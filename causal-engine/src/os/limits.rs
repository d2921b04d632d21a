//! Keeps the engine's memory out of a process's limits on address space and on data.
//!
//! The kernel's soft limit is the program's plus what the engine has mapped. Its hard limit is the program's plus
//! [`HEADROOM`], because without privilege it could not be raised later.
//!
//! What was added must pass to children exactly as the limits do: through `vfork`, `system` and `exec`, where no memory
//! does. So it is written in another limit, the soft one on file locks, which Linux has not enforced since 2.4.25.

use super::{Outcome, PAGE, fetch, process_id, without_signals, yield_core};
use libc::{RLIM_INFINITY, RLIMIT_AS, RLIMIT_DATA, RLIMIT_LOCKS};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// The limits that count the engine's memory.
const COUNTED: [u32; 2] = [RLIMIT_AS, RLIMIT_DATA];
/// Enough for the shared memory and some five hundred threads.
const HEADROOM: u64 = 256 << 20;
/// No address space is this large, so such a limit is none.
const BOUNDLESS: u64 = 1 << 57;

/// The engine's bytes under each of [`COUNTED`].
static USED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
static IS_FROZEN: AtomicBool = AtomicBool::new(false);

/// `struct rlimit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Limit {
    /// What is enforced.
    pub soft: u64,
    /// How far that may be raised.
    pub hard: u64,
}

const UNLIMITED: Limit = Limit { soft: RLIM_INFINITY, hard: RLIM_INFINITY };

/// What has been added to one limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Allowance {
    pages: u64,
    has_headroom: bool,
}

impl Allowance {
    const PAGE_BITS: u32 = 20;
    const BITS: u32 = 31;

    /// As much of `used` as fits between the two parts of `limit`.
    fn within(limit: Limit, used: u64, has_headroom: bool) -> Allowance {
        let hard = Allowance { pages: 0, has_headroom: has_headroom && limit.hard < BOUNDLESS };
        let room = if limit.soft < BOUNDLESS { hard.added_to(limit).hard - limit.soft } else { 0 };
        Allowance { pages: (used.min(room) / PAGE as u64).min((1 << Self::PAGE_BITS) - 1), ..hard }
    }

    fn amounts(self) -> (u64, u64) {
        (self.pages * PAGE as u64, if self.has_headroom { HEADROOM } else { 0 })
    }

    fn added_to(self, limit: Limit) -> Limit {
        Limit { soft: limit.soft + self.amounts().0, hard: limit.hard + self.amounts().1 }
    }

    fn taken_from(self, limit: Limit) -> Limit {
        Limit { soft: limit.soft.saturating_sub(self.amounts().0), hard: limit.hard.saturating_sub(self.amounts().1) }
    }

    /// The last bits are a digest of the kernel's limit, so that an entry lapses if that is set where no wrapper sees it.
    fn entry(self, kernels: Limit) -> u64 {
        let seal = crate::mix(crate::mix(0, kernels.soft), kernels.hard) << (Self::PAGE_BITS + 1);
        let entry = (seal | u64::from(self.has_headroom) << Self::PAGE_BITS | self.pages) % (1 << Self::BITS);
        if self == Allowance::default() { 0 } else { entry }
    }

    fn of_entry(entry: u64, kernels: Limit) -> Allowance {
        let found =
            Allowance { pages: entry % (1 << Self::PAGE_BITS), has_headroom: entry >> Self::PAGE_BITS & 1 != 0 };
        if found.entry(kernels) == entry { found } else { Allowance::default() }
    }
}

/// A process's entry for each of [`COUNTED`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Ledger([u64; 2]);

impl Ledger {
    /// Nothing if the program has a use of its own for that limit.
    fn of(process: u32) -> Option<Ledger> {
        let word = call(process, RLIMIT_LOCKS, None).ok().filter(|limit| limit.hard == RLIM_INFINITY)?.soft;
        let entries = [0, Allowance::BITS].map(|shift| (word >> shift) % (1 << Allowance::BITS));
        (word == RLIM_INFINITY)
            .then(Ledger::default)
            .or((word >> (2 * Allowance::BITS) == 2).then_some(Ledger(entries)))
    }

    fn store(self, process: u32) {
        let word = 2 << (2 * Allowance::BITS) | self.0[1] << Allowance::BITS | self.0[0];
        let soft = if self == Ledger::default() { RLIM_INFINITY } else { word };
        let _ = call(process, RLIMIT_LOCKS, Some(Limit { soft, ..UNLIMITED }));
    }
}

pub(crate) fn call(process: u32, resource: u32, new: Option<Limit>) -> Outcome<Limit> {
    let new = new.as_ref().map_or(0, |limit| std::ptr::from_ref(limit) as usize);
    // SAFETY: the call reads one limit and writes one.
    unsafe { fetch(libc::SYS_prlimit64, |old| [process as usize, resource as usize, new, old]) }
}

/// Keeps other threads from seeing a limit without its entry.
fn exclusively<T>(work: impl FnOnce() -> T) -> T {
    /// The process that holds it, so that a child need not wait for a thread that it lacks.
    static HOLDER: AtomicU32 = AtomicU32::new(0);
    without_signals(|| {
        let process = process_id();
        while process != 0 && HOLDER.swap(process, Acquire) == process {
            yield_core();
        }
        let result = work();
        HOLDER.store(0, Release);
        result
    })
}

/// Gives one of [`COUNTED`] the value that `change` makes of the program's, if any, with `used` bytes on top. Returns the
/// program's limit as it was, and whether all those bytes fitted.
fn revise(
    process: u32,
    index: usize,
    used: u64,
    change: impl FnOnce(Limit) -> Option<Limit>,
) -> Outcome<(Limit, bool)> {
    let (resource, ledger) = (COUNTED[index % 2], Ledger::of(process));
    let kernels = call(process, resource, None)?;
    let old = Allowance::of_entry(ledger.unwrap_or_default().0[index % 2], kernels).taken_from(kernels);
    let Some(new) = change(old) else { return Ok((old, true)) };
    if new.soft > new.hard {
        return Err(libc::EINVAL);
    }
    let attempt = |has_headroom| {
        let allowance = Allowance::within(new, if ledger.is_some() { used } else { 0 }, has_headroom);
        call(process, resource, Some(allowance.added_to(new))).map(|_| allowance)
    };
    // A program may not raise its hard limit into the headroom.
    let allowance = attempt(ledger.is_some() && used > 0)
        .or_else(|errno| if new.hard <= old.hard { attempt(false) } else { Err(errno) })?;
    if let Some(mut ledger) = ledger {
        ledger.0[index % 2] = allowance.entry(allowance.added_to(new));
        ledger.store(process);
    }
    Ok((old, new.soft >= BOUNDLESS || allowance.amounts().0 >= used))
}

/// Makes room for `bytes` more of the engine's, of which `private` are writable and not shared. Negative numbers give
/// room back. Returns whether none of the engine's memory counts against the program.
pub fn claim(bytes: i64, private: i64) -> bool {
    let covers = |index: usize, more: i64| {
        let pages = more.unsigned_abs().next_multiple_of(PAGE as u64).cast_signed() * more.signum();
        USED[index].fetch_add(pages.cast_unsigned(), Relaxed);
        let refit = || revise(0, index, USED[index].load(Relaxed), Some).is_ok_and(|(_, fits)| fits);
        call(0, COUNTED[index], None).is_ok_and(|limit| limit.soft == RLIM_INFINITY)
            || (!IS_FROZEN.load(Relaxed) && exclusively(refit))
    };
    covers(0, bytes) & covers(1, private)
}

/// Gives a process, or for 0 this one, the program's own limits, because it will do without the engine.
pub fn withdraw(process: u32) {
    if is_disguising(process) && !IS_FROZEN.load(Relaxed) {
        exclusively(|| (0..COUNTED.len()).for_each(|index| _ = revise(process, index, 0, Some)));
    }
}

fn is_disguising(process: u32) -> bool {
    Ledger::of(process).is_some_and(|ledger| ledger != Ledger::default())
}

pub(crate) fn is_frozen() -> bool {
    IS_FROZEN.load(Relaxed)
}

/// From now on the engine changes no limit, because a seccomp filter may punish that.
pub(crate) fn freeze() {
    IS_FROZEN.store(true, Relaxed);
}

/// `prlimit` as the program sees it, for the limits on address space, data and locks. `has_engine` is said of that process. Nothing if the
/// program's own call will do.
pub fn exchange(process: u32, has_engine: bool, resource: u32, new: Option<Limit>) -> Option<Outcome<Limit>> {
    if IS_FROZEN.load(Relaxed) && (new.is_some() || process != 0) {
        return None;
    }
    let Some(index) = COUNTED.iter().position(|&counted| counted == resource) else {
        if new.is_some_and(|new| new != UNLIMITED) {
            withdraw(process);
        }
        return is_disguising(process).then_some(Ok(UNLIMITED));
    };
    // Another process's engine is taken to be as large as this one's, until it next claims room.
    let used = if has_engine { USED[index % 2].load(Relaxed) } else { 0 };
    let result = exclusively(|| revise(process, index, used, |_| new)).map(|(old, _)| old);
    (result != Err(libc::ENOSYS)).then_some(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_limit_comes_back_exactly_unless_it_was_set_unseen() {
        let values = [0, 1, 50_000_000, 64 << 20, BOUNDLESS - 1, BOUNDLESS, RLIM_INFINITY - 1, RLIM_INFINITY];
        let limits = values.into_iter().flat_map(|soft| values.map(|hard| Limit { soft, hard }));
        for limit in limits.filter(|limit| limit.soft <= limit.hard) {
            for (used, has_headroom) in [(27 << 20, true), (27 << 20, false), (9 << 30, true)] {
                let allowance = Allowance::within(limit, used, has_headroom);
                let kernels = allowance.added_to(limit);
                assert!(kernels.soft <= kernels.hard);
                assert_eq!(Allowance::of_entry(allowance.entry(kernels), kernels).taken_from(kernels), limit);
                let unseen = Limit { soft: 12345, hard: 12345 };
                assert_eq!(Allowance::of_entry(allowance.entry(kernels), unseen), Allowance::default());
            }
        }
    }
}
