//! Keeps padding off the CPU clocks that the program reads, so that work which is measured by one is slowed too.

use crate::thread::Thread;
use crate::thread::blocks;
use crate::{Nanos, os, run};
use libc::clockid_t;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The padding in this process's CPU time from before an `exec`, less that which a `fork` left in the blocks.
static INHERITED: AtomicU64 = AtomicU64::new(0);
/// The padding of the children that have been waited for.
static OF_CHILDREN: AtomicU64 = AtomicU64::new(0);
/// The latest readings, by a digest of what was read: padding is known only to within a wrapper's cost.
static LATEST: [(AtomicU64, AtomicU64); 256] = [const { (AtomicU64::new(0), AtomicU64::new(0)) }; 256];

/// Whose CPU time is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whose {
    /// The thread of this process with this ID.
    Thread(u32),
    /// All threads of this process.
    Process,
    /// The children that have been waited for.
    Children,
}

impl Whose {
    /// The calling thread.
    pub fn caller() -> Whose {
        Whose::Thread(Thread::current().map_or(0, |thread| thread.block.tid.load(Relaxed)))
    }

    /// Whose time a clock counts, if it is a CPU clock of this process.
    #[inline(always)]
    pub fn of_clock(clock: clockid_t) -> Option<Whose> {
        // The kernel numbers such a clock by the complement of an ID, above a bit for "thread" and two for its sort.
        let (id, is_thread, is_descriptor) = (!(clock >> 3) as u32, clock & 4 != 0, clock & 7 == 3);
        match clock {
            libc::CLOCK_THREAD_CPUTIME_ID => Some(Whose::caller()),
            libc::CLOCK_PROCESS_CPUTIME_ID => Some(Whose::Process),
            0.. => None,
            _ if is_thread => Some(if id == 0 { Whose::caller() } else { Whose::Thread(id) }),
            _ => (!is_descriptor && (id == 0 || id == os::process_id())).then_some(Whose::Process),
        }
    }

    /// The padding in that time so far.
    pub fn padding(self) -> Nanos {
        let own =
            Thread::current().map(|thread| thread.block).filter(|block| self == Whose::Thread(block.tid.load(Relaxed)));
        own.map_or_else(|| self.padding_seen_by_any(), |block| block.own_padding())
    }

    /// The same without thread-local storage.
    pub(crate) fn padding_seen_by_any(self) -> Nanos {
        match self {
            Whose::Thread(0) => 0,
            Whose::Thread(tid) => {
                blocks::all().find(|block| block.tid.load(Relaxed) == tid).map_or(0, |block| block.own_padding())
            }
            Whose::Process => blocks::all()
                .fold(INHERITED.load(Relaxed), |sum, block| sum.wrapping_add(block.padding[0].load(Relaxed))),
            Whose::Children => OF_CHILDREN.load(Relaxed),
        }
    }

    /// Makes a reading, and gives it with the padding that it holds. No sample's padding comes between the two.
    #[inline(always)]
    pub fn read<T>(self, mut read: impl FnMut() -> T) -> (T, Nanos) {
        loop {
            let before = Whose::caller().padding();
            let (padding, reading) = (self.padding(), read());
            if before == Whose::caller().padding() {
                return (reading, padding);
            }
        }
    }

    /// `time`, or the latest time that was shown for this `reading` if that is later: no clock may run backwards.
    pub fn steadied(self, reading: u64, time: Nanos) -> Nanos {
        crate::run::shared().inspect(|shared| shared.counters.count_reading());
        let whose = match self {
            Whose::Thread(tid) => u64::from(tid) + 2,
            Whose::Process => 0,
            Whose::Children => 1,
        };
        let key = crate::mix(whose << 32, reading);
        let (owner, latest) = &LATEST[key as usize % 256];
        if owner.swap(key, Relaxed) != key {
            latest.store(time, Relaxed);
        }
        latest.fetch_max(time, Relaxed).max(time)
    }
}

/// Notes that the child `pid` has been waited for. Returns the padding in the time that the kernel gives for it.
pub fn reaped(pid: u32) -> Nanos {
    let member = run::shared().and_then(|shared| shared.processes.get(pid));
    let padding = member
        .iter()
        .flat_map(|member| &member.padding)
        .fold(0, |sum: Nanos, time| sum.wrapping_add(time.swap(0, Relaxed)));
    OF_CHILDREN.fetch_add(padding, Relaxed);
    padding
}

/// Leaves this process's padding where its next program, or its parent, finds it.
pub(crate) fn bequeath() {
    if let Some(member) = run::shared().and_then(|shared| shared.processes.get(os::process_id())) {
        member.cpu_at_exec.store(os::timer::cpu_time(), Relaxed);
        member.padding[0].store(Whose::Process.padding(), Relaxed);
        member.padding[1].store(Whose::Children.padding(), Relaxed);
    }
}

/// Takes over from the process's last program, or starts a forked child at zero. Returns the calling thread's CPU time
/// when that program ended.
pub(crate) fn inherit() -> Nanos {
    let member = run::shared().and_then(|shared| shared.processes.get(os::process_id()));
    let [own, children] = member.map_or([0; 2], |member| member.padding.each_ref().map(|time| time.load(Relaxed)));
    INHERITED.store(own.wrapping_sub(Whose::Process.padding()).wrapping_add(INHERITED.load(Relaxed)), Relaxed);
    OF_CHILDREN.store(children, Relaxed);
    LATEST.iter().filter(|(owner, _)| owner.load(Relaxed) != 0).for_each(|(owner, _)| owner.store(0, Relaxed));
    member.map_or(0, |member| member.cpu_at_exec.load(Relaxed))
}
