//! Works out how much of a target's time a change removed, when the target itself is no longer there.

use super::Side;
use crate::record::{Target, TargetKind};
use crate::report::Finding;

/// The time of a function with all that it calls, per visit, from the tree of calls or else from its lines.
fn cost(side: &Side, function: &str) -> Option<f64> {
    let calls = &side.report.calls;
    let is_it = |target: &Target| target.kind == TargetKind::Function && target.name == function;
    let is_outermost = |parent: Option<usize>| {
        std::iter::successors(parent, |&at| calls[at].parent).all(|at| !is_it(&calls[at].target))
    };
    let nodes = calls.iter().filter(|call| is_it(&call.target) && is_outermost(call.parent)).map(|call| call.total_ns);
    let lines = side.report.hot.iter().filter(|stats| calls.is_empty() && stats.function.as_deref() == Some(function));
    let total: f64 = nodes.chain(lines.map(|stats| stats.time_ns())).map(|ns| ns as f64).sum();
    (total > 0.0).then_some(total / side.visits)
}

/// The percent of `finding`'s time that went, if all the change in the nearest function around it that is still there was
/// its own. `factor` is what the machine did to all times.
pub(super) fn speedup(finding: &Finding, old: &Side, new: &Side, factor: f64) -> Option<f64> {
    let own = finding.share? / 100.0 * old.report.sampled_ns as f64 / old.visits;
    let around = finding.function.iter().chain(finding.call_path.iter().rev());
    let whole = |side: &Side| side.report.sampled_ns as f64 / side.visits;
    let mut both = around.filter_map(|function| cost(old, function).zip(cost(new, function)));
    let (before, after) = both.next().unwrap_or((whole(old), whole(new)));
    Some((100.0 * (before - after / factor) / own).min(100.0)).filter(|speedup| speedup.is_finite())
}
