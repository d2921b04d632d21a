//! Finds a change of speed that most targets share. An edit changes a few targets; a busier machine changes them all.

use super::Side;
use super::matching::Matches;
use crate::record::TargetKind;

/// A target with a larger relative error from counting samples says too little.
const LOOSEST: f64 = 0.1;
/// Code differs by about this part in how it feels a busier machine.
const STRAY: f64 = 0.02;
/// Standard errors within which a target agrees with the others, and beyond which their shift is no chance.
const CRITICAL: f64 = 2.5;
/// Fewer targets may well be the ones that were edited.
const LEAST_TARGETS: usize = 3;
/// A smaller shift is not worth a mention.
const SMALLEST: f64 = 0.03;
/// With more of its time in waits or on a device, a program does not follow the speed of the processor.
const MOST_ELSEWHERE: f64 = 0.1;

/// What most targets' time per visit was multiplied by.
#[derive(Clone, Copy)]
pub(super) struct Shift {
    pub(super) factor: f64,
    /// Its relative standard error.
    pub(super) error: f64,
    /// How many targets agree on it.
    pub(super) targets: usize,
}

impl Shift {
    /// Whether it is no chance, and worth a mention.
    pub(super) fn is_clear(&self) -> bool {
        self.factor.ln().abs() > SMALLEST.max(CRITICAL * self.error)
    }
}

pub(super) fn common(matches: &Matches, old: &Side, new: &Side) -> Option<Shift> {
    let on_host =
        matches.forward.values().filter(|(was, _)| matches!(was.kind, TargetKind::Line | TargetKind::Function));
    let changes = on_host.filter_map(|&(was, now)| super::change(was, old, now?, new));
    let mut logs: Vec<(f64, f64)> = changes
        .filter(|&(ratio, error)| ratio > 0.0 && error <= LOOSEST)
        .map(|(ratio, error)| (ratio.ln(), error.hypot(STRAY)))
        .collect();
    logs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (all, (median, _)) = (logs.len(), *logs.get(logs.len() / 2)?);
    logs.retain(|(log, error)| (log - median).abs() <= CRITICAL * error);

    let weight: f64 = logs.iter().map(|(_, error)| error.powi(-2)).sum();
    let mean = logs.iter().map(|(log, error)| log * error.powi(-2)).sum::<f64>() / weight;
    let error = weight.sqrt().recip();
    let is_common = logs.len() >= LEAST_TARGETS && 2 * logs.len() > all;
    is_common.then(|| Shift { factor: mean.exp(), error, targets: logs.len() })
}

/// How many times as long its threads took for having to wait for a core.
pub(super) fn crowding(side: &Side) -> f64 {
    1.0 + side.report.health.preempted.clamp(0.0, 100.0)
}

/// Whether the time per unit scales with the speed of the processor, so that a shift can be divided out of it.
pub(super) fn follows_processor(Side { report, point, .. }: &Side) -> bool {
    let elsewhere = report.hot.iter().map(|stats| match stats.target.kind {
        TargetKind::Kernel if stats.target.launching_line().is_none() => stats.computing_ns as f64,
        _ => stats.waiting_ns as f64,
    });
    !point.paced && elsewhere.sum::<f64>() <= MOST_ELSEWHERE * report.sampled_ns as f64
}
