//! What single requests at native speed tell: their percentiles, and what a faster target would do to those and to a server's busy time.
//!
//! [`stream`] joins a point's traces, [`shares`] finds a target's time in each request, [`replay`] serves them again without
//! that time, [`quantile`] compares the outcomes, and [`endpoints`] sorts them by the code that serves them.

mod busy;
mod endpoints;
mod quantile;
mod replay;
mod shares;
mod stream;

use super::REFERENCE_SPEEDUP;
use super::check::{Doubt, Trust};
use super::curve::Curve;
use super::math::{TAIL, critical_value};
use super::response::Share;
use super::totals::Totals;
use super::verdict::{self, Context};
use crate::record::{Inferred, Metric, Percentile, PointStats, Run, Target};
use crate::report::{Basis, CurvePoint, Endpoint, Finding, Latency, PointReport};
use quantile::{Group, Ranked};
use replay::Replay;
use shares::Saving;
use std::collections::BTreeMap;
use stream::Stream;

/// The speedups of each curve.
const SPEEDUPS: [u8; 3] = [REFERENCE_SPEEDUP / 5, REFERENCE_SPEEDUP / 2, REFERENCE_SPEEDUP];
/// Only so many targets are replayed.
const MOST_REPLAYED: usize = 64;
/// No gain is quoted if the replay rebuilds less than this part of the percentile.
const LEAST_EXPLAINED: f64 = 0.5;

/// One progress point, with its findings and the bounds that rank them.
pub type Outcome = (PointReport, Vec<(Finding, f64)>);

/// The target that cuts an endpoint's percentile most, and by how much.
type Leader<'a> = Option<(&'a Target, CurvePoint)>;

/// The requests of some runs, by the label of their marks.
pub struct Tails<'a>(BTreeMap<Option<&'a str>, Stream<'a>>);

impl<'a> Tails<'a> {
    /// Latency depends on the load, which may have been another at another time. So only the series of the `subject` counts.
    pub fn of(runs: &[&'a Run], subject: Option<&Run>) -> Tails<'a> {
        let (mut streams, series) = (BTreeMap::<_, Stream>::new(), subject.map(|run| run.start.series));
        for run in runs.iter().filter(|run| Some(run.start.series) == series) {
            let serves = run.summary.points.iter().any(|point| point.inferred() == Some(Inferred::Replies));
            let counts = |trace: &&crate::record::requests::Trace| {
                trace.marks.is_some() || serves || (trace.is_from_outside && run.summary.health.has_clients)
            };
            run.traces.iter().filter(counts).for_each(|it| streams.entry(it.marks.as_deref()).or_default().add(it));
        }
        streams.retain(|_, stream| !stream.requests.is_empty());
        Tails(streams)
    }

    /// For a server with clients outside the run, what its samples say of its busy time.
    pub fn busy_time(&self, totals: &Totals) -> Option<Outcome> {
        busy::conclude(self.0.get(&None).filter(|stream| stream.is_from_outside)?, totals)
    }

    pub fn conclude(&self, percentile: Percentile, totals: &Totals) -> Vec<Outcome> {
        let conclude = |(marks, stream): (&Option<&str>, _)| {
            let stats = PointStats {
                name: marks.unwrap_or(Inferred::Replies.name()).into(),
                metric: Metric::Tail(percentile),
                automatic: marks.is_none(),
                visits: 0,
            };
            conclude(stream, stats, percentile, totals)
        };
        self.0.iter().filter(|(_, stream)| !stream.is_untimed).map(conclude).collect()
    }
}

/// A target's finding, from a curve that no experiment made.
fn finding(target: &Target, curve: Curve, context: &Context, totals: &Totals) -> (Finding, f64) {
    let (finding, bound) = verdict::conclude(&Ok(curve), context);
    let only_calls = totals.stats_of(target).is_none_or(|stats| stats.only_calls || stats.is_driver());
    let finding = Finding { target: target.name.clone(), kind: target.kind, only_calls, ..finding };
    let in_load_generator = totals.is_in_load_generator(target);
    (totals.describe(target, Finding { in_load_generator, ..finding }), bound)
}

fn conclude(stream: &Stream, stats: PointStats, percentile: Percentile, totals: &Totals) -> Outcome {
    let (replay, seen) = (Replay::of(stream), stream.latencies());
    let everything = Group::of(stream, (0..seen.len()).collect(), percentile);
    let rank = |group: &Group| group.rank(&seen);
    let (as_seen, kinds) = (rank(&everything), endpoints::tell_apart(stream, totals));
    let explained = (everything.rank(&replay.rebuilt()).value / as_seen.value.max(1.0)).min(1.0);
    let trust = match explained {
        LEAST_EXPLAINED.. => Trust::Within(Doubt::with_error(stream.sending_share().hypot(1.0 - explained))),
        _ => Trust::Failed(format!(
            "The profiler could account for only {:.0}% of it. The rest is probably a wait for a core, a lock or a timer, in which no sampled code ran. Profile it on an idle machine, with perf events allowed.",
            100.0 * explained
        )),
    };
    let trust = trust.unless_withheld(&totals.health);
    let context = Context { measure: "that latency", trust: &trust, reference: REFERENCE_SPEEDUP.into(), limit: None };
    let groups: Vec<_> = kinds.iter().map(|kind| Group::of(stream, kind.requests.clone(), percentile)).collect();
    let mut leaders: Vec<_> = groups.iter().map(|group| (rank(group), Leader::None)).collect();

    let (mut findings, targets) = (Vec::new(), stream.suspects(MOST_REPLAYED, totals));
    for &place in targets.iter().filter(|_| everything.has_tail()) {
        let (target, saving) = (stream.places[place], Saving::of(stream, place));
        let outcomes = SPEEDUPS.map(|speedup| replay.without(&saving, f64::from(speedup) / 100.0, true));
        let surely = replay.without(&saving, f64::from(REFERENCE_SPEEDUP) / 100.0, false);
        let curve = |group: &Group, before: &Ranked| {
            let after = outcomes.each_ref().map(|outcome| group.rank(outcome));
            curve_of(group, (before, &after, &group.rank(&surely)), saving.share, targets.len())
        };
        findings.push(finding(target, curve(&everything, &as_seen), &context, totals));
        let is_advisable = findings.last().is_some_and(|(it, _)| !it.only_calls && !it.in_load_generator);
        for (group, (before, leader)) in groups.iter().zip(&mut leaders).filter(|_| is_advisable) {
            let point = verdict::headline(&curve(group, before), &context).filter(|point| point.low > 0.0);
            if point.map(|it| it.low) > leader.map(|(_, best)| best.low) {
                *leader = point.map(|point| (target, point));
            }
        }
    }

    let median = |requests: Vec<usize>| Group::of(stream, requests, Percentile::MEDIAN).rank(&seen).value;
    let describe = |(kind, (ranked, leader)): (endpoints::Kind, (Ranked, Leader))| Endpoint {
        target: kind.place.map(|place| stream.places[place].clone()),
        requests: kind.requests.len(),
        median_ns: median(kind.requests),
        tail_ns: ranked.value,
        leader: leader.map(|(target, _)| target.clone()),
        headline: leader.map(|(_, point)| point),
    };
    let latency = Latency {
        median_ns: median((0..seen.len()).collect()),
        tail_ns: as_seen.value,
        sees_queue: stream.sees_queue,
        load: 100.0 * stream.load(),
        explained: 100.0 * explained,
        needed: (!everything.has_tail()).then(|| everything.needed()),
        endpoints: kinds.into_iter().zip(leaders).map(describe).collect(),
    };
    let report = PointReport {
        stats: PointStats { visits: seen.len() as u64, ..stats },
        baseline_ns: Some(as_seen.value),
        baseline_error_ns: Some(as_seen.error()),
        latency: Some(latency),
        ..PointReport::default()
    };
    (report, findings)
}

/// `surely` is the outcome at the reference speedup if nothing is saved that was only probably in a request's way.
fn curve_of(
    group: &Group,
    (before, after, surely): (&Ranked, &[Ranked; 3], &Ranked),
    share: Share,
    rivals: usize,
) -> Curve {
    let [.., last] = after;
    let (gain, critical) = (before.gain(last), |tail| critical_value(tail, group.freedom()));
    // The target's samples are few or many, and all requests' shares rest on them.
    let sides = |point: f64, error: f64, tail: f64| {
        let noise = (critical(tail) * error).hypot(point * share.relative_margin());
        let doubtful = if gain > 0.0 { point * (1.0 - before.gain(surely) / gain).clamp(0.0, 1.0) } else { 0.0 };
        (point - noise - doubtful, point + noise)
    };
    let point = |(&speedup, after): (&u8, &Ranked)| {
        let gain = before.gain(after);
        let (low, high) = sides(gain, before.error_of_gain(after), TAIL);
        CurvePoint { speedup, gain, low, high, measured: gain, experiments: 0 }
    };
    Curve {
        points: SPEEDUPS.iter().zip(after).map(point).collect(),
        quoted: SPEEDUPS.len() - 1,
        strict: sides(gain, before.error_of_gain(last), TAIL / rivals as f64),
        leverage: (gain / f64::from(REFERENCE_SPEEDUP)).clamp(f64::MIN_POSITIVE, 1.0),
        experiments: (group.freedom() as usize + 1, 0),
        basis: Basis::Replayed,
        ..Curve::default()
    }
}
