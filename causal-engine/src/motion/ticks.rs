//! The kernel's coarse clock, as it would step on a machine that was as slow as the program.
//!
//! The kernel moves it by whole ticks, as far as it can without passing the time. It does so at each tick, which comes at a
//! multiple of its length. An idle core has no tick, and makes up for those that it has missed as it wakes.

use crate::Nanos;

/// Ticks of this length.
#[derive(Clone, Copy, Debug)]
pub struct Ticks(pub Nanos);

impl Ticks {
    /// Whether one fell in a wait of `length` that `ended` then.
    pub fn fell_in(self, length: Nanos, ended: Nanos) -> bool {
        length > ended % self.0
    }

    /// The reading at the time `fine`, if the latest such wait ended at `woke_at`. `earlier` is any reading of the kernel's.
    pub fn reading(self, fine: Nanos, woke_at: Nanos, earlier: Nanos) -> Nanos {
        let stepped_at = (fine - fine % self.0).max(woke_at.min(fine));
        stepped_at.saturating_sub((stepped_at + self.0 - earlier % self.0) % self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ticks come at multiples of 40, and the clock's readings are 9 past those.
    fn reading_after(sleep: Nanos, woke_at: Nanos) -> Nanos {
        let ticks = Ticks(40);
        ticks.reading(woke_at, if ticks.fell_in(sleep, woke_at) { woke_at } else { 0 }, 9)
    }

    #[test]
    fn a_sleep_through_a_tick_brings_the_clock_up_to_date_however_short_it_is() {
        assert_eq!([0, 10, 20, 60].map(|sleep| reading_after(sleep, 415)), [369, 369, 409, 409]);
        assert_eq!([reading_after(20, 405), reading_after(20, 435)], [369, 369]);
    }
}
