//! Who belongs to the run: its processes, the channels between them, and threads whose waits need a second look.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const PROCESSES: usize = 8192;
const PROBES: usize = 32;

/// The IDs of the processes that joined. The coordinator removes those that have ended.
#[repr(C)]
pub struct Processes {
    ids: [AtomicU32; PROCESSES],
    /// Non-zero beside a process that waits for its breakpoints. Futexes.
    held: [AtomicU32; PROCESSES],
}

impl Processes {
    fn slots(&self, pid: u32) -> impl Iterator<Item = (&AtomicU32, &AtomicU32)> {
        (0..PROBES).map(move |probe| (pid as usize + probe) % PROCESSES).map(|slot| (&self.ids[slot], &self.held[slot]))
    }

    /// Adds a process. Returns the word on which it can wait for the coordinator.
    pub fn join(&self, pid: u32) -> Option<&AtomicU32> {
        let known = self.slots(pid).find(|(id, _)| id.load(Relaxed) == pid);
        let slot =
            known.or_else(|| self.slots(pid).find(|(id, _)| id.compare_exchange(0, pid, Relaxed, Relaxed).is_ok()));
        slot.map(|(_, held)| held)
    }

    /// Whether the process joined.
    pub fn contains(&self, pid: u32) -> bool {
        pid != 0 && self.slots(pid).any(|(id, _)| id.load(Relaxed) == pid)
    }

    /// Forgets the processes for which `alive` is false. Returns how many remain.
    pub fn retain(&self, mut alive: impl FnMut(u32) -> bool) -> usize {
        let mut remaining = 0;
        for id in &self.ids {
            match id.load(Relaxed) {
                0 => {}
                pid if alive(pid) => remaining += 1,
                _ => id.store(0, Relaxed),
            }
        }
        remaining
    }

    /// Calls `prepare` for each process that is waiting, and lets it go on.
    pub fn release_held(&self, mut prepare: impl FnMut(u32)) {
        for (id, held) in self.ids.iter().zip(&self.held).filter(|(_, held)| held.load(Relaxed) != 0) {
            prepare(id.load(Relaxed));
            held.store(0, Relaxed);
            crate::os::futex_wake(held);
        }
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
    /// Times that it was found waiting on a futex.
    pub on_futex: AtomicU32,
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
        for counter in [&suspect.accounted, &suspect.on_futex, &suspect.elsewhere] {
            counter.store(0, Relaxed);
        }
        Some(suspect)
    }
}
