//! What the journal keeps of the catalogue: the targets, the tree of calls, and the time that no target covers.

use super::quotes::Quotes;
use super::{Catalogue, GENERATED, UNKNOWN, python};
use crate::symbols::Role;
use causal_analysis::record::{ByRank, Calls, MOST_LISTED, Summary, TargetKind, TargetStats};
use causal_engine::Nanos;
use causal_engine::shared::Shared;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

const MOST_NODES: usize = 3000;
/// A target with one part in so many of the time is listed, however many there are.
const LISTED_SHARE: Nanos = 2000;
/// Of the places that no target covers, only so many are named.
const MOST_UNCOVERED: usize = 12;

impl Catalogue<'_> {
    pub fn summarise(&mut self, shared: &Shared, summary: &mut Summary) {
        let chosen = self.choose();
        summary.binaries = self.binaries();
        (summary.sampled_ns, summary.work_ns) = (self.sampled, self.work.0);
        summary.targets = self.targets(shared, &chosen);
        summary.regions = self.summarise_regions(shared);
        summary.calls = self.pruned_calls();
        summary.uncovered_ns = self.uncovered(&chosen);
        self.summarise_devices(shared, summary);
        summary.covered_ns =
            summary.uncovered_ns.values().fold(summary.sampled_ns, |rest, &ns| rest.saturating_sub(ns));
        summary.targets.sort_by_key(|stats| Reverse(stats.time_ns()));
        let named = summary.targets.iter_mut().map(|stats| &mut stats.target).chain(&mut summary.calls.places);
        named.for_each(|target| self.rename(target));
        let binaries = self.modules.values().filter_map(|loaded| loaded.binary.as_ref());
        summary.health.warnings.extend(binaries.flat_map(|binary| binary.warnings()));
        let sampled = self.modules.values().filter(|loaded| loaded.is_sampled);
        summary.health.warnings.extend(sampled.filter_map(|loaded| self.profiler.displaced.loss_of(&loaded.path)));
    }

    /// Callers are listed too: a later run may try one, and its share is over all runs.
    fn targets(&mut self, shared: &Shared, chosen: &[bool]) -> Vec<TargetStats> {
        let is_listed = |&index: &usize| {
            let entry = &self.entries[index];
            let is_target = match entry.site.role {
                Role::Target | Role::Whole => true,
                Role::Unnamed => entry.own > 0,
                Role::Outside | Role::System => chosen[index],
            };
            entry.site.target.kind != TargetKind::Region && ((is_target && entry.heat.samples > 0) || entry.tried)
        };
        let mut listed: Vec<usize> = (0..self.entries.len()).filter(is_listed).collect();
        listed.sort_by_key(|&index| Reverse(self.entries[index].heat.total()));
        let (mut files, mut counts, mut targets) = (Quotes::default(), [0; 2], Vec::new());
        for index in listed {
            let (count, entry) = (&mut counts[usize::from(chosen[index])], &self.entries[index]);
            *count += 1;
            if *count > MOST_LISTED && !entry.tried && entry.heat.total() < self.sampled / LISTED_SHARE {
                continue;
            }
            let times = self.times_by_region(entry);
            let entry = &mut self.entries[index];
            let busiest = entry.modules.iter().max_by_key(|&(_, time)| time);
            let (site, module) = (&entry.site, busiest.and_then(|(module, _)| self.modules.get(module)));
            targets.push(TargetStats {
                target: site.target.clone(),
                binary: module.map(|loaded| loaded.known_as.to_string_lossy().into()),
                function: site.function.clone(),
                file: site.file.clone(),
                line: site.line,
                source: entry.source.get_or_insert_with(|| files.line(site.file.as_ref()?, site.line?)).clone(),
                only_calls: !chosen[index],
                symbol: entry.first_met.and_then(|(frame, _)| python::symbol_at(shared, frame)),
                by_rank: ByRank::of(entry.by_rank.clone()),
                ..times
            });
        }
        targets
    }

    fn pruned_calls(&self) -> Calls {
        let (mut calls, mut places) = (Calls::default(), HashMap::new());
        for (parent, node) in self.calls.heaviest(MOST_NODES) {
            let place = *places.entry(node.entry).or_insert_with(|| {
                calls.places.push(self.entries[node.entry].site.target.clone());
                calls.places.len() - 1
            });
            calls.nodes.push((parent.map_or(0, |parent| parent + 1), place, node.total, node.own));
            calls.by_region.push(self.by_name(&node.by_region));
        }
        calls
    }

    fn uncovered(&self, chosen: &[bool]) -> BTreeMap<String, Nanos> {
        let mut places: BTreeMap<String, Nanos> = BTreeMap::new();
        // With a scope of the user's that found something, what lies outside it is told by its binary.
        let is_by_binary = (self.scope.names_code() || self.scope.has_binary_patterns()) && chosen.contains(&true);
        for node in self.calls.uncovered(|entry| chosen[entry]).filter(|node| node.own > 0) {
            let callers = std::iter::successors(Some(node), |node| Some(&self.calls.nodes[node.parent?]));
            let mut sites = callers.map(|node| &self.entries[node.entry].site);
            let binary = sites.clone().last();
            let site = sites.find(|site| !is_by_binary && site.role != Role::System).or(binary);
            let name = match site.map_or(UNKNOWN, |site| site.function.as_deref().unwrap_or(&site.target.name)) {
                GENERATED => "generated code, such as a JIT compiler's".into(),
                name => name.to_owned(),
            };
            let time = places.entry(name).or_default();
            *time = time.saturating_add(node.own);
        }
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_by_key(|&(_, time)| Reverse(time));
        let others = places
            .split_off(places.len().min(MOST_UNCOVERED))
            .into_iter()
            .map(|(_, time)| time)
            .reduce(Nanos::saturating_add);
        places.into_iter().chain(others.map(|time| ("other code".into(), time))).collect()
    }
}
