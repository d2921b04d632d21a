//! The bytes that have really come on one connection, and when each is due in slow motion.

use crate::{MICROSECOND, Nanos};

const ARRIVALS: usize = 8;
/// Bytes that were not there this shortly before have only just come.
const A_MOMENT: Nanos = 100 * MICROSECOND;

pub(super) struct Backlog {
    /// Bytes that came together, oldest first, and when they are due. A slot with none is free.
    arrivals: [(usize, Nanos); ARRIVALS],
    /// When those were last found to be all.
    complete_at: Nanos,
}

impl Backlog {
    pub const fn new() -> Backlog {
        Backlog { arrivals: [(0, 0); ARRIVALS], complete_at: 0 }
    }

    /// Takes in that `held` bytes wait in the kernel at `now`. `due` is asked about new ones, and told whether they are the first.
    ///
    /// The kernel tells only when the first came. So others that came while nobody looked are left until they are first.
    pub fn update(&mut self, held: usize, now: Nanos, due: impl FnOnce(bool) -> Option<Nanos>) -> Option<()> {
        let known: usize = self.arrivals.iter().map(|(bytes, _)| bytes).sum();
        // Reads that it was not told of.
        self.take(known.saturating_sub(held));
        if held > known && known > 0 && now.saturating_sub(self.complete_at) > A_MOMENT {
            return Some(());
        }
        if held > known {
            match self.arrivals.iter_mut().find(|(bytes, _)| *bytes == 0) {
                Some(free) => *free = (held - known, due(known == 0)?),
                None => self.arrivals[ARRIVALS - 1].0 += held - known,
            }
        }
        self.complete_at = now;
        Some(())
    }

    /// How many may be read at `now`.
    pub fn due_at(&self, now: Nanos) -> usize {
        self.arrivals.iter().take_while(|&&(_, due)| due <= now).map(|(bytes, _)| bytes).sum()
    }

    /// So many have been read.
    pub fn take(&mut self, mut count: usize) {
        while count >= self.arrivals[0].0 && self.arrivals[0].0 > 0 {
            count -= self.arrivals[0].0;
            self.arrivals = std::array::from_fn(|index| self.arrivals.get(index + 1).copied().unwrap_or_default());
        }
        self.arrivals[0].0 = self.arrivals[0].0.saturating_sub(count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_due_by_its_own_arrival_and_not_by_the_next_ones() {
        let mut backlog = Backlog::new();
        backlog.update(10, 0, |is_first| is_first.then_some(100));
        backlog.update(25, 0, |is_first| (!is_first).then_some(160));
        assert_eq!([99, 100, 159, 160].map(|now| backlog.due_at(now)), [0, 10, 10, 25]);
        backlog.take(4);
        assert_eq!(backlog.due_at(100), 6);
        backlog.update(15, 0, |_| None);
        assert_eq!([159, 160].map(|now| backlog.due_at(now)), [0, 15]);
    }

    #[test]
    fn bytes_that_came_unobserved_are_not_taken_for_new() {
        let mut backlog = Backlog::new();
        backlog.update(10, 0, |_| Some(100));
        backlog.update(25, 2 * A_MOMENT, |_| None).unwrap();
        backlog.take(backlog.due_at(Nanos::MAX));
        backlog.update(15, 2 * A_MOMENT, |is_first| is_first.then_some(160));
        assert_eq!(backlog.due_at(160), 15);
    }

    #[test]
    fn no_byte_is_lost_when_more_arrive_than_there_are_slots() {
        let mut backlog = Backlog::new();
        (1..=20).for_each(|count| _ = backlog.update(count, 0, |_| Some(count as Nanos)));
        assert_eq!(backlog.due_at(20), 20);
    }
}
