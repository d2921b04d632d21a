//! A queue of records with many writers and one reader. Writers never wait: they overwrite the oldest.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// `SLOTS` slots of `WORDS` words, which must be fewer than 64. A longer record takes several slots in a row.
#[repr(C, align(64))]
pub struct Ring<const WORDS: usize, const SLOTS: usize> {
    head: AtomicU64,
    slots: [Slot<WORDS>; SLOTS],
}

#[repr(C, align(64))]
struct Slot<const WORDS: usize> {
    /// The slot's position in the stream plus one, shifted above two flags and its length; zero while it is being written.
    seal: AtomicU64,
    words: [AtomicU64; WORDS],
}

const FIRST: u64 = 0x80;
const LAST: u64 = 0x40;

/// The reader's place.
#[derive(Debug, Default)]
pub struct Cursor {
    next: u64,
    stalled_at: Option<u64>,
    /// The record so far, unless its start was lost.
    record: Option<Vec<u64>>,
    /// Slots that were overwritten or never finished.
    pub lost: u64,
}

impl<const WORDS: usize, const SLOTS: usize> Ring<WORDS, SLOTS> {
    /// Adds a record of `length` words.
    pub fn push(&self, length: usize, mut record: impl Iterator<Item = u64>) {
        let slots = length.div_ceil(WORDS).max(1) as u64;
        let first = self.head.fetch_add(slots, Relaxed);
        for part in 0..slots {
            let position = first.wrapping_add(part);
            let slot = &self.slots[position as usize % SLOTS];
            slot.seal.store(0, Relaxed);
            fence(Release);
            let length = slot.words.iter().zip(&mut record).map(|(word, value)| word.store(value, Relaxed)).count();
            let flags = if part == 0 { FIRST } else { 0 } | if part + 1 == slots { LAST } else { 0 };
            slot.seal.store(position.wrapping_add(1) << 8 | flags | length as u64, Release);
        }
    }

    /// How many slots have been taken so far.
    #[inline(always)]
    pub fn written(&self) -> u64 {
        self.head.load(Relaxed)
    }

    /// The place of a reader that wants none of the records so far.
    pub fn end(&self) -> Cursor {
        Cursor { next: self.head.load(Relaxed), ..Cursor::default() }
    }

    /// Hands each new record to `take`.
    pub fn drain(&self, cursor: &mut Cursor, mut take: impl FnMut(&[u64])) {
        let head = self.head.load(Relaxed);
        let oldest = head.saturating_sub(SLOTS as u64);
        if oldest > cursor.next {
            (cursor.lost, cursor.record) = (cursor.lost.saturating_add(oldest - cursor.next), None);
        }
        cursor.next = cursor.next.clamp(oldest, head);
        while cursor.next < head {
            let slot = &self.slots[cursor.next as usize % SLOTS];
            let seal = slot.seal.load(Acquire);
            let words = slot.words.each_ref().map(|word| word.load(Relaxed));
            fence(Acquire);
            if seal >> 8 == cursor.next + 1 && seal == slot.seal.load(Relaxed) {
                if seal & FIRST != 0 {
                    cursor.record = Some(Vec::new());
                }
                cursor.record.iter_mut().for_each(|record| record.extend(words.iter().take((seal % LAST) as usize)));
                cursor.record.take_if(|_| seal & LAST != 0).inspect(|record| take(record));
            } else if cursor.stalled_at.replace(cursor.next) != Some(cursor.next) {
                // Its writer may be in the middle of it. One that is still not done next time was killed.
                return;
            } else {
                (cursor.lost, cursor.record) = (cursor.lost.saturating_add(1), None);
            }
            cursor.next += 1;
        }
    }
}
