//! Gives launched work its tally: one for each name, region and stack of Python lines.

use super::DeviceCall;
use crate::device::QueueKey;
use crate::os::recovery::lock;
use crate::sampling::python;
use crate::shared::{Frame, KernelTally, MAX_TALLIES, Shared, Sort};
use crate::{digest, mix, os, run};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// Streams and lines come and go. Past so many, they are met anew.
const REMEMBERED: usize = 16_384;
/// A framework's own frames lie between a launch and the user's line.
const PYTHON_DEPTH: usize = 64;
/// A thread that works for Python's looks up whom for at one timed launch in so many.
const BORROWS_EVERY: u64 = 16;

struct Known {
    /// The index of the name of each queue's first work of a sort.
    firsts: FxHashMap<(QueueKey, Sort), usize>,
    /// By name and region, and by the place in Python.
    tallies: FxHashMap<(u64, u64), Kernel>,
}

static KNOWN: Mutex<Known> =
    Mutex::new(Known { firsts: FxHashMap::with_hasher(FxBuildHasher), tallies: FxHashMap::with_hasher(FxBuildHasher) });

/// A kernel or copy that the coordinator can choose as a target.
#[derive(Clone, Copy)]
pub struct Kernel {
    index: usize,
    pub(super) tally: &'static KernelTally,
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Kernel {}

impl std::hash::Hash for Kernel {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

/// The index of a name's first entry, which holds no time.
fn name_index(shared: &Shared, name: &[u8]) -> Option<usize> {
    shared.intern(&shared.kernels, KernelTally::name_key(name), &[name], |_| {})
}

/// What the tallies of one name in one region have in common.
struct Stem {
    name: usize,
    sort: Sort,
    /// The name of the first such work on its stream, unless that is the default one.
    first: Option<usize>,
}

impl Stem {
    /// The keys of its name and of its region. Both are the same in every run and on every host.
    fn keys(&self, shared: &Shared) -> [u64; 2] {
        let key = |index| shared.kernels.get(index).map_or(0, |entry| entry.key());
        [key(self.name), mix(digest(0, &[self.sort as u8]), self.first.map_or(0, key)).max(1)]
    }

    fn key(&self, shared: &Shared) -> u64 {
        self.keys(shared).into_iter().fold(0, mix)
    }

    /// Its tally for the launches from `site`. When the table is nearly full, new sites share one.
    fn tally(&self, shared: &'static Shared, site: &[Frame], is_told_by_site: bool) -> Option<Kernel> {
        let plain = self.key(shared).max(1);
        let own = site.iter().filter(|_| is_told_by_site).fold(plain, |key, frame| mix(key, frame.0)).max(1);
        let is_crowded = is_told_by_site && shared.kernels.used() > MAX_TALLIES / 4 * 3;
        let (key, site) = if is_crowded { (plain, &[][..]) } else { (own, site) };
        let prepare = |tally: &KernelTally| {
            tally.keys.iter().zip(self.keys(shared)).for_each(|(slot, key)| slot.store(key, Relaxed));
            tally.launch_site.iter().zip(site).for_each(|(slot, frame)| slot.store(frame.0, Relaxed));
            tally.name.store(self.name as u32, Relaxed);
            tally.first.store(self.first.map_or(0, |first| first as u32 + 1), Relaxed);
            tally.sort.store(self.sort as u32, Relaxed);
        };
        let table = &shared.kernels;
        let index = table.find(own).or_else(|| table.find(key));
        let index = index.or_else(|| table.insert_namesake(key, self.name, prepare));
        shared.counters.dropped_names.fetch_add(index.is_none().into(), Relaxed);
        Some(Kernel { index: index?, tally: table.get(index?)? })
    }
}

impl Kernel {
    /// Work with this name, on no stream and from no line. Nothing if the process is not profiled or the table is full.
    pub fn named(name: impl AsRef<[u8]>, sort: Sort) -> Option<Kernel> {
        let shared = run::shared()?;
        Stem { name: name_index(shared, name.as_ref())?, sort, first: None }.tally(shared, &[], false)
    }

    /// Work with this name, mangled or not, which the calling line is about to launch or just has.
    pub fn launched(call: &DeviceCall, name: &[u8], sort: Sort, queue: Option<QueueKey>) -> Option<Kernel> {
        let shared = call.thread.shared;
        call.note_launching();
        let name = name_index(shared, name)?;
        let position = python::interpreter().map(|python| python.position_within(PYTHON_DEPTH));
        let mut known = lock(&KNOWN);
        if known.firsts.len().max(known.tallies.len()) >= REMEMBERED {
            known.firsts.clear();
            known.tallies.clear();
        }
        let first = queue.filter(|queue| queue.handle != 0).map(|it| *known.firsts.entry((it, sort)).or_insert(name));
        let stem = Stem { name, sort, first };
        let key = (stem.key(shared), position.unwrap_or(0));
        let is_due = position == Some(0) && mix(0, os::now()).is_multiple_of(BORROWS_EVERY);
        if let Some(&kernel) = known.tallies.get(&key).filter(|_| !is_due) {
            return Some(kernel);
        }
        drop(known);
        let frames: Vec<_> = call.books(|books| {
            books.tally.unwind_for_work();
            books.tally.stack.frames().collect()
        });
        let lines: Vec<_> = frames.iter().copied().filter(|frame| frame.python_line().is_some()).collect();
        let kernel = stem.tally(shared, if lines.is_empty() { &frames } else { &lines }, !lines.is_empty())?;
        // The thread that this one works for is found only once it has ended a wait, so a first miss is not kept.
        if position != Some(0) || !lines.is_empty() || kernel.tally.runs.load(Relaxed) >= BORROWS_EVERY {
            lock(&KNOWN).tallies.insert(key, kernel);
        }
        Some(kernel)
    }

    /// What it was named.
    pub fn name(&self) -> String {
        let name = run::shared().and_then(|shared| Some(shared.text.name_of(shared.kernels.get(self.index)?)));
        String::from_utf8_lossy(&name.unwrap_or_default()).into()
    }
}
