//! Adds up the summaries of several runs.

use super::calls::Tree;
use crate::record::{Health, HitCount, Placebo, PointStats, Region, Run, Summary, Target, TargetStats};
use crate::report::{Coverage, Finding};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

/// The sum of the runs' summaries.
#[derive(Default)]
pub struct Totals {
    /// Hottest first.
    pub targets: Vec<TargetStats>,
    /// Largest first.
    pub regions: Vec<Region>,
    /// The identities of those that only make load for the others.
    pub generators: HashSet<String>,
    pub sampled_ns: u64,
    pub points: Vec<PointStats>,
    pub hit_counts: Vec<HitCount>,
    pub names: BTreeMap<String, String>,
    pub health: Health,
    pub calls: Tree,
    pub placebos: Vec<Placebo>,
    covered_ns: u64,
    uncovered_ns: BTreeMap<String, u64>,
    places: HashMap<Target, usize>,
    /// For each target, the part of `sampled_ns` in which it was in scope.
    in_scope_ns: HashMap<Target, f64>,
}

impl Totals {
    pub fn of(runs: &[&Run]) -> Totals {
        let mut totals = Totals {
            calls: Tree::of(runs),
            placebos: runs.iter().flat_map(|run| run.placebos.clone()).collect(),
            ..Totals::default()
        };
        let mut targets = BTreeMap::new();
        let mut regions = BTreeMap::new();
        let mut points = BTreeMap::new();
        let mut hit_counts = BTreeMap::new();
        let (mut stolen, mut preempted, mut elapsed) = (0.0, 0.0, 0.0);
        // Newest first, so that descriptions are the latest.
        for summary in runs.iter().rev().map(|run| &run.summary) {
            add(&mut totals.sampled_ns, summary.sampled_ns);
            add(&mut totals.covered_ns, summary.covered_ns);
            for (place, &ns) in &summary.uncovered_ns {
                add(totals.uncovered_ns.entry(place.clone()).or_default(), ns);
            }
            for stats in &summary.targets {
                targets
                    .entry(&stats.target)
                    .and_modify(|sum: &mut TargetStats| sum.add(stats))
                    .or_insert_with(|| stats.clone());
            }
            for region in &summary.regions {
                let entry = regions.entry(&region.stats.target);
                entry.and_modify(|sum: &mut Region| sum.add(region)).or_insert_with(|| region.clone());
            }
            for stats in &summary.points {
                let entry = points.entry((&stats.name, stats.metric));
                entry
                    .and_modify(|sum: &mut PointStats| add(&mut sum.visits, stats.visits))
                    .or_insert_with(|| stats.clone());
            }
            for count in &summary.hit_counts {
                let entry = hit_counts.entry((&count.file, count.line, &count.function, count.address));
                entry.and_modify(|sum: &mut HitCount| add(&mut sum.hits, count.hits)).or_insert_with(|| count.clone());
            }
            for (named, name) in &summary.names {
                totals.names.entry(named.clone()).or_insert_with(|| name.clone());
            }
            add_health(&mut totals.health, &summary.health);
            let weight = summary.elapsed_ns.max(1) as f64;
            stolen += summary.health.steal * weight;
            preempted += summary.health.preempted * weight;
            elapsed += weight;
        }
        totals.health.steal = stolen / f64::max(elapsed, 1.0);
        totals.health.preempted = preempted / f64::max(elapsed, 1.0);
        totals.targets = targets.into_values().collect();
        totals.targets.sort_by_key(|stats| Reverse((stats.time_ns(), stats.samples)));
        totals.regions = regions.into_values().collect();
        totals.regions.sort_by_key(|region| Reverse(region.stats.time_ns()));
        totals.generators = super::labels::load_generators(&totals.regions);
        totals.places = totals.targets.iter().enumerate().map(|(place, stats)| (stats.target.clone(), place)).collect();
        let in_scope = while_in_scope(runs, |summary| summary.sampled_ns);
        totals.in_scope_ns = in_scope.into_iter().map(|(target, ns)| (target.clone(), ns)).collect();
        totals.points = points.into_values().collect();
        totals.hit_counts = hit_counts.into_values().collect();
        totals
    }

    pub fn coverage(&self) -> Option<Coverage> {
        let all = self.uncovered_ns.values().fold(self.covered_ns as f64, |all, &ns| all + ns as f64);
        let mut rest: Vec<_> =
            self.uncovered_ns.iter().map(|(place, &ns)| (place.clone(), 100.0 * ns as f64 / all)).collect();
        rest.sort_by(|a, b| b.1.total_cmp(&a.1));
        (all > 0.0).then(|| Coverage { share: 100.0 * self.covered_ns as f64 / all, rest })
    }

    /// Whether all that was sampled shows that `target`, which looked like work at first, only drives or calls other code.
    pub fn is_driver(&self, target: &Target) -> bool {
        let only_calls = |stats: &TargetStats| stats.only_calls && stats.own_ns > 0 && stats.has_little_own_work();
        self.stats_of(target).is_some_and(|stats| stats.is_driver() || only_calls(stats))
    }

    /// Whether most of a target's time is in a program that only makes load.
    pub fn is_in_load_generator(&self, target: &Target) -> bool {
        let times = self.stats_of(target).into_iter().flat_map(|stats| &stats.by_region);
        let lean = times.map(|(region, &ns)| if self.generators.contains(region) { ns as f64 } else { -(ns as f64) });
        lean.sum::<f64>() > 0.0
    }

    pub fn stats_of(&self, target: &Target) -> Option<&TargetStats> {
        self.places.get(target).map(|&place| &self.targets[place])
    }

    /// The same for a region too.
    pub fn subject(&self, target: &Target) -> Option<&TargetStats> {
        let region = || self.regions.iter().map(|region| &region.stats).find(|stats| stats.target == *target);
        self.stats_of(target).or_else(region)
    }

    /// The load of what takes all of the program's time: one core's, or what a CPU quota leaves of that.
    pub fn most_load(&self) -> f64 {
        self.health.cpu_quota.filter(|cores| (0.001..1.0).contains(cores)).unwrap_or(1.0)
    }

    /// Whether a target's time is known by region.
    pub fn has_regions(&self, target: &Target) -> bool {
        self.stats_of(target).is_some_and(|stats| !stats.by_region.is_empty())
    }

    /// The part of the sampled time for which a target was in scope.
    pub fn in_scope(&self, target: &Target) -> f64 {
        self.in_scope_ns.get(target).map(|ns| ns / self.sampled_ns as f64).filter(|part| *part > 0.0).unwrap_or(1.0)
    }

    /// Adds where the target is and how hot it was.
    pub fn describe(&self, target: &Target, finding: Finding) -> Finding {
        let Some(stats) = self.subject(target) else { return finding };
        let (time, sampled) = (stats.time_ns() as f64, self.in_scope_ns.get(target).copied().unwrap_or(0.0));
        let percent = |part: f64, whole: f64| (whole > 0.0).then(|| (100.0 * part / whole).min(100.0));
        Finding {
            function: stats.function.clone(),
            file: stats.file.clone(),
            line: stats.line,
            source: stats.source.clone(),
            share: percent(time, sampled),
            own_share: percent(stats.own_ns as f64, sampled).filter(|_| stats.own_ns > 0 || stats.squares > 0),
            call_path: self.calls.path_to(target),
            waiting_share: percent(stats.waiting_ns as f64, time),
            launched_from: stats.launched_from.clone(),
            host_wait_ns: (target.kind == crate::record::TargetKind::Kernel).then_some(stats.host_wait_ns),
            by_rank: stats
                .by_rank
                .times
                .iter()
                .filter_map(|&(rank, ns)| Some((rank, percent(ns as f64, stats.by_rank.total_ns as f64)?)))
                .collect(),
            ..finding
        }
    }
}

/// For each target, the sum of `amount` over the runs of every scope that has it. The others could not have seen it.
pub fn while_in_scope<'a>(runs: &[&'a Run], amount: fn(&Summary) -> u64) -> HashMap<&'a Target, f64> {
    let mut scopes = BTreeMap::<_, (f64, HashSet<_>)>::new();
    for Run { start, summary, .. } in runs {
        let (sum, targets) = scopes.entry(&start.scope).or_default();
        *sum += amount(summary) as f64;
        targets.extend(summary.subjects().map(|stats| &stats.target));
    }
    let mut sums = HashMap::new();
    for (sum, targets) in scopes.into_values() {
        targets.into_iter().for_each(|target| *sums.entry(target).or_default() += sum);
    }
    sums
}

/// Drops repeats and keeps the order.
pub fn distinct(mut sentences: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    sentences.retain(|sentence| seen.insert(sentence.clone()));
    sentences
}

/// The counts come from files, so they may be anything.
fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

fn add_health(sum: &mut Health, older: &Health) {
    if sum.backend.is_empty() {
        sum.backend.clone_from(&older.backend);
        sum.sampling_period_ns = older.sampling_period_ns;
        sum.sample_cost_ns = older.sample_cost_ns;
    }
    sum.add_counts(older);
    sum.add_faults(older);
    sum.warnings.extend(older.warnings.iter().cloned());
}
