//! Notices when windows are too short for the program to settle, as when a deep queue fills or drains.
//!
//! In a steady state each unit of progress takes the same work, whatever is sped up. While a queue's level changes,
//! one stage runs ahead of the progress point, and work per unit is off. So a target whose speedup shifts work per
//! unit is watched until that comes back, and only then measured.

use causal_analysis::record::{PointWindow, Target};
use std::collections::HashMap;

/// A smaller shift is no queue worth waiting for.
const SMALLEST_SHIFT: f64 = 0.06;
/// Standard errors by which the shift must stand out.
const CERTAINTY: f64 = 5.0;
const FEWEST_WINDOWS: usize = 3;

pub(super) fn work_per_unit(window: &PointWindow) -> Option<f64> {
    (window.work_ns > 0).then(|| window.work_ns as f64 / window.visits as f64)
}

#[derive(Clone, Debug, PartialEq)]
enum Finding {
    /// The logarithms of work per unit against the baseline before.
    Shifts(Vec<f64>),
    /// It needs time to settle.
    Slow { shift: f64, superseded: bool },
    /// Waiting changed nothing. Its queue may still carry over into what follows.
    Unchanged { shift: f64 },
}

/// What to wait for before an experiment's first window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Balance {
    work_per_unit: f64,
    tolerance: f64,
}

impl Balance {
    pub fn is_met_by(&self, window: &PointWindow) -> bool {
        work_per_unit(window).is_none_or(|work| (work / self.work_per_unit).ln().abs() <= self.tolerance)
    }
}

#[derive(Default)]
pub(super) struct Settling {
    /// Work per unit before anything was sped up.
    untouched: Option<f64>,
    baseline: Option<f64>,
    /// The work and the visits of all windows. A queue gives back what it has taken, so this too comes to the balance.
    totals: (f64, f64),
    /// The point that all this is about.
    point: String,
    findings: HashMap<Target, Finding>,
    /// The shift of the latest experiment, if its effects may linger.
    lingering: Option<f64>,
}

impl Settling {
    /// What an experiment must wait for: one that speeds `target` up, or with none a baseline.
    pub fn balance(&self, target: Option<&Target>) -> Option<Balance> {
        let shift = match target.and_then(|target| self.findings.get(target)) {
            Some(Finding::Slow { shift, .. }) => *shift,
            Some(Finding::Unchanged { .. }) => return None,
            _ => self.lingering?,
        };
        let work_per_unit = self.untouched.unwrap_or(self.totals.0 / self.totals.1);
        Some(Balance { work_per_unit, tolerance: (shift.abs() / 4.0).max(SMALLEST_SHIFT / 2.0) })
    }

    /// Forgets everything if another point sets the pace from now on.
    pub fn follow(&mut self, point: &str) {
        if self.point != point {
            *self = Settling { point: point.into(), ..Settling::default() };
        }
    }

    /// Whether the latest experiment may have left a queue fuller or emptier than it usually is.
    pub fn lingers(&self) -> bool {
        self.lingering.is_some()
    }

    /// Notes that waiting for the balance ran out of time: in a baseline, or with the period what it had been at once.
    pub fn waited_in_vain(&mut self, target: Option<&Target>, last: &PointWindow) {
        match target.and_then(|target| self.findings.get_mut(target)) {
            Some(finding @ &mut Finding::Slow { shift, .. }) => *finding = Finding::Unchanged { shift },
            // A baseline that stays away from the balance shows that the balance itself has moved.
            _ => self.untouched = work_per_unit(last).or(self.untouched),
        }
    }

    /// Takes in an experiment's window.
    pub fn observe(&mut self, target: Option<&Target>, window: &PointWindow) {
        self.lingering = None;
        let Some(work) = work_per_unit(window) else { return };
        self.totals = (self.totals.0 + window.work_ns as f64, self.totals.1 + window.visits as f64);
        let Some(target) = target else {
            if self.findings.is_empty() {
                self.untouched = Some(work);
            }
            self.baseline = Some(work);
            return;
        };
        let finding = self.findings.entry(target.clone()).or_insert(Finding::Shifts(Vec::new()));
        match finding {
            Finding::Shifts(shifts) => {
                shifts.extend(self.baseline.map(|baseline| (work / baseline).ln()));
                shifts.drain(..shifts.len().saturating_sub(4 * FEWEST_WINDOWS));
                if let Some(shift) = clear_shift(shifts) {
                    *finding = Finding::Slow { shift, superseded: false };
                    self.lingering = Some(shift);
                }
            }
            Finding::Slow { shift, superseded } => {
                self.lingering = Some(*shift);
                *superseded = true;
            }
            Finding::Unchanged { shift } => self.lingering = Some(*shift),
        }
    }

    /// Whether the next window of `target` is the first that waited.
    pub fn is_unsuperseded(&self, target: &Target) -> bool {
        matches!(self.findings.get(target), Some(Finding::Slow { superseded: false, .. }))
    }
}

fn clear_shift(shifts: &[f64]) -> Option<f64> {
    let count = shifts.len() as f64;
    let mean = shifts.iter().sum::<f64>() / count;
    let variance = shifts.iter().map(|shift| (shift - mean).powi(2)).sum::<f64>() / (count - 1.0);
    // Three windows can agree by luck, so the spread is never taken for less than a quiet machine's.
    let error = (variance.max(0.03 * 0.03) / count).sqrt();
    (shifts.len() >= FEWEST_WINDOWS && mean.abs() > SMALLEST_SHIFT.max(CERTAINTY * error)).then_some(mean)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(work_per_unit: u64) -> PointWindow {
        PointWindow { visits: 10, work_ns: 10 * work_per_unit, ..PointWindow::default() }
    }

    fn after(works: &[u64]) -> Settling {
        let mut settling = Settling::default();
        for &work in works {
            settling.observe(None, &window(1000));
            settling.observe(Some(&Target::default()), &window(work));
        }
        settling
    }

    #[test]
    fn noise_in_work_per_unit_needs_no_waiting() {
        assert_eq!(after(&[1100, 900, 1200, 1020, 850, 1150]).balance(Some(&Target::default())), None);
    }

    #[test]
    fn a_steady_shift_is_waited_out_and_replaces_the_hasty_windows() {
        let (mut settling, target) = (after(&[1250, 1240, 1260]), Target::default());
        let balance = settling.balance(Some(&target)).unwrap();
        assert!(!balance.is_met_by(&window(1250)) && balance.is_met_by(&window(1010)));
        assert!(settling.is_unsuperseded(&target));
        settling.observe(Some(&target), &window(1010));
        assert!(!settling.is_unsuperseded(&target));
        assert!(settling.balance(None).is_some(), "the queue drains into the next baseline");
    }
}
