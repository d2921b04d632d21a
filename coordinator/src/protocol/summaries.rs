//! Adds up the totals of hosts that ran side by side. Lengths of time stay those of the first.

use causal_analysis::record::{Calls, Health, Summary};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// However many hosts there are, a summary has at most so many of each thing.
const MOST_TARGETS: usize = 3000;
const MOST_OTHERS: usize = 4096;
const MOST_WARNINGS: usize = 32;

fn add_to(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

pub(super) fn add(sum: &mut Summary, more: Summary) {
    add_to(&mut sum.sampled_ns, more.sampled_ns);
    add_to(&mut sum.work_ns, more.work_ns);
    add_to(&mut sum.metered_ns, more.metered_ns);
    add_to(&mut sum.covered_ns, more.covered_ns);
    sum.work_by_rank.add(&more.work_by_rank);
    for (place, ns) in more.uncovered_ns {
        add_to(sum.uncovered_ns.entry(place).or_default(), ns);
    }
    merge_by(&mut sum.binaries, more.binaries, |binary| binary.path.clone(), |_, _| {});
    merge_by(
        &mut sum.targets,
        more.targets,
        |stats| stats.target.clone(),
        |sum, more| {
            sum.add(&more);
            sum.by_rank.add(&more.by_rank);
            sum.source = sum.source.take().or(more.source);
        },
    );
    sum.targets.sort_by_key(|stats| Reverse(stats.time_ns()));
    sum.targets.truncate(MOST_TARGETS);
    merge_by(&mut sum.regions, more.regions, |region| region.stats.target.clone(), |sum, more| sum.add(&more));
    sum.regions.truncate(MOST_OTHERS);
    let point = |stats: &causal_analysis::record::PointStats| (stats.name.clone(), stats.metric);
    merge_by(&mut sum.points, more.points, point, |sum, more| add_to(&mut sum.visits, more.visits));
    let place = |count: &causal_analysis::record::HitCount| (count.file.clone(), count.function.clone(), count.address);
    merge_by(&mut sum.hit_counts, more.hit_counts, place, |sum, more| add_to(&mut sum.hits, more.hits));
    sum.points.truncate(MOST_OTHERS);
    sum.hit_counts.truncate(MOST_OTHERS);
    let room = MOST_OTHERS.saturating_sub(sum.names.len());
    more.names.into_iter().take(room).for_each(|(named, name)| _ = sum.names.entry(named).or_insert(name));
    sum.neighbours.extend(more.neighbours);
    sum.neighbours.sort_by(|first, second| second.busy.total_cmp(&first.busy));
    sum.neighbours.truncate(MOST_WARNINGS);
    sum.calls = merged_calls([&sum.calls, &more.calls]);
    add_health(&mut sum.health, more.health);
}

fn add_health(sum: &mut Health, more: Health) {
    sum.add_counts(&more);
    sum.steal = sum.steal.max(more.steal);
    sum.preempted = sum.preempted.max(more.preempted);
    for (known, more) in [(&mut sum.withheld, more.withheld), (&mut sum.warnings, more.warnings)] {
        for sentence in more {
            if known.len() < MOST_WARNINGS && !known.contains(&sentence) {
                known.push(sentence);
            }
        }
    }
}

fn merged_calls(both: [&Calls; 2]) -> Calls {
    let mut nodes = causal_analysis::estimate::merge_calls(both);
    let mut order: Vec<usize> = (0..nodes.len()).collect();
    // The sort is stable, so a node that is as heavy as its parent stays behind it.
    order.sort_by_key(|&index| Reverse(nodes[index].total_ns));
    let (mut calls, mut numbers, mut places) = (Calls::default(), HashMap::new(), BTreeMap::new());
    for index in order.into_iter().take(MOST_TARGETS) {
        let node = std::mem::take(&mut nodes[index]);
        let Some(parent) = node.parent.map_or(Some(0), |parent| numbers.get(&parent).copied()) else { continue };
        let place = *places.entry(node.target).or_insert_with_key(|target| {
            calls.places.push(target.clone());
            calls.places.len() - 1
        });
        calls.nodes.push((parent, place, node.total_ns, node.own_ns));
        calls.by_region.push(node.by_region);
        numbers.insert(index, calls.nodes.len());
    }
    calls
}

/// Adds `more` to the items with the same key, and keeps the others. The result is in the order of the keys.
pub(super) fn merge_by<T, K: Ord>(sum: &mut Vec<T>, more: Vec<T>, key: impl Fn(&T) -> K, add: impl Fn(&mut T, T)) {
    let mut merged = BTreeMap::new();
    for item in sum.drain(..).chain(more) {
        match merged.entry(key(&item)) {
            std::collections::btree_map::Entry::Vacant(place) => _ = place.insert(item),
            std::collections::btree_map::Entry::Occupied(mut known) => add(known.get_mut(), item),
        }
    }
    sum.extend(merged.into_values());
}
