//! What the experiments so far say about each target, by the report's own estimator.
//!
//! It analyses everything anew whenever that has grown by an eighth, so on average a step costs the same however long the run is.

use causal_analysis::estimate::{REFERENCE_SPEEDUP, Stages, analyse_pooled};
use causal_analysis::record::{Experiment, Metric, Profile, Run, Summary, Target, TargetKind};
use causal_analysis::report::{Basis, CurvePoint, Finding, PointReport, Report, Settling, Verdict};
use std::collections::HashMap;

/// The progress points that steer the experiments.
const MOST_POINTS: usize = 3;

/// What is known of one target's effect on one progress point.
#[derive(Clone, Copy, Debug)]
pub struct Belief {
    /// Its interval covers only the noise.
    pub quoted: CurvePoint,
    pub verdict: Verdict,
    pub basis: Basis,
    /// Those on the target itself.
    pub experiments: usize,
    pub in_load_generator: bool,
}

impl Belief {
    fn of(finding: &Finding) -> Option<Belief> {
        let Finding { verdict, basis, experiments, in_load_generator, .. } = *finding;
        let speedup = finding.headline?.speedup;
        let quoted = *finding.noise.iter().find(|point| point.speedup == speedup)?;
        Some(Belief { quoted, verdict, basis, experiments, in_load_generator })
    }

    fn scale(&self) -> f64 {
        f64::from(REFERENCE_SPEEDUP) / f64::from(self.quoted.speedup)
    }

    /// The gain at the reference speedup, were the curve straight.
    pub fn gain(&self) -> f64 {
        self.quoted.gain * self.scale()
    }

    /// How far the quoted interval reaches, on its longer side.
    pub fn noise(&self) -> f64 {
        (self.quoted.gain - self.quoted.low).max(self.quoted.high - self.quoted.gain)
    }

    pub fn low(&self) -> f64 {
        self.quoted.low * self.scale()
    }

    pub fn high(&self) -> f64 {
        self.quoted.high * self.scale()
    }
}

/// What is known of one progress point.
#[derive(Clone, Debug, Default)]
pub struct Beliefs {
    pub metric: Metric,
    /// It is paced, or the profiler fails its check there.
    pub is_withheld: bool,
    /// A region's gain is withheld, so that it prices nothing.
    pub lacks_prices: bool,
    pub targets: HashMap<Target, Belief>,
}

/// The leading progress points of `report`.
fn followed(report: &Report) -> impl Iterator<Item = &PointReport> {
    let measured = report.progress_points.iter().filter(|point| point.baseline_ns.is_some());
    let has_explicit = measured.clone().any(|point| !point.stats.automatic);
    measured.filter(move |point| point.stats.automatic != has_explicit).take(MOST_POINTS)
}

fn learn(report: &Report) -> Vec<Beliefs> {
    let learn_point = |point: &PointReport| {
        let regions = report.limits.iter().map(|limit| (&limit.region, &limit.finding));
        let all = report.ranked().map(|finding| (&finding.target, finding)).chain(regions);
        let findings = all.filter(|(_, it)| it.progress_point == point.stats.name && it.metric == point.stats.metric);
        let mut verdicts = findings.clone().map(|(_, finding)| finding.verdict).peekable();
        let is_withheld = verdicts.peek().is_some() && verdicts.all(|verdict| verdict == Verdict::Withheld);
        let belief = |(name, finding): (&String, &Finding)| {
            Some((Target { kind: finding.kind, name: name.clone() }, Belief::of(finding)?))
        };
        Beliefs {
            metric: point.stats.metric,
            is_withheld: is_withheld || point.paced || !report.health.withheld.is_empty(),
            lacks_prices: findings
                .clone()
                .any(|(_, it)| it.kind == TargetKind::Region && it.verdict == Verdict::Withheld),
            targets: findings.filter_map(belief).collect(),
        }
    };
    followed(report).map(learn_point).collect()
}

/// The experiments so far, and what they mean.
#[derive(Default)]
pub struct Evidence {
    /// The current run is its last.
    profile: Profile,
    /// How many experiments it has, and how many it had at the latest analysis.
    made: (usize, usize),
    points: Vec<Beliefs>,
    leader: Option<Finding>,
    settling: [Settling; 2],
    /// Those of the current run, if one is known to fall behind at times.
    stages: Option<Stages>,
}

impl Evidence {
    /// `run` is the current one, as far as it has come.
    pub fn new(mut profile: Profile, run: Run) -> Evidence {
        profile.runs.push(run);
        let made = profile.runs.iter().map(|run| run.experiments.len()).sum();
        let mut evidence = Evidence { profile, made: (made, 0), ..Evidence::default() };
        evidence.revise();
        evidence
    }

    pub fn points(&self) -> &[Beliefs] {
        &self.points
    }

    pub fn settling(&self) -> &[Settling; 2] {
        &self.settling
    }

    pub fn lags_in(&self, experiment: &Experiment) -> bool {
        self.stages.as_ref().is_some_and(|stages| stages.lags_in(experiment))
    }

    /// The best result of the latest analysis.
    pub fn leader(&self) -> Option<&Finding> {
        self.leader.as_ref()
    }

    /// How many experiments the current run has made.
    pub fn own_experiments(&self) -> usize {
        self.profile.runs.last().map_or(0, |run| run.experiments.len())
    }

    /// It takes a baseline to close the experiments before it, so only that revises the beliefs.
    pub fn observe(&mut self, experiment: &Experiment) {
        let Some(run) = self.profile.runs.last_mut() else { return };
        let closes = (experiment.speedup == 0 && !experiment.check) || run.start.end_to_end;
        run.experiments.push(slimmed(experiment));
        self.made.0 += 1;
        if closes && (self.made.0 >= self.made.1 + self.made.1 / 8 || self.has_probed()) {
            self.revise();
        }
    }

    /// Whether the latest experiment came after one that was held for several windows.
    fn has_probed(&self) -> bool {
        let latest = self.profile.runs.last().and_then(|run| run.experiments.last_chunk());
        latest.is_some_and(|[before, last]| before.goes_on && !last.goes_on)
            && self.made.0 >= self.made.1 + self.made.1 / 64
    }

    /// Summaries must come at growing intervals.
    pub fn update_summary(&mut self, summary: &Summary) {
        self.profile.runs.last_mut().into_iter().for_each(|run| run.summary.clone_from(summary));
        self.revise();
    }

    fn revise(&mut self) {
        let report = analyse_pooled(&self.profile);
        let has_lag = followed(&report).any(|point| point.settling.iter().any(|it| it.has_lag));
        self.stages = self.profile.runs.last().filter(|_| has_lag).map(Stages::of);
        self.settling = std::array::from_fn(|regime| {
            let all = followed(&report).map(|point| &point.settling[regime]);
            all.min_by_key(|it| std::cmp::Reverse((it.burn_in_ns, it.unrest))).cloned().unwrap_or_default()
        });
        (self.points, self.leader, self.made.1) = (learn(&report), report.ranked().next().cloned(), self.made.0);
    }
}

/// The experiment with its busiest few points, explicit ones first.
fn slimmed(experiment: &Experiment) -> Experiment {
    let mut points: Vec<_> = experiment.points.iter().collect();
    points.sort_by_key(|point| (point.automatic, std::cmp::Reverse(point.visits)));
    let points = points.into_iter().take(MOST_POINTS).cloned().collect();
    Experiment { target: experiment.target.clone(), points, ..*experiment }
}
