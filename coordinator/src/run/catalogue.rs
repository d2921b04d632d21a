//! Where time goes: turns sampled stacks into candidates, and a candidate back into addresses.
//!
//! A target's time includes what it calls. It is a candidate if a fair part of that time is its own, which keeps the
//! line that calls the main loop from winning every race.

use super::kinds::{Kinds, Shares};
use super::monitor::{Backlog, Heat};
use super::quotes::Quotes;
use crate::config::Config;
use crate::planner::Candidate;
use crate::profiler::Profiler;
use crate::symbols::{Binary, Scope, Site, demangle};
use causal_analysis::record::{self, Summary, Target, TargetKind, TargetStats};
use causal_engine::Nanos;
use causal_engine::shared::{Frame, Module, Shared};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

/// Its own time must be at least this fraction of its total.
const OWN_SHARE: Nanos = 10;
/// Candidates in a summary, and callers, apart from those that were tried.
const MOST_LISTED: usize = 200;

struct Entry {
    site: Site,
    modules: BTreeSet<usize>,
    heat: Heat,
    own: Nanos,
    /// Active time that counts only if another visit follows.
    since_last_visit: Nanos,
    callers: BTreeSet<usize>,
    is_candidate: bool,
    tried: bool,
    source: Option<Option<String>>,
    /// Its addresses, found at its first experiment.
    ranges: Option<Vec<Range<Frame>>>,
    /// The last stack that it was counted in, so that recursion counts once.
    counted_in: u64,
}

/// What the engine needs to speed a target up.
#[derive(Default)]
pub(super) struct Aim {
    pub ranges: Vec<Range<Frame>>,
    pub kernel: Option<usize>,
    pub shares: Shares,
}

/// The canonical path of a module.
pub(super) fn path_of(shared: &Shared, module: &causal_engine::shared::Entry<Module>) -> PathBuf {
    let name = shared.text.name_of(module);
    let path: PathBuf = name.splitn(2, |&byte| byte == 0).map(OsStr::from_bytes).collect();
    path.canonicalize().unwrap_or(path)
}

/// A loaded binary.
pub(super) struct Loaded {
    pub path: PathBuf,
    pub is_executable: bool,
    /// Present if it is in scope.
    pub binary: Option<Rc<Binary>>,
}

pub(super) struct Catalogue<'a> {
    pub profiler: &'a mut Profiler,
    pub scope: Scope,
    /// The command's executable, if it is to be in scope even with no debug info and no progress points.
    program: Option<PathBuf>,
    pub modules: HashMap<usize, Loaded>,
    frames: HashMap<Frame, Rc<[usize]>>,
    kinds: Kinds,
    entries: Vec<Entry>,
    indices: HashMap<Target, usize>,
    /// By index: the demangled name, if it is in scope.
    kernels: HashMap<usize, Option<String>>,
    stacks: u64,
    sampled: Nanos,
    /// Up to the last visit, and since.
    work: (Nanos, Nanos),
}

impl<'a> Catalogue<'a> {
    pub fn new(profiler: &'a mut Profiler, scope: Scope, config: &Config) -> Catalogue<'a> {
        let unannotated = config.end_to_end || !config.places.is_empty();
        Catalogue {
            profiler,
            scope,
            program: config.program.as_ref().filter(|_| unannotated).and_then(|path| path.canonicalize().ok()),
            modules: HashMap::new(),
            frames: HashMap::new(),
            kinds: Kinds::default(),
            entries: Vec::new(),
            indices: HashMap::new(),
            kernels: HashMap::new(),
            stacks: 0,
            sampled: 0,
            work: (0, 0),
        }
    }

    fn binary(&mut self, shared: &Shared, index: usize) -> Option<Rc<Binary>> {
        if !self.modules.contains_key(&index) {
            let module = shared.modules.get(index)?;
            let path = path_of(shared, module);
            let is_executable = module.is_executable.load(Relaxed) != 0;
            let binary =
                self.scope.includes_binary(&path, is_executable).then(|| self.profiler.binary(&path)).flatten();
            let is_named = self.scope.has_binary_patterns() || self.program.as_ref() == Some(&path);
            let binary = binary.filter(|binary| is_named || binary.has_debug_info() || binary.marks_progress());
            self.modules.insert(index, Loaded { path, is_executable, binary });
        }
        self.modules[&index].binary.clone()
    }

    /// The entries at a frame, innermost first.
    fn resolve(&mut self, shared: &Shared, frame: Frame) -> Rc<[usize]> {
        if let Some(known) = self.frames.get(&frame) {
            return known.clone();
        }
        let sites = self.binary(shared, frame.module()).map(|binary| binary.resolve(&self.scope, frame.file_address()));
        let entries: Rc<[usize]> = sites.into_iter().flatten().map(|site| self.entry(site, frame.module())).collect();
        self.frames.insert(frame, entries.clone());
        entries
    }

    fn entry(&mut self, site: Site, module: usize) -> usize {
        let index = *self.indices.entry(site.target.clone()).or_insert(self.entries.len());
        if index == self.entries.len() {
            self.entries.push(Entry {
                site,
                modules: BTreeSet::new(),
                heat: Heat::default(),
                own: 0,
                since_last_visit: 0,
                callers: BTreeSet::new(),
                is_candidate: false,
                tried: false,
                source: None,
                ranges: None,
                counted_in: 0,
            });
        }
        if self.entries[index].modules.insert(module) {
            self.entries[index].ranges = None;
        }
        index
    }

    pub fn digest(&mut self, shared: &Shared, backlog: Backlog) {
        for (index, _) in shared.modules.iter().filter(|(_, module)| module.is_executable.load(Relaxed) != 0) {
            self.binary(shared, index);
        }
        for (frames, heat) in backlog.stacks {
            self.stacks += 1;
            self.sampled = self.sampled.saturating_add(heat.total());
            let mut inner = Vec::with_capacity(2);
            for &frame in frames.iter() {
                for &index in self.resolve(shared, Frame(frame)).iter() {
                    let entry = &mut self.entries[index];
                    if std::mem::replace(&mut entry.counted_in, self.stacks) != self.stacks {
                        entry.heat.add(&Heat { active: 0, ..heat });
                        entry.since_last_visit = entry.since_last_visit.saturating_add(heat.active);
                        inner.extend((inner.len() < 2).then_some(index));
                    }
                }
            }
            if let Some((&innermost, caller)) = inner.split_first() {
                let entry = &mut self.entries[innermost];
                entry.own = entry.own.saturating_add(heat.total());
                entry.callers.extend(caller);
            }
        }
        for (kind, weight, frames) in backlog.of_kinds {
            let mut entries: Vec<usize> =
                frames.iter().flat_map(|&frame| self.resolve(shared, Frame(frame)).to_vec()).collect();
            entries.sort_unstable();
            entries.dedup();
            self.kinds.add(kind, weight, &entries);
        }
        self.work.1 = self.work.1.saturating_add(backlog.work);
        if backlog.progressed {
            self.work = (self.work.0.saturating_add(self.work.1), 0);
        }
        for entry in &mut self.entries {
            entry.is_candidate = entry.tried || (entry.own > 0 && entry.own >= entry.heat.total() / OWN_SHARE);
            if backlog.progressed {
                entry.heat.active = entry.heat.active.saturating_add(std::mem::take(&mut entry.since_last_visit));
            }
        }
        for (index, kernel) in shared.kernels.iter() {
            self.kernels.entry(index).or_insert_with(|| {
                Some(demangle(&String::from_utf8_lossy(&shared.text.name_of(kernel))))
                    .filter(|name| self.scope.includes_kernel(name))
            });
        }
    }

    /// Makes candidates of the places that call `target`, if there are several: only one of them may matter.
    pub fn widen(&mut self, target: &Target) {
        let callers = self.indices.get(target).map(|&index| self.entries[index].callers.clone()).unwrap_or_default();
        for &caller in callers.iter().filter(|_| callers.len() > 1) {
            self.entries[caller].tried = true;
        }
    }

    /// The candidates, in an order that does not depend on chance, with their time over `elapsed`.
    pub fn candidates(&self, shared: &Shared, elapsed: Nanos) -> Vec<Candidate> {
        let host = self
            .entries
            .iter()
            .filter(|entry| entry.is_candidate)
            .map(|entry| (entry.site.target.clone(), entry.heat.total()));
        let kernels = self.kernels.iter().filter_map(|(&index, name)| {
            let time = shared.kernels.get(index)?.device_time.load(Relaxed);
            (time > 0).then_some((Target { kind: TargetKind::Kernel, name: name.clone()? }, time))
        });
        let load = |(target, time)| Candidate { target, load: time as f64 / elapsed.max(1) as f64 };
        let mut candidates: Vec<_> = host.chain(kernels).map(load).collect();
        candidates.sort_unstable_by(|first, second| first.target.cmp(&second.target));
        candidates
    }

    /// Where a target is. It stays a candidate from now on.
    pub fn aim(&mut self, target: &Target) -> Aim {
        if target.kind == TargetKind::Kernel {
            let kernel = self.kernels.iter().find(|(_, name)| name.as_ref() == Some(&target.name));
            return Aim { kernel: kernel.map(|(&index, _)| index), ..Aim::default() };
        }
        let Some(entry) = self.indices.get(target).map(|&index| &mut self.entries[index]) else {
            return Aim::default();
        };
        entry.tried = true;
        let in_module = |&module: &usize| {
            let ranges =
                self.modules.get(&module).and_then(|loaded| loaded.binary.as_ref()).map(|binary| binary.ranges(target));
            ranges
                .into_iter()
                .flatten()
                .map(move |range| Frame::new(module, range.start)..Frame::new(module, range.end))
        };
        let ranges = entry.ranges.get_or_insert_with(|| entry.modules.iter().flat_map(in_module).collect());
        Aim { ranges: ranges.clone(), kernel: None, shares: self.kinds.shares_of(self.indices.get(target).copied()) }
    }

    /// Makes a target of an earlier run known before the program starts. False if it is gone or out of scope.
    pub fn recall(&mut self, shared: &Shared, stats: &TargetStats) -> bool {
        if stats.target.kind == TargetKind::Kernel {
            let symbol = stats.symbol.as_ref().unwrap_or(&stats.target.name).as_bytes();
            let in_scope = self.scope.includes_kernel(&stats.target.name);
            let index = in_scope
                .then(|| shared.intern(&shared.kernels, causal_engine::digest(0, symbol), &[symbol], |_| {}))
                .flatten();
            return index.map(|index| self.kernels.insert(index, Some(stats.target.name.clone()))).is_some();
        }
        let mut find = || {
            let path = Path::new(stats.binary.as_ref()?);
            let file = path.metadata().ok()?;
            let is_executable = !path.file_name()?.to_string_lossy().split('.').skip(1).any(|part| part == "so");
            let mark = |module: &Module| module.is_executable.store(is_executable.into(), Relaxed);
            let module = shared.intern(
                &shared.modules,
                Module::key(file.dev(), file.ino()),
                &[b"", path.as_os_str().as_bytes()],
                mark,
            )?;
            let first = self.binary(shared, module)?.ranges(&stats.target).first()?.start;
            self.resolve(shared, Frame::new(module, first));
            self.indices.get(&stats.target).copied()
        };
        find().is_some()
    }

    /// The builds of the binaries in scope.
    pub fn binaries(&self) -> Vec<record::Binary> {
        let build = |loaded: &Loaded| {
            Some(record::Binary { path: loaded.path.to_string_lossy().into(), build: loaded.binary.as_ref()?.build() })
        };
        let mut binaries: Vec<_> = self.modules.values().filter_map(build).collect();
        binaries.sort_unstable_by(|first, second| first.path.cmp(&second.path));
        binaries
    }

    /// Functions that take a large part of the time, outermost first, as a unit of work would.
    pub fn likely_units(&self) -> Vec<String> {
        let mut entries: Vec<_> = self.entries.iter().filter(|entry| entry.heat.total() >= self.sampled / 20).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.heat.total()));
        let mut names: Vec<String> = Vec::new();
        // A line that calls out is reached once per call, and a function that is called is entered as often.
        let calls_out =
            |entry: &&&Entry| entry.own < entry.heat.total() / 2 && entry.site.target.kind == TargetKind::Line;
        let functions = entries.iter().filter_map(|entry| entry.site.function.clone()).filter(|name| name != "main");
        for name in
            functions.take(8).chain(entries.iter().filter(calls_out).map(|entry| entry.site.target.name.clone()))
        {
            if !names.contains(&name) && names.len() < 4 {
                names.push(name);
            }
        }
        names
    }

    pub fn summarise(&mut self, shared: &Shared, summary: &mut Summary) {
        summary.binaries = self.binaries();
        (summary.sampled_ns, summary.work_ns) = (self.sampled, self.work.0);
        let mut listed: Vec<_> =
            self.entries.iter_mut().filter(|entry| entry.heat.samples > 0 || entry.tried).collect();
        listed.sort_by_key(|entry| std::cmp::Reverse(entry.heat.total()));
        let mut files = Quotes::default();
        // Callers are listed too: a later run may try one, and its share is over all runs.
        let mut counts = [0; 2];
        for entry in listed {
            let count = &mut counts[usize::from(entry.is_candidate)];
            *count += 1;
            if *count > MOST_LISTED && !entry.tried {
                continue;
            }
            let site = &entry.site;
            summary.targets.push(TargetStats {
                target: site.target.clone(),
                binary: entry
                    .modules
                    .first()
                    .and_then(|module| self.modules.get(module))
                    .map(|loaded| loaded.path.to_string_lossy().into()),
                function: site.function.clone(),
                file: site.file.clone(),
                line: site.line,
                source: entry.source.get_or_insert_with(|| files.line(site.file.as_ref()?, site.line?)).clone(),
                samples: entry.heat.samples,
                computing_ns: entry.heat.computing,
                waiting_ns: entry.heat.waiting,
                active_ns: entry.heat.active,
                only_calls: !entry.is_candidate,
                ..TargetStats::default()
            });
        }
        self.summarise_kernels(shared, summary);
        summary.targets.sort_by_key(|stats| std::cmp::Reverse(stats.computing_ns.saturating_add(stats.waiting_ns)));
        let binaries = self.modules.values().filter_map(|loaded| loaded.binary.as_ref());
        summary.health.warnings.extend(binaries.flat_map(|binary| binary.warnings()));
    }

    fn summarise_kernels(&mut self, shared: &Shared, summary: &mut Summary) {
        for (index, kernel) in shared.kernels.iter() {
            let Some(Some(name)) = self.kernels.get(&index).cloned().filter(|_| kernel.runs.load(Relaxed) > 0) else {
                continue;
            };
            let frames =
                kernel.launch_site.iter().map(|frame| Frame(frame.load(Relaxed))).take_while(|frame| frame.0 != 0);
            let describe = |frame: Frame| self.binary(shared, frame.module())?.describe(frame.file_address());
            // A compiler's launch stub has the kernel's name; the line that called it is the one to show.
            let is_stub = |site: &Site| {
                site.function.as_ref().is_some_and(|function| function.contains("__device_stub") || *function == name)
            };
            let launch = frames.filter_map(describe).find(|site| !is_stub(site));
            let time = kernel.device_time.load(Relaxed);
            summary.sampled_ns = summary.sampled_ns.saturating_add(time);
            summary.targets.push(TargetStats {
                symbol: Some(String::from_utf8_lossy(&shared.text.name_of(kernel)).into())
                    .filter(|symbol| *symbol != name),
                target: Target { kind: TargetKind::Kernel, name },
                samples: kernel.runs.load(Relaxed),
                computing_ns: time,
                active_ns: time,
                launched_from: launch.and_then(|site| Some(format!("{}:{}", site.file?, site.line?))),
                host_wait_ns: kernel.host_wait.load(Relaxed),
                ..TargetStats::default()
            });
        }
    }
}
