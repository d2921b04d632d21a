//! Notices when windows are too short for the program to settle, as when a queue fills or drains.
//!
//! In a steady state each unit of progress takes the same work, whatever is sped up. While a queue's level changes,
//! one stage runs ahead of the progress point, and work per unit is off: one way during a speedup, and the other way after
//! it. So a target that does this is watched until the balance comes back, and only then measured.
//!
//! A speedup can also change the work itself, as when a server's batches grow, and then the balance comes back only when
//! the machine is slow. A queue differs in that a stage stops once it is full or empty, so work per time falls.

use super::latest::{high_median, keep_latest};
use causal_analysis::record::{PointWindow, Target};
use std::collections::{HashMap, HashSet};

/// A smaller shift is no queue worth waiting for.
const SMALLEST_SHIFT: f64 = 0.06;
/// Standard errors by which the shift must stand out.
const CERTAINTY: f64 = 5.0;
const FEWEST_WINDOWS: usize = 3;
/// Only so many of the latest shifts and steps count.
const MOST_WINDOWS: usize = 12;
/// A few windows can agree by luck, so their spread is never taken for less than a quiet machine's.
const LEAST_SPREAD: f64 = 0.03;
/// A lesser part of a target's greatest speedup may fill no queue, and says nothing.
const TELLING_SPEEDUP: f64 = 0.75;
/// So many waits without a fall in work per time show that there is no queue.
const FEWEST_WAITS: usize = 2;

pub(super) fn work_per_unit(window: &PointWindow) -> Option<f64> {
    (window.work_ns > 0).then(|| window.work_ns as f64 / window.visits as f64)
}

#[derive(Clone, Debug, PartialEq)]
enum Finding {
    /// At about its greatest speedup, the logarithms of work per unit against the window after.
    Shifts(u8, Vec<f64>),
    Queue(Queue),
}

/// What a target seems to fill or drain.
#[derive(Clone, Debug, Default, PartialEq)]
struct Queue {
    shift: f64,
    /// By how much work per time fell in each wait, as a logarithm.
    falls: Vec<f64>,
    /// Waiting changed nothing. It may still carry over into what follows.
    is_bottomless: bool,
}

impl Queue {
    fn is_confirmed(&self) -> bool {
        self.falls.iter().sum::<f64>() > self.falls.len() as f64 * (self.shift.abs() / 4.0).max(LEAST_SPREAD)
    }

    fn is_dismissed(&self) -> bool {
        self.falls.len() >= FEWEST_WAITS && !self.is_confirmed()
    }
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
    /// The point that all this is about.
    point: String,
    /// Work per unit before anything was sped up.
    untouched: Option<f64>,
    /// The work and the visits of all windows. A queue gives back what it has taken, so this too comes to the balance.
    totals: (f64, f64),
    /// Work per unit in the latest baseline, and the steps between baselines as logarithms.
    baselines: (Option<f64>, Vec<f64>),
    /// The latest window and its target, if it is to be set against the next.
    latest: Option<(Target, PointWindow)>,
    findings: HashMap<Target, Finding>,
    /// The targets whose windows so far were taken without waiting, beside one that needs it.
    hasty: HashSet<Target>,
    /// The target whose effects may outlast the latest experiment.
    lingering: Option<Target>,
}

impl Settling {
    /// Forgets everything if another point sets the pace from now on.
    pub fn follow(&mut self, point: &str) {
        if self.point != point {
            *self = Settling { point: point.into(), ..Settling::default() };
        }
    }

    /// Whether the latest experiment may have left a queue fuller or emptier than it usually is.
    pub fn lingers(&self) -> bool {
        self.balance(None).is_some()
    }

    fn queue(&self, target: &Target) -> Option<&Queue> {
        match self.findings.get(target)? {
            Finding::Queue(queue) if !queue.is_dismissed() => Some(queue),
            _ => None,
        }
    }

    /// Whose queue an experiment may have to wait for: one that speeds `target` up, or with none a baseline.
    fn culprit<'a>(&'a self, target: Option<&'a Target>) -> Option<&'a Target> {
        target.filter(|target| self.queue(target).is_some()).or(self.lingering.as_ref())
    }

    /// What such an experiment must wait for.
    pub fn balance(&self, target: Option<&Target>) -> Option<Balance> {
        let culprit = self.culprit(target)?;
        let queue = self.queue(culprit).filter(|queue| !(queue.is_bottomless && target == Some(culprit)))?;
        let work_per_unit = self.untouched.unwrap_or(self.totals.0 / self.totals.1);
        Some(Balance { work_per_unit, tolerance: (queue.shift.abs() / 5.0).max(SMALLEST_SHIFT / 2.0) })
    }

    /// Takes in the windows before and after a wait, and says whether the waits so far show a queue.
    pub fn waited(&mut self, target: Option<&Target>, first: &PointWindow, last: &PointWindow) -> bool {
        let culprit = self.culprit(target).cloned();
        let Some(Finding::Queue(queue)) = culprit.and_then(|culprit| self.findings.get_mut(&culprit)) else {
            return false;
        };
        let rate = |window: &PointWindow| window.work_ns.max(1) as f64 / window.virtual_ns.max(1) as f64;
        keep_latest(&mut queue.falls, (rate(first) / rate(last)).ln(), MOST_WINDOWS);
        queue.is_confirmed()
    }

    /// Notes that waiting for the balance ran out of time: in a baseline, or with the period what it had been at once.
    pub fn waited_in_vain(&mut self, target: Option<&Target>, last: &PointWindow) {
        match target.and_then(|target| self.findings.get_mut(target)) {
            Some(Finding::Queue(queue)) if !queue.is_dismissed() => queue.is_bottomless = true,
            // A baseline that stays away from the balance shows that the balance itself has moved.
            _ => self.untouched = work_per_unit(last).or(self.untouched),
        }
    }

    /// A check has come between two windows.
    pub fn interrupt(&mut self) {
        self.latest = None;
    }

    /// Takes in an experiment's window, with any target that it sped up and by how much.
    pub fn observe(&mut self, sped_up: Option<(&Target, u8)>, window: &PointWindow) {
        self.lingering = None;
        let (Some(work), before) = (work_per_unit(window), self.latest.take()) else { return };
        self.totals = (self.totals.0 + window.work_ns as f64, self.totals.1 + window.visits as f64);
        if let Some(earlier) = sped_up.is_none().then(|| self.baselines.0.replace(work)).flatten() {
            keep_latest(&mut self.baselines.1, (work / earlier).ln().abs(), MOST_WINDOWS);
        }
        if let Some((earlier, its_window)) =
            before.filter(|(earlier, _)| sped_up.is_none_or(|(target, _)| target != earlier))
        {
            self.add_shift(&earlier, shift_between(&its_window, window));
        }
        let Some((target, speedup)) = sped_up else {
            if self.findings.is_empty() {
                self.untouched = Some(work);
            }
            return;
        };
        match self.findings.entry(target.clone()).or_insert(Finding::Shifts(speedup, Vec::new())) {
            Finding::Shifts(greatest, _) => {
                *greatest = speedup.max(*greatest);
                self.latest = (f64::from(speedup) >= TELLING_SPEEDUP * f64::from(*greatest))
                    .then(|| (target.clone(), window.clone()));
            }
            Finding::Queue(_) => self.lingering = Some(target.clone()),
        }
    }

    fn add_shift(&mut self, target: &Target, shift: f64) {
        let Some(Finding::Shifts(_, shifts)) = self.findings.get_mut(target) else { return };
        keep_latest(shifts, shift, MOST_WINDOWS);
        if let Some(shift) = clear_shift(shifts, &self.baselines.1) {
            let is_first = self.findings.keys().all(|other| self.queue(other).is_none());
            self.hasty.extend(self.findings.keys().filter(|&other| is_first || other == target).cloned());
            self.findings.insert(target.clone(), Finding::Queue(Queue { shift, ..Queue::default() }));
            self.lingering = Some(target.clone());
        }
    }

    /// Whether a window of `target` is the first since a queue was confirmed, and so replaces the earlier ones. Ask once.
    pub fn renews(&mut self, target: &Target) -> bool {
        let is_confirmed = |finding: &Finding| matches!(finding, Finding::Queue(queue) if queue.is_confirmed());
        self.findings.values().any(is_confirmed) && self.hasty.remove(target)
    }
}

/// The logarithm of work per unit in a speedup, over that in the window after it.
///
/// Only a stage that has become faster moves a queue. If less work got done in the same time, the work itself has shrunk.
fn shift_between(sped_up: &PointWindow, after: &PointWindow) -> f64 {
    let over = |part: fn(&PointWindow) -> u64| part(sped_up) as f64 / part(after) as f64;
    let work = over(|window| window.work_ns);
    if work > over(|window| window.virtual_ns) { (work / over(|window| window.visits)).ln() } else { 0.0 }
}

/// Work per unit also moves with the machine's speed and with uneven units, which the `steps` between baselines show.
/// To wait for its return would then pick windows by that speed, and make a gain of it.
fn clear_shift(shifts: &[f64], steps: &[f64]) -> Option<f64> {
    let count = shifts.len() as f64;
    let mean = shifts.iter().sum::<f64>() / count;
    let variance = shifts.iter().map(|shift| (shift - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let usual_step = high_median(steps).map_or(LEAST_SPREAD, |step| step.max(LEAST_SPREAD));
    let error = (variance.max(usual_step * usual_step) / count).sqrt();
    (shifts.len() >= FEWEST_WINDOWS && mean.abs() > SMALLEST_SHIFT.max(CERTAINTY * error)).then_some(mean)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(work_per_unit: u64) -> PointWindow {
        PointWindow { visits: 10, virtual_ns: 5000, work_ns: 10 * work_per_unit, ..PointWindow::default() }
    }

    /// Each pair is a speedup and the baseline after it.
    fn after(works: &[(u64, u64)]) -> Settling {
        let mut settling = Settling::default();
        for &(sped_up, baseline) in works {
            settling.observe(Some((&Target::default(), 50)), &window(sped_up));
            settling.observe(None, &window(baseline));
        }
        settling
    }

    #[test]
    fn noise_in_work_per_unit_needs_no_waiting() {
        let works = [1100, 900, 1200, 1020, 850, 1150].map(|work| (work, 1000));
        assert_eq!(after(&works).balance(Some(&Target::default())), None);
    }

    #[test]
    fn nor_do_shifts_that_agree_by_luck_while_the_machines_speed_swings() {
        assert_eq!(after(&[(1200, 1000), (1700, 1400), (1080, 900)]).balance(Some(&Target::default())), None);
    }

    #[test]
    fn nor_does_a_hidden_target_that_runs_faster_when_it_is_padded_less() {
        assert_eq!(after(&[(850, 1000); 4]).balance(Some(&Target::default())), None);
    }

    #[test]
    fn a_queue_that_fills_and_drains_is_waited_for_and_the_hasty_windows_are_replaced() {
        let (mut settling, target) = (after(&[(1150, 800), (1250, 820), (1160, 840)]), Target::default());
        let balance = settling.balance(Some(&target)).unwrap();
        assert_eq!([1150, 840, 1010].map(|work| balance.is_met_by(&window(work))), [false, false, true]);
        assert!(!settling.renews(&target), "nothing is given up on a suspicion");
        assert!(settling.waited(Some(&target), &window(1150), &window(1010)));
        assert_eq!([settling.renews(&target), settling.renews(&target)], [true, false]);
        settling.observe(Some((&target, 50)), &window(1010));
        assert!(settling.balance(None).is_some(), "the queue drains into the next baseline");
    }

    #[test]
    fn a_balance_that_comes_back_only_when_the_machine_is_slow_is_no_queue() {
        let timed = |work, virtual_ns| PointWindow { virtual_ns, ..window(work) };
        let (mut settling, target) = (Settling::default(), Target::default());
        for _ in 0..4 {
            settling.observe(Some((&target, 50)), &timed(900, 3500));
            settling.observe(None, &timed(1000, 5000));
        }
        for _ in 0..FEWEST_WAITS {
            assert!(settling.balance(Some(&target)).is_some());
            assert!(!settling.waited(Some(&target), &timed(900, 3500), &timed(990, 3850)));
        }
        settling.observe(Some((&target, 50)), &timed(900, 3500));
        assert_eq!(
            (settling.balance(Some(&target)), settling.lingers(), settling.renews(&target)),
            (None, false, false)
        );
    }
}
