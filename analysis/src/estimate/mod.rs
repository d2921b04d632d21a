//! From measured windows to ranked gains with intervals. docs/statistics.md explains the method.
//!
//! [`pool`] picks the runs that are alike. Then, for each progress point: [`windows`] gathers what it saw, [`burn_in`] leaves out what carried over, [`pairing`] sets each speedup against the baselines
//! beside it, [`stalls`] leaves out accidents, [`ratio`] measures each speedup, [`gains`] adjusts that for work, [`shape`]
//! fits the [`curve`], [`prices`] works other targets out from each region's [`response`], [`check`] judges the instrument and
//! [`verdict`] concludes. Every step is linear in the experiments. Percentiles come from no experiment, but from single requests: see [`tails`].

mod burn_in;
mod calls;
mod check;
mod curve;
mod findings;
mod foreground;
mod gains;
mod job;
mod labels;
mod likeness;
mod math;
mod neighbours;
mod next;
mod pairing;
mod pool;
mod prices;
mod ranks;
mod ratio;
mod response;
mod shape;
mod stages;
mod stalls;
mod tails;
mod totals;
mod verdict;
mod whole_run;
mod windows;

pub use calls::merge_calls;
pub use pool::{Pool, has_builds};
pub use stages::Stages;
pub use windows::SPOILING_STEAL;

use crate::record::{Inferred, Metric, Percentile, Placebo, PointStats, Profile, Run};
use crate::report::{CurvePoint, Finding, LeftOut, PointReport, Report, SCHEMA, Verdict};
use check::{Judgement, Trust};
use curve::Standard;
use findings::Findings;
use std::collections::{HashMap, HashSet};
use tails::Tails;
use totals::Totals;
use windows::{Gathered, Point, Sums, Treatment};

/// The speedup at which targets are compared, where the experiments reach that far.
pub const REFERENCE_SPEEDUP: u8 = 50;

/// Targets that were not tried are priced at only so many progress points.
const MOST_PRICED: usize = 4;

/// Estimates, judges and ranks every target.
pub fn analyse(profile: &Profile) -> Report {
    estimate(profile, &Pool::of(profile))
}

/// As [`analyse`], for runs that are known to be of one [`Pool`].
pub fn analyse_pooled(profile: &Profile) -> Report {
    estimate(profile, &Pool::whole(&profile.runs))
}

fn estimate(profile: &Profile, pool: &Pool) -> Report {
    let mut warnings = profile.notices.clone();
    let (runs, subject, left_out) = (&pool.runs, pool.until_subject().last(), pool.left_out(profile));
    warnings.extend(left_out.iter().map(LeftOut::warning));
    if runs.iter().any(|run| run.start.slowdown.is_none() && !run.experiments.is_empty()) {
        warnings.push(
            "This profile is from an earlier release or another tool, which did not check its instrument on the program. Its intervals cover only noise, and its gains can be far off. Profile the program again for checked ones.".into(),
        );
    }
    let totals = Totals::of(runs);
    warnings.extend(totals.health.warnings.iter().cloned());
    warn_of_several_hosts(runs, &mut warnings);
    let (gathered, _) = gather(runs, &mut warnings);

    let (mut ranked, mut points, mut limits, mut paths) = (Vec::new(), Vec::new(), Vec::new(), HashMap::new());
    let mut in_order: Vec<_> = gathered.points.iter().collect();
    in_order.sort_by_key(|point| (point.automatic, std::cmp::Reverse(point.visits)));
    let tails = Tails::of(runs, subject.copied());
    let mut busy_time = tails.busy_time(&totals);
    for (place, point) in in_order.into_iter().enumerate() {
        let mut own_warnings = Vec::new();
        let (report, mut findings) =
            analyse_point(point, (runs, &gathered), &totals, place < MOST_PRICED, &mut own_warnings);
        if point.is_replies() && busy_time.is_some() {
            // Unless experiments found how many more replies there would be, the samples say all that they could.
            if report.busy_time_only || !findings.targets.iter().any(|(it, _)| it.verdict == Verdict::WorthOptimising) {
                continue;
            }
            busy_time = None;
        }
        warnings.append(&mut own_warnings);
        findings.limits.sort_by(|a, b| limit_rank(&b.finding).total_cmp(&limit_rank(&a.finding)));
        let all =
            findings.targets.iter_mut().map(|(it, _)| it).chain(findings.limits.iter_mut().map(|it| &mut it.finding));
        all.for_each(|finding| (finding.progress_point, finding.metric) = (point.name.to_owned(), point.metric));
        ranked.extend(findings.targets.into_iter().map(|(finding, bound)| (point.automatic, finding, bound)));
        limits.extend(findings.limits);
        paths.insert((point.name, point.metric), findings.paths);
        points.push(report);
    }
    let percentile = profile.percentile.or(subject.and_then(|run| run.start.percentile)).unwrap_or(Percentile::USUAL);
    for (report, findings) in busy_time.into_iter().chain(tails.conclude(percentile, &totals)) {
        let PointStats { name, metric, automatic, .. } = &report.stats;
        let label = |finding| Finding { progress_point: name.clone(), metric: *metric, ..finding };
        ranked.extend(findings.into_iter().map(|(finding, bound)| (*automatic, label(finding), bound)));
        points.push(report);
    }
    ranked.sort_by(|a, b| {
        let class = |(automatic, finding, _): &(bool, Finding, f64)| {
            let (is_tail, verdict) = (matches!(finding.metric, Metric::Tail(_)), verdict::precedence(finding.verdict));
            (is_tail, *automatic, finding.only_calls, finding.in_load_generator, verdict)
        };
        let share = |finding: &Finding| finding.share.unwrap_or(0.0);
        class(a).cmp(&class(b)).then(b.2.total_cmp(&a.2)).then(share(&b.1).total_cmp(&share(&a.1)))
    });
    let results: Vec<Finding> = ranked.into_iter().map(|(_, finding, _)| finding).collect();
    let (coverage, mut calls) = (totals.coverage(), totals.calls.nodes);
    let leading = results.first().and_then(|best| paths.remove(&(best.progress_point.as_str(), best.metric)));
    calls.iter_mut().zip(leading.unwrap_or_default()).for_each(|(call, price)| call.headline = price);

    let mut report = Report {
        schema: SCHEMA,
        progress_points: in_order_of_results(points, &totals.points, &results),
        results,
        limits,
        command: subject.map(|run| run.start.command.clone()).unwrap_or_default(),
        runs: runs.len(),
        left_out,
        experiments: gathered.experiments,
        coverage,
        ranks: subject.and_then(|run| ranks::balance(run)),
        calls,
        problems: Vec::new(),
        next_command: None,
        hot: totals.targets.into_iter().filter(|stats| !stats.only_calls && !stats.is_driver()).collect(),
        sampled_ns: totals.sampled_ns,
        hit_counts: totals.hit_counts,
        names: totals.names,
        health: crate::record::Health { warnings: totals::distinct(warnings), ..totals.health },
    };
    next::advise(&mut report, pool.until_subject());
    report
}

/// The runs that [`analyse`] pools, each with those of its experiments that count.
pub(crate) fn admitted(profile: &Profile) -> Vec<(&Run, Vec<&crate::record::Experiment>)> {
    let runs = Pool::of(profile).runs;
    let mut admitted: Vec<_> = runs.iter().map(|&run| (run, Vec::new())).collect();
    let (gathered, unsettled) = gather(&runs, &mut Vec::new());
    for (index, _, experiment) in gathered.admitted.into_iter().filter(|(_, position, _)| !unsettled.contains(position))
    {
        admitted[index].1.push(experiment);
    }
    admitted
}

/// The windows that count, and the positions of the experiments in which the program had not settled.
fn gather<'a>(runs: &[&'a Run], warnings: &mut Vec<String>) -> (Gathered<'a>, HashSet<usize>) {
    let (mut gathered, mut unsettled) = (Gathered::from(runs, warnings), HashSet::new());
    gathered.points.iter_mut().for_each(|point| burn_in::settle(point, &gathered.targets, &mut unsettled));
    (gathered, unsettled)
}

/// Regions are listed by their gain, and where none is quoted by how busy they are.
fn limit_rank(finding: &Finding) -> f64 {
    finding.headline.map_or(finding.busy.unwrap_or(0.0), |point| point.gain.midpoint(point.low))
}

fn analyse_point(
    point: &Point,
    (runs, gathered): (&[&Run], &Gathered),
    totals: &Totals,
    prices_all: bool,
    warnings: &mut Vec<String>,
) -> (PointReport, Findings) {
    let judge = |point: &Point| {
        let paired = stalls::pair_without_stalls(point);
        (check::judge(point, &paired, &totals.health), paired)
    };
    let (judgement, paired) = judge(point);
    // No change to a server gives its clients more to ask, but it can leave it more time to spare.
    let busy = judgement.falls_short().then(|| point.in_busy_time()).flatten().map(|busy| judge(&busy));
    let busy = busy.filter(|(judgement, _)| matches!(judgement.trust, Trust::Within(_)));
    let busy_time_only = busy.is_some();
    let (Judgement { mut trust, check, lengthening }, paired) = busy.unwrap_or((judgement, paired));
    let placebos = totals.placebos.iter().filter(|it| (&*it.point, it.metric) == (point.name, point.metric));
    let placebo = placebos.max_by_key(|it| (it.shows_pacing, it.count));
    if placebo.is_some_and(|placebo| placebo.shows_pacing) {
        trust = Trust::Paced;
    }
    let trust = trust.unless_withheld(&totals.health);
    let whole_runs = point.is_whole_run().then_some(&gathered.whole_runs);
    let waits_per_ms = 1e6 * totals.health.waits as f64 / totals.sampled_ns.max(1) as f64;
    let mut measured = gains::measure(point, &paired, whole_runs.map(|runs| runs.lengthening(&paired)), waits_per_ms);
    measured.retain(|gains| !totals.is_driver(gathered.targets[gains.target]));
    measured.iter_mut().flat_map(|gains| &mut gains.load).for_each(|load| *load /= totals.most_load());
    let mut standard = Standard::of(&measured, point.slowdown.is_some());
    let same_work_only = whole_runs.is_some() && totals.health.reads_clock;
    let is_rate = point.metric == Metric::Throughput && !busy_time_only;
    let next_limit = neighbours::next_limit(runs, !matches!(trust, Trust::Within(_))).filter(|_| is_rate);
    let context = verdict::Context {
        measure: match point.metric {
            Metric::Throughput if same_work_only => "the time for the same work",
            Metric::Throughput if whole_runs.is_some() => "the run time",
            Metric::Throughput if busy_time_only => "busy time per reply",
            Metric::Throughput => "time per unit",
            Metric::Latency | Metric::Tail(_) => "latency",
        },
        trust: &trust,
        reference: standard.reference,
        limit: next_limit.as_ref(),
    };

    // A runtime may mark hundreds of points, and most of them interest nobody.
    if !point.automatic || totals.points.iter().all(|stats| stats.automatic) {
        warnings.extend(paired.warning(point.name));
        warnings.extend(check::warning(point.name, &trust));
        warnings.extend(gains::warning(point.name, &measured));
    }
    let measured: Vec<_> = measured.iter().map(|gains| (gathered.targets[gains.target], gains)).collect();
    let findings = findings::conclude(&measured, totals, (&mut standard, &context), prices_all);

    // Only the checks ran at the program's true speed.
    let checks = paired.contrasts.get(&Treatment::Check).into_iter().flatten().map(|contrast| contrast.window);
    let native = [checks.collect::<Vec<_>>()];
    let (baseline_ns, baseline_error_ns) = match whole_runs {
        Some(runs) => runs.length(&paired),
        None if busy_time_only => {
            // Workers are busy side by side, so this is no part of the wall time.
            let all = paired.baselines.iter().flatten().map(|window| window.sums).sum::<Sums>();
            (Some(all.work_ns / all.visits), None)
        }
        None => {
            let (level, error) = ratio::level(if native[0].is_empty() { &paired.baselines } else { &native });
            (level.map(|ns| ns / lengthening), error)
        }
    };
    let report = PointReport {
        stats: PointStats {
            name: point.name.to_owned(),
            metric: point.metric,
            automatic: point.automatic,
            visits: point.visits,
        },
        baseline_ns,
        baseline_error_ns,
        busy_time_only,
        is_capacity: busy_time_only
            || (point.is_replies() && totals.health.has_clients)
            || (point.name == Inferred::PipedData.name() && totals.health.has_remote_input),
        next_limit,
        same_work_only,
        latency: None,
        paced: trust == Trust::Paced,
        check,
        placebo: placebo.map(|&Placebo { pause: speedup, gain, margin, count: experiments, .. }| CurvePoint {
            speedup,
            gain,
            low: gain - margin,
            high: gain + margin,
            measured: gain,
            experiments,
        }),
        burn_in_ns: point.settling.iter().map(|it| it.burn_in_ns).max().unwrap_or(0),
        settling: point.settling.clone(),
        annotations: point.annotations.iter().map(|(&name, &value)| (name.to_owned(), value.clone())).collect(),
    };
    (report, findings)
}

/// Adds the points that were reached but never measured, and puts the point of the best result first.
fn in_order_of_results(mut points: Vec<PointReport>, reached: &[PointStats], results: &[Finding]) -> Vec<PointReport> {
    let measured: HashMap<(String, Metric), usize> = points
        .iter()
        .enumerate()
        .map(|(index, point)| ((point.stats.name.clone(), point.stats.metric), index))
        .collect();
    for stats in reached {
        match measured.get(&(stats.name.clone(), stats.metric)) {
            Some(&index) => points[index].stats.visits = points[index].stats.visits.max(stats.visits),
            None => points.push(PointReport { stats: stats.clone(), ..PointReport::default() }),
        }
    }
    let mut best_place = HashMap::new();
    for (place, finding) in results.iter().enumerate() {
        best_place.entry((finding.progress_point.as_str(), finding.metric)).or_insert(place);
    }
    points.sort_by_cached_key(|point| {
        let place = best_place.get(&(point.stats.name.as_str(), point.stats.metric));
        (place.copied().unwrap_or(usize::MAX), point.stats.automatic)
    });
    points
}

/// In version 1, each host of a job made a run of its own.
fn warn_of_several_hosts(runs: &[&Run], warnings: &mut Vec<String>) {
    let mut first_host = HashMap::new();
    for run in runs.iter().filter(|run| run.start.slowdown.is_none()) {
        let Some(job) = &run.start.job else { continue };
        if *first_host.entry(job).or_insert(&run.start.host) != &run.start.host {
            warnings.push(format!(
                "Job {job} ran on several hosts, and experiments did not cross hosts: each host experimented by itself, so \
                 gains are wrong wherever a rank waits for one on another host. Profile the job again with this release."
            ));
        }
    }
}
