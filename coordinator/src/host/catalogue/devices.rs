//! The devices' part of the catalogue. Each tally of the engine's counts for a kernel, a region and any Python line that launched it.
//!
//! Device time is counted, not sampled, so those three are sums of tallies.

use super::parts::Parts;
use super::quotes::Quotes;
use super::{Catalogue, python};
use crate::planner::Candidate;
use crate::symbols::{Role, Site, demangle};
use causal_analysis::record::{
    ByRank, ByRegion, Calls, DeviceWork, Region, Summary, Target, TargetKind, TargetStats, add_by_region,
};
use causal_engine::shared::{Frame, KernelTally, Shared, Sort};
use causal_engine::{Nanos, digest};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::Ordering::Relaxed;

/// What one tally counts for.
struct Launches {
    /// Each is absent if it is out of scope.
    kernel: Option<Target>,
    line: Option<Target>,
    region: Target,
    /// Its time at the latest digest, and the part that lay between progress visits.
    seen: Nanos,
    active: Parts,
}

#[derive(Default)]
pub(super) struct Devices {
    /// By the index of the tally.
    launches: BTreeMap<usize, Launches>,
    /// What the engine knows each kernel and line by. Several symbols can have one name.
    keys: HashMap<Target, BTreeSet<u64>>,
    pub has_progressed: bool,
}

impl Devices {
    /// Forgets which time lay between visits.
    pub fn await_first_visit(&mut self) {
        self.has_progressed = false;
        self.launches.values_mut().for_each(|launches| launches.active = Parts::default());
    }

    /// The tallies with what they count for.
    fn tallies<'a>(&'a self, shared: &'a Shared) -> impl Iterator<Item = (&'a KernelTally, &'a Launches)> {
        self.launches.iter().filter_map(|(&index, launches)| Some((&**shared.kernels.get(index)?, launches)))
    }

    /// The regions that have something in scope.
    fn regions(&self) -> BTreeSet<&Target> {
        self.launches.values().filter(|it| it.kernel.is_some() || it.line.is_some()).map(|it| &it.region).collect()
    }

    /// The kernels and lines in scope, whether they have run or not.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.keys.keys()
    }
}

fn frames_of(tally: &KernelTally) -> impl Iterator<Item = Frame> {
    tally.launch_site.iter().map(|frame| Frame(frame.load(Relaxed))).take_while(|frame| frame.0 != 0)
}

fn symbol_at(shared: &Shared, index: u32) -> Option<String> {
    Some(String::from_utf8_lossy(&shared.text.name_of(shared.kernels.get(index as usize)?)).into())
}

fn line_key(line: &Target) -> u64 {
    digest(1, line.name.as_bytes())
}

impl Catalogue<'_> {
    /// Takes in the devices' work since the latest digest.
    pub(super) fn digest_devices(&mut self, shared: &Shared) {
        for (index, tally) in shared.kernels.iter().filter(|(_, tally)| tally.keys[0].load(Relaxed) != 0) {
            if !self.devices.launches.contains_key(&index) {
                let launches = self.identify(shared, tally);
                self.devices.launches.insert(index, launches);
            }
            let (time, counts) = (tally.device_time.load(Relaxed), self.devices.has_progressed || self.counts_start_up);
            self.devices.launches.entry(index).and_modify(|launches| {
                let more = time.saturating_sub(std::mem::replace(&mut launches.seen, time));
                launches.active.add(0, if counts { more } else { 0 }, self.turn);
            });
        }
    }

    fn identify(&mut self, shared: &Shared, tally: &KernelTally) -> Launches {
        let [name_key, region_key, _] = tally.keys.each_ref().map(|key| key.load(Relaxed));
        let name = demangle(&symbol_at(shared, tally.name.load(Relaxed)).unwrap_or_default());
        let kernel = self.admit(Target { kind: TargetKind::Kernel, name }, name_key);
        let own_line = |frame| python::code_at(shared, frame).and_then(|(code, line)| code.line(line));
        // A word of --together that names a line means its code on the host.
        let line = frames_of(tally).find_map(own_line).filter(|_| self.group.is_none()).and_then(|site| {
            let line = Target::launched_at(&site.target.name);
            tally.keys[2].store(line_key(&line), Relaxed);
            self.admit(line.clone(), line_key(&line))
        });
        Launches { kernel, line, region: Target::device_region(region_key), seen: 0, active: Parts::default() }
    }

    fn admit(&mut self, target: Target, key: u64) -> Option<Target> {
        self.scope.includes_kernel(&target.name).then_some(())?;
        self.devices.keys.entry(target.clone()).or_default().insert(key);
        Some(target)
    }

    /// Makes a kernel of an earlier run known before the program starts. False if it is out of scope.
    pub(super) fn recall_kernel(&mut self, stats: &TargetStats) -> bool {
        let key = match stats.target.launching_line() {
            Some(_) if self.group.is_some() => return false,
            Some(_) => line_key(&stats.target),
            None => KernelTally::name_key(stats.symbol.as_ref().unwrap_or(&stats.target.name).as_bytes()),
        };
        self.admit(stats.target.clone(), key).is_some()
    }

    /// What the engine knows a target's work on devices by.
    pub(super) fn kernel_keys(&self, target: &Target) -> Vec<u64> {
        let is_meant =
            |kernel: &Target| kernel == target || (target.kind == TargetKind::Group && self.words_for(kernel) != 0);
        let named = self.devices.keys.iter().filter(|(kernel, _)| is_meant(kernel)).flat_map(|(_, keys)| keys);
        named.copied().chain(target.device_region_key()).collect()
    }

    /// The work that is worth trying, with its time over `elapsed`. Its regions are among that if they are `wanted`.
    pub(super) fn device_candidates(&self, shared: &Shared, elapsed: Nanos, wanted: bool) -> Vec<Candidate> {
        let regions = if wanted { self.devices.regions() } else { BTreeSet::new() };
        let mut times = BTreeMap::<&Target, Nanos>::new();
        for (tally, launches) in self.devices.tallies(shared) {
            let region = Some(&launches.region).filter(|region| regions.contains(region));
            let is_offered = |target: &&Target| self.group.is_none() || self.words_for(target) != 0;
            for target in launches.kernel.iter().chain(&launches.line).chain(region).filter(is_offered) {
                let time = times.entry(target).or_default();
                *time = time.saturating_add(tally.device_time.load(Relaxed));
            }
        }
        let candidate = |(target, time): (&Target, Nanos)| Candidate {
            target: target.clone(),
            load: time as f64 / elapsed.max(1) as f64,
            ..Candidate::default()
        };
        times.into_iter().filter(|&(_, time)| time > 0).map(candidate).collect()
    }

    /// The line of the user's that made a launch. A compiler's stub has the kernel's name, and a library may have no lines.
    fn launch_line(&mut self, shared: &Shared, tally: &KernelTally, name: &str) -> Option<Site> {
        let describe = |frame: Frame| match python::code_at(shared, frame) {
            Some((code, line)) => code.line(line),
            None => self.load(shared, frame.module())?.binary.as_ref()?.describe(frame.file_address()),
        };
        let is_stub = |site: &Site| {
            site.function.as_ref().is_some_and(|function| function.contains("__device_stub") || function == name)
        };
        frames_of(tally).filter_map(describe).find(|site| !is_stub(site) && site.line.is_some())
    }

    pub(super) fn summarise_devices(&mut self, shared: &Shared, summary: &mut Summary) {
        let devices = std::mem::take(&mut self.devices);
        let (regions, mut tree) = (devices.regions(), Tree::default());
        // Each with its heaviest tally.
        let mut sums = BTreeMap::<&Target, (TargetStats, &KernelTally)>::new();
        for (tally, launches) in devices.tallies(shared).filter(|(tally, _)| tally.runs.load(Relaxed) > 0) {
            let (time, active) = (tally.device_time.load(Relaxed), launches.active.counted(self.turn).next());
            let stats = TargetStats {
                samples: tally.runs.load(Relaxed),
                computing_ns: time,
                active_ns: active.map_or(0, |(_, time)| time),
                own_ns: time,
                host_wait_ns: tally.host_wait.load(Relaxed),
                by_region: active.map(|(_, time)| (launches.region.name.clone(), time)).into_iter().collect(),
                ..TargetStats::default()
            };
            let path: Vec<_> = launches.line.iter().chain(&launches.kernel).collect();
            for &target in path.iter().chain(regions.get(&launches.region)) {
                let (sum, heaviest) = sums.entry(target).or_insert((TargetStats::default(), tally));
                sum.add(&stats);
                *heaviest = if time > heaviest.device_time.load(Relaxed) { tally } else { heaviest };
            }
            if !path.is_empty() {
                summary.sampled_ns = summary.sampled_ns.saturating_add(time);
                tree.add(&mut summary.calls, &path, time, &stats.by_region);
            }
        }
        let (mut files, mut by_rank) = (Quotes::default(), HashMap::<_, Vec<_>>::new());
        for (kernel, rank, time) in shared.job.device_times().filter(|_| shared.job.size() > 1) {
            by_rank.entry(kernel).or_default().push((rank, time));
        }
        for (target, (stats, tally)) in sums {
            let stats = TargetStats { target: target.clone(), ..stats };
            if target.kind == TargetKind::Region {
                summary.regions.push(describe_region(shared, stats, tally));
                continue;
            }
            let is_member = self.words_for(target) != 0;
            for group in summary.targets.iter_mut().filter(|it| is_member && it.target.kind == TargetKind::Group) {
                // Its share of the host's work says nothing of a kernel.
                (group.computing_ns, group.active_ns) = (group.computing_ns.saturating_add(stats.computing_ns), 0);
            }
            let name = Some(tally.name.load(Relaxed)).filter(|_| target.launching_line().is_none());
            let launch = self.launch_line(shared, tally, &target.name);
            summary.targets.push(TargetStats {
                symbol: name.and_then(|name| symbol_at(shared, name)).filter(|symbol| *symbol != target.name),
                source: launch.as_ref().and_then(|site| files.line(site.file.as_ref()?, site.line?)),
                launched_from: launch.and_then(|site| Some(format!("{}:{}", site.file?, site.line?))),
                by_rank: ByRank::of(name.and_then(|name| by_rank.remove(&(name as usize))).unwrap_or_default()),
                ..stats
            });
        }
        self.devices = devices;
    }
}

fn describe_region(shared: &Shared, stats: TargetStats, tally: &KernelTally) -> Region {
    let sorts = [(Sort::Copy, DeviceWork::Copies), (Sort::Collective, DeviceWork::Collectives)];
    let work = sorts.into_iter().find(|(sort, _)| *sort as u32 == tally.sort.load(Relaxed));
    let first = tally.first.load(Relaxed).checked_sub(1).and_then(|first| symbol_at(shared, first));
    Region {
        role: stats.target.name.clone(),
        stats,
        task: first.map(|symbol| demangle(&symbol)).unwrap_or_default(),
        device_work: Some(work.map_or(DeviceWork::Kernels, |(_, work)| work)),
        ..Region::default()
    }
}

/// The devices' branch of the tree of calls: the number of each node, by that of its parent and its target.
#[derive(Default)]
struct Tree(HashMap<(usize, Target), usize>);

impl Tree {
    fn add(&mut self, calls: &mut Calls, path: &[&Target], time: Nanos, by_region: &ByRegion) {
        let (root, mut parent) = (Site::named("device".into(), Role::Outside).target, 0);
        for target in [&root].into_iter().chain(path.iter().copied()) {
            parent = *self.0.entry((parent, target.clone())).or_insert_with(|| {
                calls.nodes.push((parent, calls.places.len(), 0, 0));
                calls.places.push(target.clone());
                calls.by_region.push(ByRegion::new());
                calls.nodes.len()
            });
            calls.nodes[parent - 1].2 = calls.nodes[parent - 1].2.saturating_add(time);
            add_by_region(&mut calls.by_region[parent - 1], by_region);
        }
        calls.nodes[parent - 1].3 = calls.nodes[parent - 1].3.saturating_add(time);
    }
}
