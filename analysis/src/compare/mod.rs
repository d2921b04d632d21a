//! Sets a profile from before a change beside one from after it: what was predicted, what the change really gained,
//! and where the bottleneck moved.
//!
//! The change is inferred from the profiles. A target's time per visit tells how much faster it became, and its old
//! curve at that speedup is the prediction.

mod matching;
mod real;
mod replaced;
mod shift;
mod text;
mod visits;

use crate::estimate::{Pool, analyse};
use crate::record::{Inferred, Metric, Profile, TargetKind};
use crate::render::curve::{between, outline};
use crate::render::section::{Section, sections};
use crate::render::{Style, json};
use crate::report::{CurvePoint, Finding, PointReport, Report, SCHEMA, Shape, Verdict};
use crate::words::{measure, printable};
use matching::{Matches, Place};
use serde::Serialize;
use shift::Shift;
use std::collections::HashMap;

/// A smaller change in a target's time, in percent, is within what a machine drifts between two runs.
const SMALLEST_CHANGE: f64 = 15.0;
/// A change that moves a smaller percent of all sampled time is mentioned only if the target was worth optimising.
const SMALLEST_SHARE: f64 = 2.0;
/// Changes too small to be seen may add this many points to a prediction, or take them from it.
const UNSEEN: f64 = 5.0;
/// A speedup inferred this close past the end of a curve, in points, is the same within its own error.
const SLACK: f64 = 3.0;

#[derive(Serialize)]
struct Comparison<'a> {
    schema: u32,
    progress_points: Vec<PointComparison<'a>>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct PointComparison<'a> {
    name: &'a str,
    metric: Metric,
    busy_time_only: bool,
    before_ns: Option<f64>,
    after_ns: Option<f64>,
    /// By how much time per unit, or latency, fell. The interval allows for a machine that changed meanwhile.
    real: Option<Gain>,
    common_shift: Option<CommonShift>,
    /// Whether the real gain, less any common shift, is far from what the targets' changes predict.
    unexplained: bool,
    bottleneck_before: Option<&'a str>,
    bottleneck_after: Option<&'a str>,
    bottleneck_moved: bool,
    targets: Vec<TargetComparison<'a>>,
}

/// A change of speed that most targets share, and that may therefore be the machine's.
#[derive(Serialize)]
struct CommonShift {
    /// The percent by which their time per visit fell.
    speedup: f64,
    targets: usize,
    /// The real gain with the shift taken out, where that can be done.
    gain_without: Option<Gain>,
}

#[derive(Clone, Copy, Serialize)]
struct Gain {
    gain: f64,
    low: Option<f64>,
    high: Option<f64>,
}

#[derive(Serialize)]
struct TargetComparison<'a> {
    kind: TargetKind,
    before: Option<Standing<'a>>,
    after: Option<Standing<'a>>,
    /// The percent by which its own time per visit fell, beyond any common shift, if that is more than noise.
    real_speedup: Option<f64>,
    /// What its old curve promised for that speedup.
    predicted: Option<Gain>,
    /// The speedup lies past the end of the curve, so the prediction spans all that a curve can do there.
    past_curve: bool,
}

/// A target in one of the two profiles.
#[derive(Serialize)]
struct Standing<'a> {
    target: &'a str,
    verdict: Option<Verdict>,
    share: Option<f64>,
    headline: Option<CurvePoint>,
}

/// One profile's view of one progress point.
struct Side<'a> {
    report: &'a Report,
    point: &'a PointReport,
    /// The point's visits while samples were taken.
    visits: f64,
    section: Option<&'a Section<'a>>,
    findings: HashMap<(TargetKind, &'a str), &'a Finding>,
}

impl<'a> Side<'a> {
    fn new(
        report: &'a Report,
        sections: &'a HashMap<(&str, Metric), Section>,
        visits: &HashMap<(&str, Metric), f64>,
        point: &'a PointReport,
    ) -> Side<'a> {
        let key = (point.stats.name.as_str(), point.stats.metric);
        let (section, visits) = (sections.get(&key), visits.get(&key).copied().unwrap_or(point.stats.visits as f64));
        let findings = section.iter().flat_map(|section| &section.findings);
        let findings = findings.map(|&finding| ((finding.kind, finding.target.as_str()), finding)).collect();
        Side { report, point, visits, section, findings }
    }

    fn ranked(&self) -> impl Iterator<Item = &'a Finding> {
        self.section.into_iter().flat_map(|section| section.findings.iter().copied())
    }

    fn standing(&self, kind: TargetKind, target: &'a str, place: Option<&Place>) -> Standing<'a> {
        let finding = self.findings.get(&(kind, target));
        let sampled = place.and_then(|place| place.cost).map(|(_, ns)| 100.0 * ns / self.report.sampled_ns as f64);
        Standing {
            target,
            verdict: finding.map(|finding| finding.verdict),
            share: finding.map_or(sampled.filter(|share| share.is_finite()), |finding| finding.share),
            headline: finding.and_then(|finding| finding.headline),
        }
    }
}

/// A comparison, as it is shown and as a script needs it.
pub struct Compared {
    /// The text or JSON.
    pub text: String,
    /// The greatest loss, in percent, that any progress point's interval proves; negative if none proves one, and absent if
    /// none has an interval.
    pub proved_loss: Option<f64>,
}

/// Compares two profiles of one program, as text or as JSON.
pub fn render(before: &Profile, after: &Profile, json: bool, style: &Style) -> Compared {
    let reports = [before, after].map(analyse);
    let places = reports.each_ref().map(matching::places);
    let sections = reports.each_ref().map(|report| {
        HashMap::from_iter(sections(report).into_iter().map(|section| ((section.name, section.metric), section)))
    });
    let runs = [before, after].map(|profile| Pool::of(profile).runs);
    let visits = runs.each_ref().map(|runs| visits::while_sampled(runs));
    let matches = matching::targets(&places[0], &places[1]);
    // Other tools count visits only during experiments but samples throughout, which gives no time per visit.
    let timed = runs.iter().flatten().all(|run| run.start.imported_from.is_none());

    let mut comparison = Comparison { schema: SCHEMA, progress_points: Vec::new(), warnings: Vec::new() };
    for (old, new) in matching::points(&reports[0], &reports[1]) {
        let Some(new) = new else {
            let measure = measure(&old.stats.name, old.stats.metric);
            comparison.warnings.push(format!("Only the first profile has the {measure}; keep labels the same."));
            continue;
        };
        let sort = |point: &PointReport| (Inferred::named(&point.stats.name), point.busy_time_only);
        if sort(old) != sort(new) {
            comparison.warnings.push(
                "The two profiles measure different sorts of progress; use the same input and load for both.".into(),
            );
            continue;
        }
        if old.stats.name != new.stats.name {
            let (old, new) = (printable(&old.stats.name), printable(&new.stats.name));
            comparison.warnings.push(format!("\"{new}\" is taken to be the same progress point as \"{old}\"."));
        }
        let [old, new] =
            [(0, old), (1, new)].map(|(side, point)| Side::new(&reports[side], &sections[side], &visits[side], point));
        comparison.progress_points.push(compare_point(&old, &new, &matches, timed));
    }
    let [old, new] = reports.each_ref().map(|report| &report.health.warnings);
    for warning in old {
        let which = if new.contains(warning) { "Both" } else { "Before" };
        comparison.warnings.push(format!("{which}: {warning}"));
    }
    comparison
        .warnings
        .extend(new.iter().filter(|warning| !old.contains(warning)).map(|only| format!("After: {only}")));
    let text = match json {
        true => json::document(&comparison).expect("a comparison has only string keys"),
        false => text::render(&comparison, &reports, style),
    };
    let losses = comparison.progress_points.iter().filter_map(|point| Some(-point.real?.high?));
    Compared { text, proved_loss: losses.reduce(f64::max) }
}

fn compare_point<'a>(old: &Side<'a>, new: &Side<'a>, matches: &Matches<'a>, timed: bool) -> PointComparison<'a> {
    let common = shift::common(matches, old, new).filter(|_| timed);
    let shift = common.filter(Shift::is_clear);
    let mut targets = Vec::new();
    let mut newcomers = new.findings.clone();
    for finding in old.ranked() {
        let Some(&(was, now)) = matches.forward.get(&(finding.kind, finding.target.as_str())) else { continue };
        now.and_then(|now| newcomers.remove(&(now.kind, now.name)));
        let real_speedup = match now {
            _ if !timed => None,
            Some(now) => speedup(finding, was, old, now, new, shift),
            // A target that is merely too cold to be sampled again is not gone.
            None if finding.verdict != Verdict::WorthOptimising => None,
            None => replaced::speedup(finding, old, new, shift.map_or(1.0, |shift| shift.factor))
                .filter(|&speedup| speedup.abs() >= SMALLEST_CHANGE),
        };
        let predicted = real_speedup.and_then(|speedup| prediction(finding, speedup));
        targets.push(TargetComparison {
            kind: was.kind,
            before: Some(old.standing(was.kind, was.name, Some(was))),
            after: now.map(|now| new.standing(now.kind, now.name, Some(now))),
            real_speedup,
            predicted: predicted.map(|(gain, _)| gain),
            past_curve: predicted.is_some_and(|(_, is_past)| is_past),
        });
    }
    for finding in new.ranked().filter(|finding| newcomers.contains_key(&(finding.kind, finding.target.as_str()))) {
        let was = matches.backward.get(&(finding.kind, finding.target.as_str()));
        targets.push(TargetComparison {
            kind: finding.kind,
            before: was.map(|was| old.standing(was.kind, was.name, Some(was))),
            after: Some(new.standing(finding.kind, &finding.target, None)),
            real_speedup: None,
            predicted: None,
            past_curve: false,
        });
    }
    let [was, now] = [old, new].map(|side| side.section.and_then(Section::leader));
    let became = was.and_then(|was| matches.forward.get(&(was.kind, was.target.as_str()))?.1).map(|place| place.name);
    let (was, now) = (was.map(|was| was.target.as_str()), now.map(|now| now.target.as_str()));
    PointComparison {
        name: &old.point.stats.name,
        metric: old.point.stats.metric,
        busy_time_only: old.point.busy_time_only,
        before_ns: old.point.baseline_ns,
        after_ns: new.point.baseline_ns,
        real: real::allowing_for_drift(common, old, new),
        common_shift: shift.map(|shift| {
            let scales = [old, new].iter().all(|side| shift::follows_processor(side));
            CommonShift {
                speedup: 100.0 * (1.0 - shift.factor),
                targets: shift.targets,
                gain_without: real::without(shift, old, new).filter(|_| scales),
            }
        }),
        unexplained: timed
            && shift
                .map_or_else(|| real::measured(old, new), |shift| real::without(shift, old, new))
                .is_some_and(|real| is_unexplained(real, &targets)),
        bottleneck_before: was,
        bottleneck_after: now,
        bottleneck_moved: was.is_some() && now.is_some() && became != now,
        targets,
    }
}

/// Gains need not add up, so nothing is expected of several changes at once.
fn is_unexplained(real: Gain, targets: &[TargetComparison]) -> bool {
    let changed: Vec<_> = targets.iter().filter(|target| target.real_speedup.is_some()).collect();
    let expected = match changed[..] {
        [] => Some((0.0, 0.0)),
        [only] => only.predicted.and_then(|gain| gain.low.zip(gain.high)),
        _ => None,
    };
    let both = expected.zip(real.low.zip(real.high));
    both.is_some_and(|((least, most), (low, high))| low > most + UNSEEN || high < least - UNSEEN)
}

/// A target's new time per visit over its old one, and the relative error of that. Sample counts are about Poisson.
fn change(was: &Place, old: &Side, now: &Place, new: &Side) -> Option<(f64, f64)> {
    let ((old_samples, old_ns), (new_samples, new_ns)) = (was.cost?, now.cost?);
    let ratio = (new_ns / new.visits) / (old_ns / old.visits);
    let error = (1.0 / old_samples.max(1) as f64 + 1.0 / new_samples.max(1) as f64).sqrt();
    ratio.is_finite().then_some((ratio, error))
}

fn speedup(finding: &Finding, was: &Place, old: &Side, now: &Place, new: &Side, shift: Option<Shift>) -> Option<f64> {
    let (ratio, error) = change(was, old, now, new)?;
    let ratio = ratio / shift.filter(|_| was.kind != TargetKind::Kernel).map_or(1.0, |shift| shift.factor);
    let speedup = 100.0 * (1.0 - ratio);
    // Small targets, and those that read or write above all, vary from run to run by far more than their counts say.
    let moved = finding.share.unwrap_or(0.0) * (1.0 - ratio).abs();
    let matters = finding.verdict == Verdict::WorthOptimising || moved >= SMALLEST_SHARE;
    // Many targets are looked at, so ask for four standard errors.
    (matters && ratio.ln().abs() > 4.0 * error && speedup.abs() >= SMALLEST_CHANGE).then_some(speedup)
}

/// Also says whether `speedup` lies past the end of the curve. From there a gain may level off at once or go straight on,
/// and takes after the part that was measured.
fn prediction(finding: &Finding, speedup: f64) -> Option<(Gain, bool)> {
    let outline = outline(finding);
    let end = f64::from(outline.last()?.speedup);
    let [gain, low, high] = between(&outline, speedup.min(end))?;
    let further = if speedup <= end + SLACK { 1.0 } else { speedup / end };
    let gain = (if finding.shape == Shape::Knee { gain } else { gain * further }).min(100.0);
    Some((
        Gain { gain, low: Some(low.min(low * further)), high: Some(high.max(high * further).min(100.0)) },
        further > 1.0,
    ))
}
