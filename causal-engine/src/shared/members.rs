//! Who belongs to the run: its processes, the channels between them, and threads whose waits need a second look.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

const PROCESSES: usize = 8192;
const PROBES: usize = 32;

/// What outlasts a process's memory, for its next program and for its parent.
#[repr(C)]
pub struct Member {
    id: AtomicU32,
    /// Twice the latest change of tempo that its timers are ready for, plus one; 0 if they have no keeper.
    timers: AtomicU32,
    /// Non-zero if its last program has left an interval timer running.
    pub bequeaths_timer: AtomicU32,
    /// The CPU time of its thread that called `exec`, at that call.
    pub cpu_at_exec: AtomicU64,
    /// The padding in its CPU time, and in that of the children that it has waited for.
    pub padding: [AtomicU64; 2],
}

impl Member {
    /// Says which change of tempo its timers are ready for, or that they need not be waited for.
    pub fn report_timers(&self, change: Option<u32>) {
        self.timers.store(change.map_or(0, |change| change << 1 | 1), SeqCst);
    }
}

/// The processes that joined. The coordinator removes those that have ended.
#[repr(C)]
pub struct Processes([Member; PROCESSES]);

impl Processes {
    fn slots(&self, pid: u32) -> impl Iterator<Item = &Member> {
        (0..PROBES).map(move |probe| &self.0[(pid as usize + probe) % PROCESSES])
    }

    /// Adds a process, unless there is no room.
    pub fn join(&self, pid: u32) -> Option<&Member> {
        let claim = |member: &&Member| member.id.compare_exchange(0, pid, Relaxed, Relaxed).is_ok();
        let clear = |member: &&Member| {
            member.padding.iter().chain([&member.cpu_at_exec]).for_each(|time| time.store(0, Relaxed));
            [&member.timers, &member.bequeaths_timer].iter().for_each(|word| word.store(0, Relaxed));
        };
        self.get(pid).or_else(|| self.slots(pid).find(claim).inspect(clear))
    }

    /// Takes a process out again.
    pub fn leave(&self, pid: u32) {
        self.get(pid).inspect(|member| member.id.store(0, Relaxed));
    }

    /// The process, if it joined.
    pub fn get(&self, pid: u32) -> Option<&Member> {
        self.slots(pid).find(|member| pid != 0 && member.id.load(Relaxed) == pid)
    }

    /// Whether the process joined.
    pub fn contains(&self, pid: u32) -> bool {
        self.get(pid).is_some()
    }

    /// The IDs of all.
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|member| member.id.load(Relaxed)).filter(|&pid| pid != 0)
    }

    /// Those whose timers are not yet ready for this change of tempo, with their IDs.
    pub fn unready_for(&self, change: u32) -> impl Iterator<Item = (u32, &Member)> {
        let is_unready = move |member: &&Member| ![0, change << 1 | 1].contains(&member.timers.load(SeqCst));
        self.0.iter().filter(is_unready).map(|member| (member.id.load(Relaxed), member))
    }

    /// Forgets the processes for which `alive` is false. Returns how many remain.
    pub fn retain(&self, mut alive: impl FnMut(u32) -> bool) -> usize {
        let mut remaining = 0;
        for Member { id, .. } in &self.0 {
            match id.load(Relaxed) {
                0 => {}
                pid if alive(pid) => remaining += 1,
                _ => id.store(0, Relaxed),
            }
        }
        remaining
    }
}

/// A bit for each thread ID that the engine has met, as the program's or as a device's. IDs have at most 22 bits.
#[repr(C)]
pub struct Threads([AtomicU64; 1 << 16]);

impl Threads {
    /// Adds a thread.
    pub fn add(&self, tid: u32) {
        self.0[tid as usize / 64 % (1 << 16)].fetch_or(1 << (tid % 64), Relaxed);
    }

    /// Takes a thread out again.
    pub fn remove(&self, tid: u32) {
        self.0[tid as usize / 64 % (1 << 16)].fetch_and(!(1 << (tid % 64)), Relaxed);
    }

    /// Whether the thread was added.
    pub fn contains(&self, tid: u32) -> bool {
        self.0[tid as usize / 64 % (1 << 16)].load(Relaxed) & 1 << (tid % 64) != 0
    }
}

/// A lossy set of keys. A key that was pushed out returns the next time that its channel is used.
#[repr(C)]
pub struct Channels([AtomicU32; 65536]);

impl Channels {
    /// Adds a key.
    pub fn mark(&self, key: u32) {
        if !self.contains(key) {
            self.0[key as u16 as usize].store(key, Relaxed);
        }
    }

    /// Whether the key was added.
    pub fn contains(&self, key: u32) -> bool {
        self.0[key as u16 as usize].load(Relaxed) == key
    }
}

/// A thread that blocks outside the wrappers. The coordinator looks at what it is blocked in, and votes.
#[repr(C, align(64))]
pub struct Suspect {
    /// Its thread ID, or 0.
    pub tid: AtomicU32,
    /// Non-zero while it is in a wait that the engine knows about.
    pub accounted: AtomicU32,
    /// Times that it was found asleep by a timer, or waiting for a disk.
    pub outside: AtomicU32,
    /// Times that it was found blocked in anything else.
    pub elsewhere: AtomicU32,
}

/// The threads under observation.
#[repr(C)]
pub struct Suspects(pub [Suspect; 256]);

impl Suspects {
    /// Asks the coordinator to watch a thread.
    pub fn add(&self, tid: u32) -> Option<&Suspect> {
        let suspect = self.0.iter().find(|slot| slot.tid.compare_exchange(0, tid, Relaxed, Relaxed).is_ok())?;
        for counter in [&suspect.accounted, &suspect.outside, &suspect.elsewhere] {
            counter.store(0, Relaxed);
        }
        Some(suspect)
    }
}
