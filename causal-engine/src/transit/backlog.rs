//! The bytes that have really come on one connection, and when each is due in slow motion.

use crate::Nanos;

const ARRIVALS: usize = 8;

/// Bytes that came together, oldest first. A slot with none is free.
pub(super) struct Backlog([(usize, Nanos); ARRIVALS]);

impl Backlog {
    pub const fn new() -> Backlog {
        Backlog([(0, 0); ARRIVALS])
    }

    /// Takes in that `held` bytes wait in the kernel. `due` is asked about new ones, and told whether they are the first.
    pub fn update(&mut self, held: usize, due: impl FnOnce(bool) -> Option<Nanos>) -> Option<()> {
        let known: usize = self.0.iter().map(|(bytes, _)| bytes).sum();
        // Reads that it was not told of.
        self.take(known.saturating_sub(held));
        if held > known {
            match self.0.iter_mut().find(|(bytes, _)| *bytes == 0) {
                Some(free) => *free = (held - known, due(known == 0)?),
                None => self.0[ARRIVALS - 1].0 += held - known,
            }
        }
        Some(())
    }

    /// How many may be read at `now`.
    pub fn due_at(&self, now: Nanos) -> usize {
        self.0.iter().take_while(|&&(_, due)| due <= now).map(|(bytes, _)| bytes).sum()
    }

    /// So many have been read.
    pub fn take(&mut self, mut count: usize) {
        while count >= self.0[0].0 && self.0[0].0 > 0 {
            count -= self.0[0].0;
            self.0 = std::array::from_fn(|index| self.0.get(index + 1).copied().unwrap_or_default());
        }
        self.0[0].0 = self.0[0].0.saturating_sub(count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_due_by_its_own_arrival_and_not_by_the_next_ones() {
        let mut backlog = Backlog::new();
        backlog.update(10, |is_first| is_first.then_some(100));
        backlog.update(25, |is_first| (!is_first).then_some(160));
        assert_eq!([99, 100, 159, 160].map(|now| backlog.due_at(now)), [0, 10, 10, 25]);
        backlog.take(4);
        assert_eq!(backlog.due_at(100), 6);
        backlog.update(15, |_| None);
        assert_eq!([159, 160].map(|now| backlog.due_at(now)), [0, 15]);
    }

    #[test]
    fn no_byte_is_lost_when_more_arrive_than_there_are_slots() {
        let mut backlog = Backlog::new();
        (1..=20).for_each(|count| _ = backlog.update(count, |_| Some(count as Nanos)));
        assert_eq!(backlog.due_at(20), 20);
    }
}
