//! What the journal keeps of the catalogue: the targets, the tree of calls, and the time that no target covers.

use super::quotes::Quotes;
use super::{Catalogue, GENERATED, UNKNOWN, python};
use crate::symbols::{Role, Site};
use causal_analysis::record::{ByRank, Calls, MOST_LISTED, Summary, Target, TargetKind, TargetStats};
use causal_engine::Nanos;
use causal_engine::shared::{Frame, Shared};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;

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
        self.summarise_kernels(shared, summary);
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

    fn summarise_kernels(&mut self, shared: &Shared, summary: &mut Summary) {
        let (mut root, mut files, mut by_rank) = (None, Quotes::default(), HashMap::<_, Vec<_>>::new());
        for (kernel, rank, time) in shared.job.device_times().filter(|_| shared.job.size() > 1) {
            by_rank.entry(kernel).or_default().push((rank, time));
        }
        for (index, kernel) in shared.kernels.iter() {
            let Some(Some(name)) = self.kernels.get(&index).cloned().filter(|_| kernel.runs.load(Relaxed) > 0) else {
                continue;
            };
            let frames =
                kernel.launch_site.iter().map(|frame| Frame(frame.load(Relaxed))).take_while(|frame| frame.0 != 0);
            let describe = |frame: Frame| match python::code_at(shared, frame) {
                Some((code, line)) => code.line(line),
                None => self.load(shared, frame.module())?.binary.as_ref()?.describe(frame.file_address()),
            };
            // A compiler's launch stub has the kernel's name; the line that called it is the one to show. So it is
            // for a library without lines.
            let is_stub = |site: &Site| {
                site.function.as_ref().is_some_and(|function| function.contains("__device_stub") || *function == name)
            };
            let launch = frames.filter_map(describe).find(|site| !is_stub(site) && site.line.is_some());
            let (time, target) = (kernel.device_time.load(Relaxed), Target { kind: TargetKind::Kernel, name });
            summary.sampled_ns = summary.sampled_ns.saturating_add(time);
            add_kernel(&mut summary.calls, &mut root, &target, time);
            let is_member = self.words_for(&target) != 0;
            for group in summary.targets.iter_mut().filter(|stats| is_member && stats.target.kind == TargetKind::Group)
            {
                // Its share of the host's work says nothing of a kernel.
                (group.computing_ns, group.active_ns) = (group.computing_ns.saturating_add(time), 0);
            }
            summary.targets.push(TargetStats {
                symbol: Some(String::from_utf8_lossy(&shared.text.name_of(kernel)).into())
                    .filter(|symbol| *symbol != target.name),
                target,
                samples: kernel.runs.load(Relaxed),
                computing_ns: time,
                active_ns: time,
                own_ns: time,
                source: launch.as_ref().and_then(|site| files.line(site.file.as_ref()?, site.line?)),
                launched_from: launch.and_then(|site| Some(format!("{}:{}", site.file?, site.line?))),
                host_wait_ns: kernel.host_wait.load(Relaxed),
                by_rank: ByRank::of(by_rank.remove(&index).unwrap_or_default()),
                ..TargetStats::default()
            });
        }
    }
}

/// Adds a kernel under the device's node, which is made for the first.
fn add_kernel(calls: &mut Calls, root: &mut Option<usize>, kernel: &Target, time: Nanos) {
    let mut add = |parent, target, time| {
        calls.nodes.push((parent, calls.places.len(), time, time));
        calls.places.push(target);
        calls.nodes.len()
    };
    let root = *root.get_or_insert_with(|| add(0, Target { kind: TargetKind::Function, name: "device".into() }, 0));
    add(root, kernel.clone(), time);
    calls.nodes[root - 1].2 = calls.nodes[root - 1].2.saturating_add(time);
}
