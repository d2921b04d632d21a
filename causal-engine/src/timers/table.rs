//! This process's timers, under a lock that is safe in a signal handler and that a forked child can take.

use super::Name;
use super::timer::Timer;
use crate::{os, run};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A further timer is set once, as for slow motion.
const MOST: usize = 4096;

pub(super) struct Table {
    count: usize,
    timers: [MaybeUninit<Timer>; MOST],
}

struct Guarded(UnsafeCell<Table>);

// SAFETY: it is reached only under `HOLDER`.
unsafe impl Sync for Guarded {}

static TABLE: Guarded = Guarded(UnsafeCell::new(Table { count: 0, timers: [MaybeUninit::uninit(); MOST] }));
/// The process in which a thread holds the lock, or 0.
static HOLDER: AtomicU32 = AtomicU32::new(0);
/// The process that the timers belong to.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Whether this process has had a timer.
#[inline(always)]
pub(super) fn is_used() -> bool {
    OWNER.load(Relaxed) != 0 && OWNER.load(Relaxed) == run::process()
}

/// Lends the table out, with every signal blocked. Nothing in a process that has joined no run, or that shares another's memory.
#[inline(always)]
pub(super) fn with<T>(work: impl FnOnce(&mut Table) -> T) -> Option<T> {
    run::is_own_process().then(|| os::without_signals(|| locked(work)))
}

/// The same for a thread that has every signal blocked already.
#[inline(always)]
pub(super) fn locked<T>(work: impl FnOnce(&mut Table) -> T) -> T {
    let process = run::process();
    while HOLDER.swap(process, Acquire) == process {
        os::yield_core();
    }
    // SAFETY: the lock is held, and no handler runs meanwhile.
    let table = unsafe { &mut *TABLE.0.get() };
    if OWNER.swap(process, Relaxed) != process {
        table.retain(Timer::inherited);
    }
    let result = work(table);
    HOLDER.store(0, Release);
    result
}

impl Table {
    fn all(&mut self) -> impl Iterator<Item = &mut Timer> {
        // SAFETY: so many have been written.
        self.timers.iter_mut().take(self.count).map(|timer| unsafe { timer.assume_init_mut() })
    }

    fn retain(&mut self, kept: impl Fn(Timer) -> Option<Timer>) {
        for index in 0..std::mem::take(&mut self.count) {
            // SAFETY: it has been written, and those that are kept only move down.
            let timer = self.timers.get(index).and_then(|timer| kept(unsafe { timer.assume_init() }));
            timer.into_iter().for_each(|timer| _ = self.push(timer));
        }
    }

    fn push(&mut self, timer: Timer) -> Option<&mut Timer> {
        let place = self.timers.get_mut(self.count)?;
        self.count += 1;
        Some(place.write(timer))
    }

    pub fn armed(&mut self) -> impl Iterator<Item = &mut Timer> {
        self.all().filter(|timer| timer.schedule.is_some())
    }

    pub fn find(&mut self, name: Name) -> Option<&mut Timer> {
        self.all().find(|timer| timer.name == name)
    }

    /// The timer of this name, which is added if there is room.
    pub fn entry(&mut self, name: Name) -> Option<&mut Timer> {
        if self.find(name).is_some() { self.find(name) } else { self.push(Timer::unknown(name)) }
    }

    pub fn put(&mut self, mut timer: Timer) {
        self.all().for_each(|other| timer.share_signal_with(other));
        self.entry(timer.name).into_iter().for_each(|place| *place = timer);
    }

    pub fn remove(&mut self, name: Name) {
        self.retain(|timer| Some(timer).filter(|timer| timer.name != name));
    }
}
