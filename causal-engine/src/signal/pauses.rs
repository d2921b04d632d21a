//! Keeps the pauses that a thread makes in wrappers out of the weights of its samples.
//!
//! The sampling clock runs during such a pause. Dropping the samples that fall in one would not do: a pause follows
//! another thread's sample, so two threads get in step, and one of them loses far more than its share.

use crate::Nanos;
use std::cell::Cell;

#[derive(Default)]
pub(crate) struct Pauses {
    is_pausing: Cell<bool>,
    since_sample: Cell<Nanos>,
    /// The program's time in periods that ended in a pause.
    carried: Cell<Nanos>,
}

impl Pauses {
    /// The thread has paused for `time` more, and goes on until [`Self::end`].
    pub fn extend(&self, time: Nanos) {
        self.is_pausing.set(true);
        self.since_sample.set(self.since_sample.get().saturating_add(time));
    }

    pub fn end(&self) {
        self.is_pausing.set(false);
    }

    /// The program's part of a period, with that of earlier ones which no sample has stood for. Never zero.
    pub fn correct(&self, period: Nanos) -> Nanos {
        let weight = period.saturating_sub(self.since_sample.take()).saturating_add(self.carried.take()).max(1);
        if self.is_pausing.get() {
            self.carried.set(weight);
        }
        weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_sample_stands_for_a_period_that_ended_in_a_pause() {
        let pauses = Pauses::default();
        pauses.extend(300);
        pauses.correct(1000);
        pauses.extend(200);
        pauses.end();
        assert_eq!([pauses.correct(1000), pauses.correct(1000)], [700 + 800, 1000]);
    }
}
