//! A percentile of some requests' latencies, and how far it would stray in another run.
//!
//! Slow requests come in bursts, so the bootstrap draws blocks of consecutive ones. Every outcome is ranked under the same draws.

use super::stream::Stream;
use crate::record::Percentile;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;

const BLOCKS: usize = 40;
const DRAWS: usize = 100;
/// With fewer requests beyond a percentile, nothing is ranked for it.
const LEAST_BEYOND: f64 = 3.0;

/// Some of a stream's requests.
pub struct Group {
    requests: Vec<usize>,
    all: usize,
    beyond: f64,
    /// For each draw: how often it has each block, and how many requests of the group that makes.
    draws: Vec<([u8; BLOCKS], f64)>,
}

/// The percentile of one outcome.
pub struct Ranked {
    pub value: f64,
    drawn: Vec<f64>,
}

impl Group {
    pub fn of(stream: &Stream, mut requests: Vec<usize>, percentile: Percentile) -> Group {
        requests.retain(|&at| !stream.requests[at].is_early);
        let (all, mut sizes, mut random) = (stream.requests.len(), [0.0; BLOCKS], SplitMix64::seed_from_u64(1));
        requests.iter().for_each(|at| sizes[at * BLOCKS / all] += 1.0);
        let draw = |_| {
            let mut counts = [0; BLOCKS];
            (0..BLOCKS).for_each(|_| counts[random.random_range(0..BLOCKS)] += 1);
            (counts, counts.iter().zip(sizes).map(|(&count, size)| f64::from(count) * size).sum())
        };
        Group { draws: (0..DRAWS).map(draw).collect(), requests, all, beyond: percentile.beyond() }
    }

    /// The requests that it takes to rank targets.
    pub fn needed(&self) -> usize {
        (LEAST_BEYOND / self.beyond).round() as usize
    }

    pub fn has_tail(&self) -> bool {
        self.requests.len() >= self.needed()
    }

    pub fn freedom(&self) -> f64 {
        (self.requests.len() as f64 * self.beyond).clamp(LEAST_BEYOND, BLOCKS as f64) - 1.0
    }

    /// `latencies` are those of the whole stream.
    pub fn rank(&self, latencies: &[f64]) -> Ranked {
        let mut slowest: Vec<_> = self.requests.iter().map(|&at| (latencies[at], at * BLOCKS / self.all)).collect();
        let beyond = (slowest.len() as f64 * self.beyond) as usize;
        // No draw reaches further down than this, unless one block holds nearly all the slow ones.
        let kept = 8 * (beyond + BLOCKS);
        if kept < slowest.len() {
            slowest.select_nth_unstable_by(kept, |a, b| b.0.total_cmp(&a.0));
            slowest.truncate(kept);
        }
        slowest.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let drawn = |(counts, size): &([u8; BLOCKS], f64)| {
            let mut left = size * self.beyond;
            let reached = slowest.iter().find(|&&(_, block)| {
                left -= f64::from(counts[block]);
                left < 0.0
            });
            reached.or(slowest.last()).map_or(0.0, |it| it.0)
        };
        Ranked { value: slowest.get(beyond).map_or(0.0, |it| it.0), drawn: self.draws.iter().map(drawn).collect() }
    }
}

fn gain(before: f64, after: f64) -> f64 {
    100.0 * (1.0 - after / before.max(1.0))
}

/// About a `centre`, which a skewed bootstrap may miss.
fn deviation(values: impl Iterator<Item = f64>, centre: f64) -> f64 {
    (values.map(|value| (value - centre).powi(2)).sum::<f64>() / DRAWS as f64).sqrt()
}

impl Ranked {
    pub fn error(&self) -> f64 {
        deviation(self.drawn.iter().copied(), self.value)
    }

    /// The percent by which `after` is lower.
    pub fn gain(&self, after: &Ranked) -> f64 {
        gain(self.value, after.value)
    }

    pub fn error_of_gain(&self, after: &Ranked) -> f64 {
        deviation(self.drawn.iter().zip(&after.drawn).map(|(&before, &after)| gain(before, after)), self.gain(after))
    }
}
