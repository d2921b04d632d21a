//! What the experiments so far say about each target, at a cost that does not grow with the run.
//!
//! The report's own estimator runs on the current batch, a bounded number of recent experiments. When a batch is
//! full, its conclusions are pooled with those of the earlier ones and its experiments are let go.

use causal_analysis::estimate::{REFERENCE_SPEEDUP, analyse_noise, widened};
use causal_analysis::record::{Experiment, Health, Inferred, Metric, PointWindow, Profile, Run, Summary, Target};
use causal_analysis::report::{Check, CurvePoint, Finding, Report, Verdict};
use std::cmp::Reverse;
use std::collections::HashMap;

/// Experiments in a batch: several seconds' worth.
const BATCH: usize = 128;
/// The progress points that steer the experiments.
const MOST_POINTS: usize = 3;

/// What is known of one target's effect on one progress point.
#[derive(Clone, Copy, Debug)]
pub struct Belief {
    pub quoted: CurvePoint,
    pub verdict: Verdict,
    pub experiments: usize,
}

impl Belief {
    fn scale(&self) -> f64 {
        f64::from(REFERENCE_SPEEDUP) / f64::from(self.quoted.speedup)
    }

    /// The gain at the reference speedup, were the curve straight.
    pub fn gain(&self) -> f64 {
        self.quoted.gain * self.scale()
    }

    pub fn low(&self) -> f64 {
        self.quoted.low * self.scale()
    }

    pub fn high(&self) -> f64 {
        self.quoted.high * self.scale()
    }

    fn pooled_with(self, earlier: Belief) -> Belief {
        let weightier = if self.experiments > earlier.experiments { self } else { earlier };
        if self.quoted.speedup != earlier.quoted.speedup {
            return weightier;
        }
        let quoted = pool(self.quoted, earlier.quoted);
        let verdict = [self.verdict, earlier.verdict].into_iter().find(|&verdict| verdict != Verdict::NotEnoughData);
        Belief { quoted, verdict: verdict.unwrap_or_default(), experiments: self.experiments + earlier.experiments }
    }
}

/// Two independent estimates of one gain, weighted by their experiments.
fn pool(a: CurvePoint, b: CurvePoint) -> CurvePoint {
    let experiments = a.experiments + b.experiments;
    let share = a.experiments as f64 / experiments as f64;
    let gain = share * a.gain + (1.0 - share) * b.gain;
    let margin = (share * (a.high - a.low)).hypot((1.0 - share) * (b.high - b.low)) / 2.0;
    CurvePoint { speedup: a.speedup, gain, low: gain - margin, high: gain + margin, measured: gain, experiments }
}

/// What is known of one progress point.
#[derive(Clone, Debug, Default)]
pub struct Beliefs {
    name: String,
    pub metric: Metric,
    /// It is paced, or the profiler fails its check there.
    pub is_withheld: bool,
    check: Option<Check>,
    pub targets: HashMap<Target, Belief>,
}

/// The leading progress points of `report`, each pooled with what was known of it `earlier`.
fn learn(report: &Report, earlier: &[Beliefs]) -> Vec<Beliefs> {
    let measured = || report.progress_points.iter().filter(|point| point.baseline_ns.is_some());
    let has_explicit = measured().any(|point| !point.stats.automatic);
    let followed = measured().filter(|point| point.stats.automatic != has_explicit).take(MOST_POINTS);
    let learn_point = |point: &causal_analysis::report::PointReport| {
        let (name, metric) = (&point.stats.name, point.stats.metric);
        let known = earlier.iter().find(|beliefs| beliefs.name == *name && beliefs.metric == metric);
        let mut beliefs =
            known.cloned().unwrap_or_else(|| Beliefs { name: name.clone(), metric, ..Beliefs::default() });
        let findings =
            || report.results.iter().filter(|finding| finding.progress_point == *name && finding.metric == metric);
        // A batch that has only begun overturns nothing.
        let stays_withheld = beliefs.is_withheld && (point.check.is_none() || findings().next().is_none());
        beliefs.is_withheld = point.paced
            || stays_withheld
            || !report.health.withheld.is_empty()
            || findings().any(|finding| finding.verdict == Verdict::Withheld);
        beliefs.check = point.check.or(beliefs.check);
        for finding in findings() {
            let Some(quoted) = finding.headline else { continue };
            let belief = Belief { quoted, verdict: finding.verdict, experiments: finding.experiments };
            let entry = beliefs.targets.entry(Target { kind: finding.kind, name: finding.target.clone() });
            entry.and_modify(|earlier| *earlier = belief.pooled_with(*earlier)).or_insert(belief);
        }
        beliefs
    };
    followed.map(learn_point).collect()
}

/// The experiments so far, and what they mean.
#[derive(Default)]
pub struct Evidence {
    /// The batch is its last run. Only end-to-end experiments, which are few and pair across runs, have runs before.
    batch: Profile,
    /// What the earlier batches and runs showed.
    settled: Vec<Beliefs>,
    /// The same, with the current batch.
    points: Vec<Beliefs>,
    /// The best result of the latest analysis, and the descriptions of the targets.
    findings: Vec<Finding>,
    /// Everything, if it will be needed to confirm a conclusion. The current run is the last.
    whole: Option<Profile>,
    /// The faults of the earlier runs, which the report holds against all.
    health: Health,
    /// Whether the current run has made an experiment.
    has_observed: bool,
}

impl Evidence {
    /// `run` is the current one, as far as it has come.
    pub fn new(mut history: Profile, run: Run, will_confirm: bool) -> Evidence {
        let (end_to_end, has_observed) = (run.start.end_to_end, !run.experiments.is_empty());
        let mut health = Health::default();
        history.runs.iter().for_each(|run| health.add_faults(&run.summary.health));
        history.runs.push(run.clone());
        let report = analyse_noise(&history);
        let mut evidence = Evidence {
            batch: if end_to_end { history.clone() } else { Profile { runs: vec![run], ..Profile::default() } },
            settled: Vec::new(),
            points: learn(&report, &[]),
            findings: report.results,
            health,
            whole: will_confirm.then_some(history),
            has_observed,
        };
        if !end_to_end {
            evidence.close_batch();
        }
        evidence
    }

    pub fn points(&self) -> &[Beliefs] {
        &self.points
    }

    /// It takes a baseline to close the experiments before it, so only that revises the beliefs.
    pub fn observe(&mut self, experiment: &Experiment) {
        self.has_observed = true;
        let experiment = slimmed(experiment);
        if experiment.supersedes {
            for beliefs in &mut self.settled {
                beliefs.targets.remove(&experiment.target);
            }
        }
        if let Some(run) = self.whole.as_mut().and_then(|whole| whole.runs.last_mut()) {
            run.experiments.push(experiment.clone());
        }
        let Some(run) = self.batch.runs.last_mut() else { return };
        let closes = (experiment.speedup == 0 && !experiment.check) || run.start.end_to_end;
        run.experiments.push(experiment);
        let made = run.experiments.len();
        if closes {
            self.revise();
            if made >= BATCH {
                self.close_batch();
            }
        }
    }

    fn revise(&mut self) {
        let report = analyse_noise(&self.batch);
        let points = learn(&report, &self.settled);
        if !points.is_empty() {
            self.points = points;
        }
        self.findings = report.results;
    }

    /// Keeps the batch's conclusions, and its last baseline for the next batch.
    fn close_batch(&mut self) {
        self.settled.clone_from(&self.points);
        if let Some(run) = self.batch.runs.last_mut() {
            run.experiments.drain(..run.experiments.len().saturating_sub(1));
        }
    }

    /// Keeps the part of `summary` that bears on the estimates of the targets that were `tried`.
    pub fn update_summary(&mut self, summary: &Summary, tried: impl Fn(&Target) -> bool) {
        let Summary { sampled_ns, work_ns, virtual_ns, sped_up_ns, metered_ns, .. } = *summary;
        let mut slim = Summary {
            sampled_ns,
            work_ns,
            virtual_ns,
            sped_up_ns,
            metered_ns,
            crews: summary.crews.clone(),
            ..Summary::default()
        };
        slim.points.extend(summary.points.iter().filter(|point| Inferred::named(&point.name).is_some()).cloned());
        slim.health = Health { warnings: Vec::new(), ..summary.health.clone() };
        slim.health.add_faults(&self.health);
        slim.targets.extend(summary.targets.iter().filter(|stats| tried(&stats.target)).cloned());
        for run in self.whole.iter_mut().chain([&mut self.batch]).filter_map(|profile| profile.runs.last_mut()) {
            run.summary.clone_from(&slim);
        }
        self.revise();
    }

    /// Whether `holds` for the beliefs, and also for a report on everything, which is what the user will see.
    ///
    /// That report takes time in proportion to the run, so this must be asked only at growing intervals.
    pub fn confirms(&mut self, holds: impl Fn(&[Beliefs]) -> bool) -> bool {
        let Some(whole) = self.whole.as_ref().filter(|_| self.has_observed && holds(&self.points)) else {
            return false;
        };
        // Later experiments must go where that report still lacks them.
        self.points = learn(&analyse_noise(whole), &[]);
        if self.batch.runs.last().is_some_and(|run| !run.start.end_to_end) {
            self.close_batch();
        }
        holds(&self.points)
    }

    pub fn leader(&self) -> Option<Finding> {
        let beliefs = self
            .points
            .iter()
            .filter(|point| !point.is_withheld)
            .flat_map(|point| point.targets.iter().map(move |(target, belief)| (point, target, belief)));
        let merit = |belief: &Belief| (belief.verdict == Verdict::WorthOptimising, belief.low());
        let best = beliefs.max_by(|a, b| {
            let (first, second) = (merit(a.2), merit(b.2));
            first.0.cmp(&second.0).then(first.1.total_cmp(&second.1)).then_with(|| b.1.cmp(a.1))
        });
        let Some((point, target, belief)) = best else {
            return self.findings.first().map(|first| Finding { headline: None, ..first.clone() });
        };

        let is_same =
            |f: &&Finding| f.target == target.name && f.progress_point == point.name && f.metric == point.metric;
        let recent = self.findings.iter().find(is_same).cloned().unwrap_or_default();
        let headline = Some(widened(belief.quoted, point.check));
        if recent.headline == Some(belief.quoted) {
            return Some(Finding { headline, ..recent });
        }
        // The recent curve and advice would contradict the pooled figure.
        Some(Finding {
            target: target.name.clone(),
            kind: target.kind,
            progress_point: point.name.clone(),
            metric: point.metric,
            verdict: belief.verdict,
            experiments: belief.experiments,
            headline,
            function: recent.function,
            file: recent.file,
            line: recent.line,
            ..Finding::default()
        })
    }
}

/// The experiment with its busiest few points, explicit ones first, and no annotations.
fn slimmed(experiment: &Experiment) -> Experiment {
    let mut points: Vec<&PointWindow> = experiment.points.iter().collect();
    points.sort_by_key(|point| (point.automatic, Reverse(point.visits)));
    let bare = |point: &PointWindow| PointWindow {
        name: point.name.clone(),
        crews: point.crews.clone(),
        annotations: Default::default(),
        ..*point
    };
    let points = points.into_iter().take(MOST_POINTS).map(bare).collect();
    Experiment { target: experiment.target.clone(), points, ..*experiment }
}
