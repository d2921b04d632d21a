//! What is in force, and the virtual clock that follows from it.

use crate::Nanos;

/// One slowdown and one speedup, from when they are put in force until the next experiment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Experiment {
    /// Differs from that of the experiments before it.
    pub number: u32,
    /// How many times as long everything takes; 1 is native speed.
    pub slowdown: f64,
    /// The fraction of the target's time to remove. It is at most `1 − 1 / slowdown`.
    pub speedup: f64,
    /// Whether it is measured. Between measurements the program runs as it does alone.
    pub is_measured: bool,
    /// When it was put in force.
    pub began: Nanos,
    /// The virtual time then.
    pub virtual_began: Nanos,
    /// When the program last ran at native speed.
    pub slowed_since: Nanos,
}

impl Default for Experiment {
    fn default() -> Self {
        Experiment {
            number: 0,
            slowdown: 1.0,
            speedup: 0.0,
            is_measured: false,
            began: 0,
            virtual_began: 0,
            slowed_since: 0,
        }
    }
}

impl Experiment {
    /// The measured experiment that follows this one at `now`. The virtual clock runs on without a jump.
    pub fn followed_by(&self, slowdown: f64, speedup: f64, now: Nanos) -> Experiment {
        Experiment {
            number: self.number.wrapping_add(1),
            slowdown,
            speedup: speedup.min(1.0 - 1.0 / slowdown),
            is_measured: true,
            began: now,
            virtual_began: self.virtual_time(now),
            slowed_since: if self.is_slowed() { self.slowed_since } else { now },
        }
    }

    /// The native running that follows this experiment at `now`.
    pub fn ended(&self, now: Nanos) -> Experiment {
        Experiment { is_measured: false, ..self.followed_by(1.0, 0.0, now) }
    }

    /// Whether anything is padded.
    pub fn is_slowed(&self) -> bool {
        self.slowdown > 1.0
    }

    /// What the virtual clock reads at a real time.
    pub fn virtual_time(&self, real: Nanos) -> Nanos {
        self.virtual_began.wrapping_add_signed((real.wrapping_sub(self.began) as i64 as f64 / self.slowdown) as i64)
    }

    /// When the virtual clock reads `virtual_time`.
    pub fn real_time(&self, virtual_time: Nanos) -> Nanos {
        let since = virtual_time.wrapping_sub(self.virtual_began) as i64;
        self.began.saturating_add_signed((since as f64 * self.slowdown) as i64)
    }

    /// What must be added to `time`, of which `target` was the target's.
    pub fn padding(&self, time: f64, target: f64) -> f64 {
        time * (self.slowdown - 1.0) - target * self.slowdown * self.speedup
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_virtual_clock_changes_its_rate_and_never_jumps() {
        let slowed = Experiment::default().followed_by(2.0, 0.25, 1000);
        assert_eq!([1000, 3000].map(|real| slowed.virtual_time(real)), [1000, 2000]);
        assert_eq!(slowed.real_time(2000), 3000);
        assert_eq!(slowed.ended(3000).virtual_time(3500), 2500);
    }

    #[test]
    fn a_speedup_never_asks_for_less_than_no_padding() {
        assert_eq!(Experiment::default().followed_by(2.0, 0.9, 0).padding(100.0, 100.0), 0.0);
    }
}
