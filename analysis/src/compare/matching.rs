//! Finds each target and progress point of one build again in another, although an edit moves line numbers.

use crate::record::{Metric, TargetKind};
use crate::report::{Finding, PointReport, Report};
use crate::words::split_location;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

/// A target that was sampled, tried, or both.
pub(super) struct Place<'a> {
    pub(super) kind: TargetKind,
    pub(super) name: &'a str,
    function: Option<&'a str>,
    source: Option<&'a str>,
    /// Its samples and its time, over the whole profile.
    pub(super) cost: Option<(u64, f64)>,
}

impl Place<'_> {
    /// Without its folders, since the two builds may come from two checkouts.
    fn file(&self) -> Option<&str> {
        let (file, _) = split_location(self.name).filter(|_| self.kind == TargetKind::Line)?;
        file.rsplit('/').next()
    }

    fn line(&self) -> Option<u32> {
        split_location(self.name).map(|(_, line)| line)
    }
}

/// Every target of `report`, in order of line.
pub(super) fn places(report: &Report) -> Vec<Place<'_>> {
    let mut places = BTreeMap::new();
    for Finding { kind, target, function, source, .. } in report.ranked() {
        let (function, source) = (function.as_deref(), source.as_deref().map(str::trim));
        places.insert((*kind, target), Place { kind: *kind, name: target, function, source, cost: None });
    }
    for stats in &report.hot {
        let (kind, name) = (stats.target.kind, &stats.target.name);
        let (function, source) = (stats.function.as_deref(), stats.source.as_deref().map(str::trim));
        let cost = Some((stats.samples, stats.computing_ns as f64 + stats.waiting_ns as f64));
        places.insert((kind, name), Place { kind, name, function, source, cost });
    }
    let mut places: Vec<_> = places.into_values().collect();
    places.sort_by_key(Place::line);
    places
}

/// Pairs of items, made in rounds from the surest evidence to the weakest. No item is paired twice.
struct Pairs<'a, T> {
    before: &'a [T],
    after: &'a [T],
    partners: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl<'a, T> Pairs<'a, T> {
    fn new(before: &'a [T], after: &'a [T]) -> Self {
        Pairs { before, after, partners: vec![None; before.len()], taken: vec![false; after.len()] }
    }

    /// Pairs in order the free items that share a key, if both sides have as many. Otherwise it would be a guess.
    fn by<K: Hash + Eq>(mut self, key: impl Fn(&'a T) -> Option<K>) -> Self {
        let mut groups: HashMap<K, (Vec<usize>, Vec<usize>)> = HashMap::new();
        for (index, item) in self.before.iter().enumerate().filter(|&(index, _)| self.partners[index].is_none()) {
            key(item).into_iter().for_each(|key| groups.entry(key).or_default().0.push(index));
        }
        for (index, item) in self.after.iter().enumerate().filter(|&(index, _)| !self.taken[index]) {
            key(item).into_iter().for_each(|key| groups.entry(key).or_default().1.push(index));
        }
        for (before, after) in groups.into_values().filter(|(before, after)| before.len() == after.len()) {
            for (old, new) in before.into_iter().zip(after) {
                (self.partners[old], self.taken[new]) = (Some(new), true);
            }
        }
        self
    }

    fn finish(self) -> Vec<(&'a T, Option<&'a T>)> {
        self.before.iter().zip(self.partners).map(|(old, new)| (old, new.map(|new| &self.after[new]))).collect()
    }
}

/// A target by its kind and name.
type Key<'a> = (TargetKind, &'a str);

/// Which target became which.
pub(super) struct Matches<'a> {
    /// Every old target, with what it became.
    pub(super) forward: HashMap<Key<'a>, (&'a Place<'a>, Option<&'a Place<'a>>)>,
    /// What each new target was, if anything.
    pub(super) backward: HashMap<Key<'a>, &'a Place<'a>>,
}

pub(super) fn targets<'a>(before: &'a [Place<'a>], after: &'a [Place<'a>]) -> Matches<'a> {
    let pairs = Pairs::new(before, after)
        .by(|place| (place.kind != TargetKind::Line).then_some((place.kind, place.name)))
        // A line that only moved.
        .by(|place| Some((place.file()?, place.function, place.source?)))
        // A line that was edited where it stood.
        .by(|place| Some((place.kind, place.name, place.function)))
        .by(|place| Some((place.file()?, place.line(), place.function)))
        // A line that was edited and moved.
        .by(|place| Some((place.file()?, place.function?)))
        .finish();
    Matches {
        forward: pairs.iter().map(|&(was, now)| ((was.kind, was.name), (was, now))).collect(),
        backward: pairs.iter().filter_map(|&(was, now)| Some(((was.kind, now?.name), was))).collect(),
    }
}

/// An unnamed point is called `file:line`, and an end-to-end point after the executable, so either may change.
pub(super) fn points<'a>(before: &'a Report, after: &'a Report) -> Vec<(&'a PointReport, Option<&'a PointReport>)> {
    let has_one =
        |report: &Report, metric| report.progress_points.iter().filter(|p| p.stats.metric == metric).count() == 1;
    let mut single = vec![Metric::Throughput, Metric::Latency];
    single.retain(|&metric| has_one(before, metric) && has_one(after, metric));
    Pairs::new(&before.progress_points, &after.progress_points)
        .by(|point| Some((&point.stats.name, point.stats.metric)))
        .by(|point| single.contains(&point.stats.metric).then_some(point.stats.metric))
        .finish()
}
