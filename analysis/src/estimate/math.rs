//! Small statistical tools.

use statrs::distribution::{ChiSquared, Continuous, ContinuousCDF, Normal, StudentsT};

/// The probability in each tail of a 95% interval.
pub const TAIL: f64 = 0.025;

/// The standard deviation of a normal distribution over its median absolute deviation.
const DEVIATIONS_PER_MAD: f64 = 1.4826;

/// How many standard errors leave `tail` above them, by Student's t.
pub fn critical_value(tail: f64, freedom: f64) -> f64 {
    // Past 1,000 degrees nothing changes but the time that the inversion takes.
    StudentsT::new(0.0, 1.0, freedom.clamp(1.0, 1000.0)).map_or(f64::INFINITY, |t| t.inverse_cdf(1.0 - tail))
}

/// The probability of a chi-squared statistic at least this large.
pub fn chi_squared_tail(statistic: f64, freedom: f64) -> f64 {
    ChiSquared::new(freedom).map_or(0.0, |distribution| distribution.sf(statistic))
}

/// The probability that a normal variable is within `bounds`, and its mean and variance if it is.
pub fn truncated_normal(mean: f64, variance: f64, (least, most): (f64, f64)) -> (f64, f64, f64) {
    let (normal, deviation) = (Normal::standard(), variance.sqrt());
    let [from, to] = [least, most].map(|bound| ((bound - mean) / deviation).clamp(-40.0, 40.0));
    let probability = normal.cdf(to) - normal.cdf(from);
    // Further out, the ratio of two tiny numbers would lose its digits.
    if probability < 1e-9 {
        return (1e-9, mean.clamp(least, most), 0.0);
    }
    let shift = (normal.pdf(from) - normal.pdf(to)) / probability;
    let kept = 1.0 + (from * normal.pdf(from) - to * normal.pdf(to)) / probability - shift * shift;
    (probability, mean + deviation * shift, variance * kept.max(0.0))
}

/// The middle value, or the lower of two. Reorders `values`.
pub fn low_median(values: &mut [f64]) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// A standard deviation about zero that a minority of wild values does not move.
pub fn robust_deviation(deviations: impl Iterator<Item = f64>) -> Option<f64> {
    let mut sizes: Vec<f64> = deviations.map(f64::abs).collect();
    low_median(&mut sizes).map(|median| median * DEVIATIONS_PER_MAD)
}

/// The variance of the sum of `residuals`, from the sums of consecutive batches, which are nearly independent even
/// where neighbouring values are not. The residuals must sum to about zero.
pub fn batched_variance(residuals: &[f64], batches: usize) -> f64 {
    let edge = |batch: usize| batch * residuals.len() / batches;
    let squares: f64 =
        (0..batches).map(|batch| residuals[edge(batch)..edge(batch + 1)].iter().sum::<f64>().powi(2)).sum();
    squares * batches as f64 / (batches - 1) as f64
}
