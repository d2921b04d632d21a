//! The latest few measurements of something, whose median one stall cannot move.

/// Adds `value`, and drops all but the latest `most`.
pub(super) fn keep_latest<T>(values: &mut Vec<T>, value: T, most: usize) {
    values.push(value);
    values.drain(..values.len().saturating_sub(most));
}

/// Of two in the middle, it is the greater.
pub(super) fn high_median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied()
}
