//! A queue of fixed-size records with many writers and one reader. Writers never wait: they overwrite the oldest.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// `SLOTS` records of up to `WORDS` words.
#[repr(C, align(64))]
pub struct Ring<const WORDS: usize, const SLOTS: usize> {
    head: AtomicU64,
    slots: [Slot<WORDS>; SLOTS],
}

#[repr(C, align(64))]
struct Slot<const WORDS: usize> {
    /// The record's position in the stream plus one, shifted above its length; zero while it is being written.
    seal: AtomicU64,
    words: [AtomicU64; WORDS],
}

/// The reader's place.
#[derive(Debug, Default)]
pub struct Cursor {
    next: u64,
    stalled_at: Option<u64>,
    /// Records that were overwritten or never finished.
    pub lost: u64,
}

impl<const WORDS: usize, const SLOTS: usize> Ring<WORDS, SLOTS> {
    /// Adds a record, cut to `WORDS` words.
    pub fn push(&self, record: impl Iterator<Item = u64>) {
        let position = self.head.fetch_add(1, Relaxed);
        let slot = &self.slots[position as usize % SLOTS];
        slot.seal.store(0, Relaxed);
        fence(Release);
        let mut length = 0;
        for (word, value) in slot.words.iter().zip(record) {
            word.store(value, Relaxed);
            length += 1;
        }
        slot.seal.store(position.wrapping_add(1) << 8 | length, Release);
    }

    /// Hands each new record to `take`.
    pub fn drain(&self, cursor: &mut Cursor, mut take: impl FnMut(&[u64])) {
        let head = self.head.load(Relaxed);
        let oldest = head.saturating_sub(SLOTS as u64);
        cursor.lost = cursor.lost.saturating_add(oldest.saturating_sub(cursor.next));
        cursor.next = cursor.next.clamp(oldest, head);
        let mut record = [0; WORDS];
        while cursor.next < head {
            let slot = &self.slots[cursor.next as usize % SLOTS];
            let seal = slot.seal.load(Acquire);
            let length = (seal as u8 as usize).min(WORDS);
            for (value, word) in record.iter_mut().zip(&slot.words).take(length) {
                *value = word.load(Relaxed);
            }
            fence(Acquire);
            if seal >> 8 == cursor.next + 1 && seal == slot.seal.load(Relaxed) {
                take(&record[..length]);
            } else if cursor.stalled_at.replace(cursor.next) != Some(cursor.next) {
                // Its writer may be in the middle of it. One that is still not done next time was killed.
                return;
            } else {
                cursor.lost = cursor.lost.saturating_add(1);
            }
            cursor.next += 1;
        }
    }
}
