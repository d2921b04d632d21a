//! Recasts our experiments in the terms that upstream's tools and the Coz viewer know.
//!
//! They pool by target, point and speedup, and compare each pool with the same target's pool at 0%. Our baselines
//! serve every target, so each target gets copies of the baselines next to its experiments. They also know one
//! duration per experiment, where each of our points has a window of its own, so each window becomes an experiment.

use crate::record::{Experiment, Metric, PointWindow, Profile, Run, Target, TargetKind};
use crate::report::{Report, Verdict};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// One progress point in one experiment, under the target that it is exported for.
pub(crate) struct Window<'a> {
    pub(crate) target: &'a Target,
    pub(crate) experiment: &'a Experiment,
    pub(crate) point: &'a PointWindow,
    /// The point's name, made unique: those readers pool by name alone.
    pub(crate) name: Cow<'a, str>,
}

impl Window<'_> {
    /// Both readers divide this by the visits. For latency they assume a whole number of requests in flight, so
    /// the requests are laid end to end, one in flight throughout, which gives exactly the mean latency.
    pub(crate) fn duration_ns(&self) -> u64 {
        duration_ns(self.point)
    }
}

fn duration_ns(point: &PointWindow) -> u64 {
    match point.metric {
        Metric::Throughput => point.virtual_ns,
        Metric::Latency | Metric::Tail(_) => point.in_flight_ns,
    }
}

/// A window's place: its run, its experiment in that run, and its point in that experiment.
type Place = (usize, usize, usize);

/// Each run that counts, with its windows in order of time.
pub(crate) fn windows<'a>(profile: &'a Profile, report: &Report) -> Vec<(&'a Run, Vec<Window<'a>>)> {
    let runs = crate::estimate::admitted(profile);
    let paced = report.results.iter().filter(|finding| matches!(finding.verdict, Verdict::Paced | Verdict::Withheld));
    let by_clients = report
        .progress_points
        .iter()
        .filter(|point| point.busy_time_only)
        .map(|point| (point.stats.name.as_str(), point.stats.metric));
    let paced: HashSet<_> =
        paced.map(|finding| (finding.progress_point.as_str(), finding.metric)).chain(by_clients).collect();

    // A region is no place in the code, which is all that those readers can show.
    let is_exported = |(_, it): &(usize, &&Experiment)| !it.is_control() && it.target.kind != TargetKind::Region;
    let mut chosen: BTreeSet<(Place, &Target)> = BTreeSet::new();
    let mut by_point: BTreeMap<_, (Vec<Place>, Vec<Place>)> = BTreeMap::new();
    for (r, (run, experiments)) in runs.iter().enumerate() {
        for (e, experiment) in experiments.iter().enumerate().filter(is_exported) {
            for (p, point) in
                experiment.points.iter().enumerate().filter(|(_, point)| duration_ns(point) > 0 && run.counts(point))
            {
                let key = (point.name.as_str(), point.metric);
                let (baselines, sped_up) = by_point.entry(key).or_default();
                match experiment.speedup {
                    // Another tool's runs have their own baselines already.
                    _ if run.start.imported_from.is_some() => drop(chosen.insert(((r, e, p), &experiment.target))),
                    0 => baselines.push((r, e, p)),
                    // Other readers would show the false gain of a paced program, or a withheld one, as real.
                    _ if paced.contains(&key) => {}
                    _ => sped_up.push((r, e, p)),
                }
            }
        }
    }
    let target_at = |(r, e, _): Place| -> &'a Target { &runs[r].1[e].target };
    for (baselines, sped_up) in by_point.values() {
        let mut lent = vec![false; baselines.len()];
        for &place in sped_up {
            chosen.insert((place, target_at(place)));
            for index in neighbours(baselines, place) {
                chosen.insert((baselines[index], target_at(place)));
                lent[index] = true;
            }
        }
        let spare = baselines.iter().zip(lent).filter(|&(&place, lent)| !lent && !target_at(place).name.is_empty());
        chosen.extend(spare.map(|(&place, _)| (place, target_at(place))));
    }

    let mut exported: Vec<_> = runs.iter().map(|&(run, _)| (run, Vec::new())).collect();
    for ((r, e, p), target) in chosen {
        let experiment = runs[r].1[e];
        let point = &experiment.points[p];
        let clashes = point.metric == Metric::Latency && by_point.contains_key(&(&*point.name, Metric::Throughput));
        let name = if clashes { format!("{} (latency)", point.name).into() } else { Cow::from(&point.name) };
        exported[r].1.push(Window { target, experiment, point, name });
    }
    exported
}

/// The baselines just before and after `place`: those of its own run, unless it has none, as in end-to-end mode.
fn neighbours(baselines: &[Place], place: Place) -> impl Iterator<Item = usize> {
    let after = baselines.partition_point(|&baseline| baseline < place);
    let nearest = after.saturating_sub(1)..baselines.len().min(after + 1);
    let has_its_own = nearest.clone().any(|index| baselines[index].0 == place.0);
    nearest.filter(move |&index| !has_its_own || baselines[index].0 == place.0)
}
