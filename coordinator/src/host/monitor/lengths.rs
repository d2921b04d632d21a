//! Adds up the length of a run, of which the lease's lapses are no part. Arithmetic only.

use causal_engine::Nanos;
use causal_engine::motion::Experiment;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lengths {
    counted_until: Nanos,
    leased_until: Nanos,
    /// The virtual time for which the run has been sampled.
    pub sampled: Nanos,
    /// The part of that in which something was sped up.
    pub sped_up: Nanos,
    /// The part of it at native speed.
    pub native: Nanos,
    /// The real time for which the program ran free, because the lease had run out.
    pub unwatched: Nanos,
}

impl Lengths {
    pub fn starting_at(now: Nanos) -> Lengths {
        Lengths { counted_until: now, ..Lengths::default() }
    }

    /// With the time up to `now` added, in all of which `experiment` was published.
    pub fn until(self, now: Nanos, experiment: &Experiment) -> Lengths {
        let watched = now.min(self.leased_until).saturating_sub(self.counted_until);
        let sampled = (watched as f64 / experiment.slowdown) as Nanos;
        Lengths {
            counted_until: now.max(self.counted_until),
            leased_until: self.leased_until,
            sampled: self.sampled + sampled,
            sped_up: self.sped_up + if experiment.speedup > 0.0 { sampled } else { 0 },
            native: self.native + if experiment.is_slowed() { 0 } else { sampled },
            unwatched: self.unwatched + now.saturating_sub(self.counted_until) - watched,
        }
    }

    /// With the lease renewed to `time`. What came before must have been added.
    pub fn leased_until(self, time: Nanos) -> Lengths {
        Lengths { leased_until: time, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lapse_is_neither_sampled_nor_sped_up_even_if_the_experiment_changes_before_it_is_noticed() {
        let sped_up = Experiment::default().followed_by(2.0, 0.25, 0);
        let check = sped_up.followed_by(1.0, 0.0, 3500);
        let lapsed = Lengths::starting_at(0).leased_until(1000).until(3500, &sped_up).until(3600, &check);
        let Lengths { sampled, sped_up, unwatched, .. } = lapsed.leased_until(4600).until(3900, &check);
        assert_eq!((sampled, sped_up, unwatched), (500 + 300, 500, 2600));
    }
}
