//! Named entries that any thread can add without a lock or an allocation, and that are never removed.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

const ARENA_BYTES: usize = 8 << 20;
/// Longer names are cut, though their keys still tell them apart.
const NAME_BYTES: usize = 8192;

/// Storage for names.
#[repr(C)]
pub struct TextArena {
    used: AtomicU64,
    bytes: [AtomicU8; ARENA_BYTES],
}

impl TextArena {
    /// Stores the parts with a NUL between each two. Returns offset and length in one word.
    fn store(&self, parts: &[&[u8]]) -> Option<u64> {
        let length = parts.iter().map(|part| part.len() + 1).sum::<usize>().saturating_sub(1).min(NAME_BYTES);
        let offset = self.used.fetch_add(length as u64, Relaxed) as usize;
        let room = self.bytes.get(offset..offset.checked_add(length)?)?;
        for (cell, &byte) in room.iter().zip(parts.iter().flat_map(|part| part.iter().chain(&[0]))) {
            cell.store(byte, Relaxed);
        }
        Some((offset as u64) << 32 | length as u64)
    }

    /// The name of an entry.
    pub fn name_of<T>(&self, entry: &Entry<T>) -> Vec<u8> {
        let place = entry.name.load(Relaxed);
        let bytes = self.bytes.iter().skip((place >> 32) as usize).take((place as u32 as usize).min(NAME_BYTES));
        bytes.map(|byte| byte.load(Relaxed)).collect()
    }
}

/// Up to `N` entries, found through `SLOTS` hash slots.
#[repr(C)]
pub struct Table<T, const N: usize, const SLOTS: usize> {
    used: AtomicU32,
    /// Entry indices, plus one.
    slots: [AtomicU32; SLOTS],
    entries: [Entry<T>; N],
}

/// A value with its key and name.
#[repr(C)]
pub struct Entry<T> {
    /// Zero until the entry is complete, and again if it lost a race to an equal one.
    key: AtomicU64,
    name: AtomicU64,
    value: T,
}

impl<T> Entry<T> {
    /// What it was added under.
    pub fn key(&self) -> u64 {
        self.key.load(Relaxed)
    }
}

impl<T> std::ops::Deref for Entry<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T, const N: usize, const SLOTS: usize> Table<T, N, SLOTS> {
    fn probes(&self, key: u64) -> impl Iterator<Item = &AtomicU32> {
        (0..SLOTS).map(move |probe| &self.slots[(key as usize).wrapping_add(probe) % SLOTS])
    }

    fn has_key(&self, slot: u32, key: u64) -> Option<usize> {
        let index = (slot as usize).checked_sub(1)?;
        (self.entries.get(index)?.key.load(Acquire) == key).then_some(index)
    }

    /// The index of the entry with this key.
    pub fn find(&self, key: u64) -> Option<usize> {
        self.probes(key)
            .map(|slot| slot.load(Acquire))
            .take_while(|&slot| slot != 0)
            .find_map(|slot| self.has_key(slot, key))
    }

    /// Adds an entry, unless another thread has just added the same key.
    pub fn insert(&self, key: u64, text: &TextArena, name: &[&[u8]], prepare: impl FnOnce(&T)) -> Option<usize> {
        self.add(key, || text.store(name), prepare)
    }

    /// The same, with the name of the entry at `other`.
    pub fn insert_namesake(&self, key: u64, other: usize, prepare: impl FnOnce(&T)) -> Option<usize> {
        self.add(key, || Some(self.get(other)?.name.load(Relaxed)), prepare)
    }

    fn add(&self, key: u64, name: impl FnOnce() -> Option<u64>, prepare: impl FnOnce(&T)) -> Option<usize> {
        let index = self.used.fetch_update(Relaxed, Relaxed, |used| (used < N as u32).then(|| used + 1)).ok()? as usize;
        let entry = self.entries.get(index)?;
        entry.name.store(name()?, Relaxed);
        prepare(&entry.value);
        entry.key.store(key, Release);
        let found =
            self.probes(key).find_map(|slot| match slot.compare_exchange(0, index as u32 + 1, Release, Acquire) {
                Ok(_) => Some(index),
                Err(other) => self.has_key(other, key),
            });
        if found != Some(index) {
            entry.key.store(0, Relaxed);
        }
        found
    }

    /// The entry at `index`.
    pub fn get(&self, index: usize) -> Option<&Entry<T>> {
        self.entries.get(index).filter(|entry| entry.key.load(Acquire) != 0)
    }

    /// How many indices are taken.
    pub fn used(&self) -> usize {
        (self.used.load(Relaxed) as usize).min(N)
    }

    /// The entries with their indices.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Entry<T>)> {
        (0..self.used()).filter_map(|index| Some((index, self.get(index)?)))
    }
}
