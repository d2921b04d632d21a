//! The run's samples by kind, and how a stretch's time is shared out where a part of it is in the kernel.

use causal_engine::motion::{Brake, Evidence, Experiment, Grain, Kind, Sample, Shares, Site, Verdict};
use causal_engine::{MICROSECOND, Nanos};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::collections::HashMap;

/// All samples and the fine ones: their time, and the target's.
#[derive(Default)]
pub struct Samples(HashMap<Kind, [(f64, f64); 2]>);

impl Samples {
    pub fn learn(&mut self, verdict: Verdict) {
        if let Some((kind, evidence)) = verdict.kind.zip(verdict.evidence) {
            for (sum, Evidence { all, target, .. }) in
                self.0.entry(kind).or_default().iter_mut().zip([evidence, verdict.fine])
            {
                *sum = (sum.0 + all, sum.1 + target);
            }
        }
    }

    fn share(&self, kind: Kind, which: usize) -> Option<f64> {
        self.0.get(&kind).map(|sums| sums[which]).filter(|(all, _)| *all > 0.0).map(|(all, target)| target / all)
    }
}

impl Shares for Samples {
    fn of(&self, kind: Kind) -> Option<f64> {
        self.share(kind, 0)
    }

    fn of_fine(&self, kind: Kind) -> Option<f64> {
        self.share(kind, 1)
    }

    fn of_unsampled(&self) -> f64 {
        0.0
    }
}

/// The share that the brake gives the target, in stretches of so many microseconds whose last two fifths are in the kernel.
fn share_given(length: u64, is_in_kernel: bool) -> f64 {
    const STEP: Nanos = 10 * MICROSECOND;
    const PERIOD: Nanos = 250 * MICROSECOND;
    const TICK: Nanos = 4000 * MICROSECOND;
    /// What the clock costs each time that it interrupts the kernel.
    const INTERRUPTION: Nanos = 10 * MICROSECOND;
    let (mut brake, mut samples, mut random) =
        (Brake::default(), Samples::default(), Xoshiro256PlusPlus::seed_from_u64(1));
    let (steps, mut due) = (length * MICROSECOND / STEP, [PERIOD, TICK]);
    let mut clock = 0;
    for _experiment in 0..1000 {
        brake.follow(Experiment::default().followed_by(2.4, 0.5, 0), Some(Site(1)));
        for _ in 0..(20_000 / length).max(1) {
            for step in 0..steps {
                let in_kernel = step >= steps * 3 / 5;
                brake.ran(STEP);
                clock += STEP;
                for (due, (weight, grain)) in due.iter_mut().zip([(PERIOD, Grain::Fine), (TICK, Grain::Kernel)]) {
                    if clock < *due {
                        continue;
                    }
                    *due += random.random_range(weight * 3 / 4..weight * 5 / 4);
                    let arrears = if in_kernel { TICK / PERIOD * INTERRUPTION } else { 0 };
                    if in_kernel == (grain == Grain::Kernel) {
                        let on_target = in_kernel == is_in_kernel;
                        let sample = Sample { weight, cost: arrears, arrears, on_target, spinning: false, grain };
                        brake.sampled(sample, PERIOD, &samples).into_iter().for_each(|verdict| samples.learn(verdict));
                    } else if in_kernel {
                        brake.ran(INTERRUPTION);
                    }
                }
            }
            let verdict = brake.interact(Site(1), PERIOD, &samples);
            samples.learn(verdict);
        }
    }
    let totals = brake.take_totals(0).unwrap();
    totals.target / totals.work
}

#[test]
fn time_in_the_kernel_keeps_its_share_of_a_stretch_though_only_ticks_see_it() {
    for length in [350, 1000, 2500, 7000, 15_000, 100_000] {
        let shares = [false, true].map(|is_in_kernel| share_given(length, is_in_kernel));
        assert!((shares[0] - 0.6).abs() < 0.025 && (shares[1] - 0.4).abs() < 0.025, "{length} µs: {shares:?}");
    }
}

#[test]
fn a_stretch_has_its_share_whatever_its_length_though_a_tick_makes_it_longer() {
    const TICK: Sample = Sample {
        weight: 4000 * MICROSECOND,
        cost: 0,
        arrears: 0,
        on_target: true,
        spinning: false,
        grain: Grain::Coarse,
    };
    for length in (100..1200).map(|length| length * MICROSECOND) {
        let (mut brake, mut samples) = (Brake::default(), Samples::default());
        brake.follow(Experiment::default().followed_by(2.4, 0.5, 0), Some(Site(1)));
        brake.ran(length + 20 * MICROSECOND);
        brake.sampled(TICK, 250 * MICROSECOND, &samples);
        let verdict = brake.interact(Site(1), 250 * MICROSECOND, &samples);
        samples.learn(verdict);
        brake.take_totals(0);
        brake.ran(length);
        brake.interact(Site(1), 250 * MICROSECOND, &samples);
        assert_eq!(brake.take_totals(0).unwrap().target, length as f64);
    }
}
