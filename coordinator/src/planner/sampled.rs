//! How a server stands that is only sampled, by the traces of its requests.

use super::allocation::LEADERS;
use super::evidence::{Beliefs, Evidence};
use causal_analysis::record::{Profile, Run};
use causal_analysis::report::Finding;

/// The best result of a `run`, and whether its leaders are known to a `precision` that was asked for.
pub fn standing(run: &Run, precision: Option<f64>) -> (Option<Finding>, bool) {
    let evidence = Evidence::new(Profile::default(), run.clone());
    let points = evidence.points();
    let is_precise = |precision| !points.is_empty() && points.iter().all(|point| is_settled(point, precision));
    (evidence.leader().cloned(), precision.is_some_and(is_precise))
}

/// No leader can be confirmed, so each target counts for the most that it may gain.
fn is_settled(point: &Beliefs, precision: f64) -> bool {
    let mut beliefs: Vec<_> = point.targets.values().filter(|belief| !belief.in_load_generator).collect();
    beliefs.sort_by(|a, b| b.high().total_cmp(&a.high()));
    point.is_withheld || (!beliefs.is_empty() && beliefs.iter().take(LEADERS).all(|it| it.noise() <= precision))
}
