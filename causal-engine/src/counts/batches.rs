//! A thread's uncounted visits. A batch usually lasts some tens of microseconds, and a visit that finds room in it
//! writes no shared cache line and reads no clock.
//!
//! `causal.h` compiles [`Batches::add`] into programs, so [`Batches::address`] and the words around it are an ABI:
//! see [`super::labels::LITERALS`].

use crate::shared::MAX_POINTS;
use crate::{MICROSECOND, Nanos};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};

/// How long a batch should take, in microseconds.
const BATCH_TIME: u64 = 50;
/// With many hot points batches take longer, so that a thread opens one only this often, in microseconds.
const SPACING: u64 = 5;
const LONGEST_BATCH_TIME: u64 = 1000;
const MOST_VISITS: u64 = 1 << 20;

/// Zeroes are valid. Only [`Self::add`] may interrupt another method, as it does in the program's signal handlers.
#[repr(C)]
pub(crate) struct Batches {
    /// A word for each point, the first point's last. Each visit takes 1 off it, and it has room while above `floor`.
    words: [AtomicU64; MAX_POINTS],
    floor: AtomicU64,
    /// How many batches have been opened, for all points.
    opened: Cell<u64>,
    openings: [Cell<Opening>; MAX_POINTS],
}

#[derive(Clone, Copy)]
struct Opening {
    /// The point's word when its visits were last collected, or 0 if that is not known.
    word: u64,
    time: Nanos,
    /// The count of opened batches, with this one.
    number: u64,
}

impl Batches {
    /// The address of `floor`.
    pub fn address(&self) -> usize {
        self.floor.as_ptr() as usize
    }

    #[inline(always)]
    fn word(&self, point: usize) -> &AtomicU64 {
        &self.words[!point % MAX_POINTS]
    }

    /// Adds a visit, if the point's batch has room.
    #[inline(always)]
    pub fn add(&self, point: usize) -> bool {
        let word = self.word(point);
        let has_room = word.load(Relaxed) > self.floor.load(Relaxed);
        if has_room {
            take_one(word);
        }
        has_room
    }

    /// Ends every batch, so that the next visit to each point is stamped.
    pub fn expire(&self) {
        self.floor.store(self.floor.load(Relaxed) + MOST_VISITS, Relaxed);
    }

    /// Changes at each [`Self::expire`].
    pub fn era(&self) -> u64 {
        self.floor.load(Relaxed)
    }

    /// Returns the uncounted visits to a point, and opens its next batch.
    pub fn renew(&self, point: usize, now: Nanos) -> u64 {
        let (word, opening) = (self.word(point), &self.openings[point % MAX_POINTS]);
        let last = opening.get();
        let done = last.word.saturating_sub(word.load(Relaxed)).min(MOST_VISITS);
        let number = self.opened.get() + 1;
        self.opened.set(number);
        let batch_time = number.wrapping_sub(last.number).saturating_mul(SPACING).clamp(BATCH_TIME, LONGEST_BATCH_TIME);
        // As many as would fill the batch time at the latest rate, but growing no faster than fourfold.
        let elapsed = (now.saturating_sub(last.time) / MICROSECOND).max(1);
        let size = ((done + 1) * batch_time / elapsed).min(4 * done + 1).min(MOST_VISITS);
        let full = self.era() + size;
        // A handler that jumps out of here must not leave the two words from different eras. It loses the batch.
        opening.set(Opening { word: 0, time: now, number });
        compiler_fence(SeqCst);
        let left = word.swap(full, Relaxed);
        compiler_fence(SeqCst);
        opening.set(Opening { word: full, time: now, number });
        last.word.saturating_sub(left)
    }

    /// Ends every batch, and hands over the uncounted visits to each of the first `points` points.
    pub fn drain(&self, points: usize, mut count: impl FnMut(usize, u64)) {
        self.expire();
        for (point, opening) in self.openings.iter().enumerate().take(points) {
            let (last, word) = (opening.get(), self.word(point).load(Relaxed));
            if word != last.word {
                opening.set(Opening { word, ..last });
                count(point, last.word.saturating_sub(word));
            }
        }
    }
}

/// One instruction, so that no signal handler comes between the read and the write. It needs no bus lock.
#[inline(always)]
fn take_one(word: &AtomicU64) {
    // SAFETY: the word is aligned, and only this thread uses it.
    unsafe { std::arch::asm!("sub qword ptr [{}], 1", in(reg) word.as_ptr(), options(nostack)) };
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    fn new() -> Box<Batches> {
        let batches = Box::new(Batches {
            words: [const { AtomicU64::new(0) }; MAX_POINTS],
            floor: AtomicU64::new(0),
            opened: Cell::new(0),
            openings: [const { Cell::new(Opening { word: 0, time: 0, number: 0 }) }; MAX_POINTS],
        });
        batches.expire();
        batches
    }

    /// The times of the visits that found no room, when one comes every `gap`.
    fn stamps(gap: Nanos, visits: u64) -> Vec<Nanos> {
        let batches = new();
        let times = (1..=visits).map(|visit| crate::SECOND + visit * gap);
        times.filter(|_| !batches.add(7)).inspect(|&now| _ = batches.renew(7, now)).collect()
    }

    #[test]
    fn a_hot_point_is_stamped_about_once_a_batch_time_and_a_cool_one_at_every_visit() {
        let hot = stamps(2, 1_000_000);
        assert!((40..60).contains(&hot.len()), "{}", hot.len());
        assert!(hot.windows(2).all(|pair| pair[1] - pair[0] < 2 * BATCH_TIME * MICROSECOND));
        assert_eq!(stamps(100 * MICROSECOND, 100).len(), 100);
    }

    #[test]
    fn ten_times_the_hot_points_are_stamped_no_more_often_in_all() {
        let stamps_among = |points: u64| {
            let batches = new();
            let visits = (0..2_000_000).map(|visit| ((visit % points) as usize, crate::SECOND + visit * 10));
            visits
                .filter(|&(point, _)| !batches.add(point))
                .inspect(|&(point, now)| _ = batches.renew(point, now))
                .count()
        };
        let (few, many) = (stamps_among(10), stamps_among(100));
        assert!(many < few * 5 / 4, "{few} and {many}");
    }

    #[test]
    fn a_cool_point_beside_a_hot_one_is_stamped_at_every_visit() {
        let batches = new();
        for visit in 0..1_000_000 {
            let now = crate::SECOND + visit * 10;
            if !batches.add(0) {
                batches.renew(0, now);
            }
            if visit % 20_000 == 0 {
                assert!(!batches.add(1));
                batches.renew(1, now);
            }
        }
    }

    #[test]
    fn no_batch_outlasts_its_era() {
        let batches = new();
        // With the clock stopped, batches grow to their limit.
        for _ in 0..12 {
            batches.renew(0, 0);
            while batches.add(0) {}
        }
        assert_eq!(batches.renew(0, 0), MOST_VISITS);
        batches.expire();
        assert!(!batches.add(0));
    }

    #[test]
    fn every_visit_is_counted_once_even_if_a_handler_interrupts_it() {
        const POINTS: [usize; 3] = [0, 1, MAX_POINTS - 1];
        let (batches, mut random) = (new(), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1));
        let (mut made, mut counted) = ([0; MAX_POINTS], [0; MAX_POINTS]);
        // A visit that has found room, and has yet to take it.
        let mut interrupted = None;
        for now in 0..100_000 {
            let point = POINTS[random.random_range(0..POINTS.len())];
            match random.random_range(0..100) {
                0 => batches.expire(),
                1 => batches.drain(MAX_POINTS, |point, visits| counted[point] += visits),
                2..10 => match interrupted.take() {
                    Some(point) => {
                        take_one(batches.word(point));
                        made[point] += 1;
                    }
                    None => interrupted = (batches.word(point).load(Relaxed) > batches.era()).then_some(point),
                },
                _ => {
                    made[point] += 1;
                    if !batches.add(point) {
                        counted[point] += batches.renew(point, now * 1000) + 1;
                    }
                }
            }
        }
        batches.drain(MAX_POINTS, |point, visits| counted[point] += visits);
        assert_eq!(counted, made);
    }
}
