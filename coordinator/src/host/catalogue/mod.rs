//! Where time goes: turns sampled stacks into candidates, and a candidate back into addresses.
//!
//! A target's time includes what it calls. [`stacks`] decides whose own each sample is, [`choice`] which targets are
//! worth trying, and [`summary`] says all that to the journal.

mod calls;
mod choice;
mod devices;
mod hosts;
mod kinds;
mod parts;
mod python;
mod quotes;
mod regions;
mod stacks;
mod summary;
mod traces;

use super::backlog::Heat;
use crate::config::Config;
use crate::profiler::Profiler;
use crate::symbols::python::typed_in_build;
use crate::symbols::{Binary, Role, Scope, Site, is_profilers_own, is_system_library};
use calls::CallTree;
use causal_analysis::record::{self, Target, TargetKind, TargetStats};
use causal_analysis::words::is_named;
use causal_engine::Nanos;
use causal_engine::shared::{Cover, Frame, Module, Shared, Zone};
use devices::Devices;
use kinds::{Kinds, Shares};
use parts::Parts;
use regions::Regions;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

/// What stands for code that is in no file.
const GENERATED: &str = "generated code";
/// The same for a stack of which nothing is known.
const UNKNOWN: &str = "unknown code";

/// A line, function or region that has been sampled, or the group of `--together`.
struct Entry {
    site: Site,
    /// The modules in scope that have it, with its time in each.
    modules: BTreeMap<usize, Nanos>,
    heat: Heat,
    by_rank: BTreeMap<u32, Nanos>,
    by_region: Parts,
    /// A frame in scope that has it, and its place among that frame's entries.
    first_met: Option<(Frame, usize)>,
    /// The time in which it was the innermost target.
    own: Nanos,
    /// For a function, the same for its lines.
    of_lines: Nanos,
    /// Active time that counts only if another visit follows.
    since_last_visit: Nanos,
    /// The time for which each target called it.
    callers: BTreeMap<usize, Nanos>,
    /// For a line, its function.
    whole: Option<usize>,
    /// The outermost functions of the stacks that it was in.
    roots: BTreeSet<usize>,
    /// The time of the stacks of which it is that.
    as_root: Nanos,
    /// The part of that since the first visit.
    as_active_root: Nanos,
    /// Its totals in the earlier runs of a job.
    earlier: TargetStats,
    sampled_at: Nanos,
    /// A bit for each word of `--together` that names it.
    named_by: u64,
    is_wanted: bool,
    tried: bool,
    source: Option<Option<String>>,
    /// Its addresses, found at its first experiment.
    ranges: Option<Vec<Range<Frame>>>,
    /// Its Python frames, as far as they have been met.
    python: rangemap::RangeSet<Frame>,
    /// The last stack that it was counted in, so that recursion counts once.
    counted_in: u64,
}

/// An entry at one place of a stack.
#[derive(Clone, Copy)]
struct Step {
    entry: usize,
    role: Role,
    module: usize,
}

/// What the engine needs to speed a target up.
#[derive(Default)]
pub(crate) struct Aim {
    pub ranges: Vec<Range<Frame>>,
    /// What those say of some zones, and of the others.
    pub covers: Vec<(Zone, Cover)>,
    pub elsewhere: Cover,
    /// The keys of its work on devices.
    pub kernels: Vec<u64>,
    pub shares: Shares,
    /// Its sampled time so far.
    pub time: Nanos,
}

/// The canonical path of a module.
pub(super) fn path_of(shared: &Shared, module: &causal_engine::shared::Entry<Module>) -> PathBuf {
    let name = shared.text.name_of(module);
    let path: PathBuf = name.splitn(2, |&byte| byte == 0).map(OsStr::from_bytes).collect();
    path.canonicalize().unwrap_or(path)
}

/// The frames that count for a target.
fn frames_of(binary: &Binary, module: usize, target: &Target) -> Vec<Range<Frame>> {
    let edge = |address| Frame::new(module, address + u64::from(binary.is_landing(address)));
    binary.ranges(target).into_iter().map(|range| edge(range.start)..edge(range.end)).collect()
}

/// A loaded binary.
pub(crate) struct Loaded {
    pub path: PathBuf,
    /// The same, or the link by which the user started it.
    known_as: PathBuf,
    pub is_executable: bool,
    /// Present if it is in scope.
    pub binary: Option<Rc<Binary>>,
    /// Whether any sample was taken in it.
    pub is_sampled: bool,
}

impl Loaded {
    fn name(&self) -> String {
        self.known_as.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

pub(crate) struct Catalogue<'a> {
    pub profiler: &'a mut Profiler,
    pub scope: Scope,
    pub modules: HashMap<usize, Loaded>,
    /// Whether an executable of the run has marks of its own.
    pub marks_progress: bool,
    program: Option<PathBuf>,
    frames: HashMap<Frame, Rc<[Step]>>,
    kinds: Kinds,
    entries: Vec<Entry>,
    indices: HashMap<Target, usize>,
    /// What the leader calls the targets that it has asked for.
    aliases: HashMap<Target, Target>,
    /// A bit for each word of `--together` that names something which another host has sampled.
    pub members_elsewhere: u64,
    /// The Python files in scope that ran, each with its build unless it cannot be read.
    sources: BTreeMap<String, Option<String>>,
    /// The build of the code of `python -c`.
    typed_in: Option<String>,
    calls: CallTree,
    regions: Regions,
    /// Whether regions are candidates, so that targets are priced from them.
    pub tries_regions: bool,
    /// How many digests have seen progress.
    turn: u64,
    /// The words of `--together`, and the entry that stands for them all.
    group: Option<(Vec<String>, usize)>,
    devices: Devices,
    stacks: u64,
    sampled: Nanos,
    /// Up to the last visit, and since.
    work: (Nanos, Nanos),
    /// The length of the earlier runs that entries know of.
    earlier: Nanos,
    /// Whether what runs before the first visit can be made faster to any effect.
    counts_start_up: bool,
    /// Whether marks began after other points had been counted.
    marks_came_late: bool,
}

impl<'a> Catalogue<'a> {
    pub fn new(profiler: &'a mut Profiler, scope: Scope, config: &Config) -> Catalogue<'a> {
        let program = config.program.as_ref().and_then(|path| profiler.binary(&path.canonicalize().ok()?));
        let mut catalogue = Catalogue {
            profiler,
            tries_regions: config.leaves_choice() && !scope.names_code(),
            scope,
            regions: Regions::default(),
            turn: 0,
            modules: HashMap::new(),
            marks_progress: program.is_some_and(|program| program.marks_progress()),
            program: config.program.as_ref().and_then(|path| std::path::absolute(path).ok()),
            frames: HashMap::new(),
            kinds: Kinds::default(),
            entries: Vec::new(),
            indices: HashMap::new(),
            aliases: HashMap::new(),
            members_elsewhere: 0,
            sources: BTreeMap::new(),
            typed_in: typed_in_build(&config.command),
            calls: CallTree::default(),
            group: None,
            devices: Devices::default(),
            stacks: 0,
            sampled: 0,
            work: (0, 0),
            earlier: 0,
            counts_start_up: config.end_to_end,
            marks_came_late: false,
        };
        if !config.together.is_empty() {
            let target = Target { kind: TargetKind::Group, name: config.together.join(" + ") };
            let entry = catalogue.entry(Site { target, function: None, file: None, line: None, role: Role::Target });
            catalogue.group = Some((config.together.clone(), entry));
        }
        catalogue
    }

    fn load(&mut self, shared: &Shared, index: usize) -> Option<&mut Loaded> {
        if !self.modules.contains_key(&index) {
            let module = shared.modules.get(index)?;
            let (mut path, is_executable) = (path_of(shared, module), module.is_executable.load(Relaxed) != 0);
            // A standby's child may start the new build while the old one stands in for that path.
            let is_this =
                |file: std::fs::Metadata| shared.modules.find(Module::key(file.dev(), file.ino())) == Some(index);
            if is_executable && self.profiler.displaced.get(&path).is_some() && path.metadata().is_ok_and(is_this) {
                path.as_mut_os_string().push(" (another build)");
            }
            self.marks_progress |=
                is_executable && self.profiler.binary(&path).is_some_and(|binary| binary.marks_progress());
            let binary =
                self.scope.includes_binary(&path, is_executable).then(|| self.profiler.binary(&path)).flatten();
            let is_its_link = |link: &PathBuf| link.canonicalize().is_ok_and(|file| file == path);
            let known_as = self.program.clone().filter(is_its_link).unwrap_or_else(|| path.clone());
            self.modules.insert(index, Loaded { known_as, path, is_executable, binary, is_sampled: false });
        }
        self.modules.get_mut(&index)
    }

    fn sites(&mut self, shared: &Shared, frame: Frame) -> Vec<Site> {
        if frame.module() == Frame::PYTHON.module() {
            return self.python_sites(shared, frame);
        }
        let Some(loaded) = self.load(shared, frame.module()) else {
            return vec![Site::named(GENERATED.into(), Role::Outside)];
        };
        loaded.is_sampled = true;
        let (path, name) = (loaded.path.clone(), loaded.name());
        match loaded.binary.clone() {
            Some(binary) => {
                binary.resolve(&self.scope, frame.file_address() - u64::from(binary.is_landing(frame.file_address())))
            }
            None if is_profilers_own(&path) => Vec::new(),
            None => {
                let name = self.profiler.binary(&path).map_or(name, |binary| binary.name_at(frame.file_address()));
                vec![Site::named(name, if is_system_library(&path) { Role::System } else { Role::Outside })]
            }
        }
    }

    /// The entries at a frame, innermost first.
    fn resolve(&mut self, shared: &Shared, frame: Frame) -> Rc<[Step]> {
        if let Some(known) = self.frames.get(&frame) {
            return known.clone();
        }
        let (sites, module) = (self.sites(shared, frame), frame.module());
        let is_in_scope =
            frame.python_line().is_some() || self.modules.get(&module).is_some_and(|loaded| loaded.binary.is_some());
        let step = |(depth, site): (usize, Site)| {
            let named_by = self.words_for(&site.target);
            let (role, index) = (site.role, self.entry(site.clone()));
            let entry = &mut self.entries[index];
            if is_in_scope && !entry.modules.contains_key(&module) {
                entry.modules.insert(module, 0);
                entry.ranges = None;
                entry.first_met.get_or_insert((frame, depth));
                entry.named_by = named_by;
                // A function of the same name may have been met out of scope first.
                entry.site = if entry.modules.len() == 1 { site } else { entry.site.clone() };
            }
            entry.python.extend(python::range_of(entry.site.target.kind, frame));
            Step { entry: index, role, module }
        };
        let steps: Rc<[Step]> = sites.into_iter().enumerate().map(step).collect();
        self.frames.insert(frame, steps.clone());
        steps
    }

    /// A bit for each word of `--together` that names `target`.
    fn words_for(&self, target: &Target) -> u64 {
        let words = self.group.iter().flat_map(|(words, _)| words).zip(0..64);
        words.filter(|(word, _)| is_named(target.kind, &target.name, word)).map(|(_, place)| 1 << place).sum()
    }

    fn entry(&mut self, site: Site) -> usize {
        let index = *self.indices.entry(site.target.clone()).or_insert(self.entries.len());
        if index == self.entries.len() {
            self.entries.push(Entry {
                site,
                modules: BTreeMap::new(),
                heat: Heat::default(),
                by_rank: BTreeMap::new(),
                by_region: Parts::default(),
                first_met: None,
                own: 0,
                of_lines: 0,
                since_last_visit: 0,
                callers: BTreeMap::new(),
                whole: None,
                roots: BTreeSet::new(),
                as_root: 0,
                as_active_root: 0,
                earlier: TargetStats::default(),
                sampled_at: 0,
                named_by: 0,
                is_wanted: false,
                tried: false,
                source: None,
                ranges: None,
                python: Default::default(),
                counted_in: 0,
            });
        }
        index
    }

    /// Where a target is, which is about to be tried.
    pub fn aim(&mut self, shared: &Shared, target: &Target) -> Aim {
        let is_group = target.kind == TargetKind::Group;
        let kernels = self.kernel_keys(target);
        let index = self.indices.get(target).copied();
        index.into_iter().for_each(|index| self.entries[index].tried = true);
        let (elsewhere, (covers, members)) = if target.kind == TargetKind::Region {
            (Cover::Nothing, self.covers_of(shared, target))
        } else {
            let named = (0..self.entries.len()).filter(|&at| is_group && self.entries[at].named_by != 0);
            (Cover::Within, (Vec::new(), index.into_iter().chain(named).collect()))
        };
        let mut ranges = rangemap::RangeSet::new();
        for member in members {
            let entry = &mut self.entries[member];
            let in_module = |&module: &usize| {
                let binary = self.modules.get(&module).and_then(|loaded| loaded.binary.as_ref());
                binary.map(|binary| frames_of(binary, module, &entry.site.target)).unwrap_or_default()
            };
            let own = entry.ranges.get_or_insert_with(|| entry.modules.keys().flat_map(in_module).collect());
            ranges.extend(own.iter().filter(|range| !range.is_empty()).chain(entry.python.iter()).cloned());
        }
        let mut shares = index.map(|index| self.kinds.shares_of(Some(index))).unwrap_or_default();
        if target.kind == TargetKind::Region {
            // A thread knows its own zone.
            shares.error = 0.0;
        }
        let time = index.map_or(0, |index| self.entries[index].heat.total());
        Aim { ranges: ranges.into_iter().collect(), covers, elsewhere, kernels, shares, time }
    }

    /// Gives a binary its index before any process has loaded it.
    fn expect_module(&self, shared: &Shared, path: &Path) -> Option<usize> {
        let file = path.metadata().ok()?;
        let is_executable = !path.file_name()?.to_string_lossy().split('.').skip(1).any(|part| part == "so");
        let mark = |module: &Module| module.is_executable.store(is_executable.into(), Relaxed);
        let path = path.canonicalize().ok()?;
        shared.intern(&shared.modules, Module::key(file.dev(), file.ino()), &[b"", path.as_os_str().as_bytes()], mark)
    }

    /// Makes a target of an earlier run known before the program starts. False if it is gone or out of scope.
    pub fn recall(&mut self, shared: &Shared, stats: &TargetStats) -> bool {
        if stats.target.kind == TargetKind::Kernel {
            return self.recall_kernel(stats);
        }
        let mut find = || {
            let steps = match &stats.symbol {
                Some(symbol) => self.expect_python(shared, symbol, None)?,
                None => {
                    let module = self.expect_module(shared, Path::new(stats.binary.as_ref()?))?;
                    let ranges = frames_of(self.load(shared, module)?.binary.as_ref()?, module, &stats.target);
                    let steps = self.resolve(shared, ranges.first()?.start);
                    let entry = &mut self.entries[*self.indices.get(&stats.target)?];
                    entry.ranges = (entry.modules.len() == 1).then_some(ranges);
                    steps.to_vec()
                }
            };
            let place = steps.iter().position(|step| self.entries[step.entry].site.target == stats.target)?;
            let entry = &mut self.entries[steps[place].entry];
            entry.whole = steps
                .get(place + 1)
                .filter(|next| stats.target.kind == TargetKind::Line && next.role == Role::Whole)
                .map(|next| next.entry);
            (entry.named_by != 0 || !matches!(steps[place].role, Role::Outside | Role::System)).then_some(())
        };
        find().is_some() || (stats.target.kind == TargetKind::Group && self.indices.contains_key(&stats.target))
    }

    /// The builds of the binaries in scope that mark progress, or were sampled and have debug info or a candidate.
    pub fn binaries(&self) -> Vec<record::Binary> {
        let candidates = self.entries.iter().zip(self.choose()).filter(|(_, chosen)| *chosen);
        let holders: BTreeSet<_> = candidates.flat_map(|(entry, _)| entry.modules.keys()).collect();
        let build = |(index, loaded): (&usize, &Loaded)| {
            let matters = |binary: &&Rc<Binary>| {
                binary.marks_progress() || (loaded.is_sampled && (holders.contains(index) || binary.has_debug_info()))
            };
            Some(record::Binary {
                path: loaded.path.to_string_lossy().into(),
                build: loaded.binary.as_ref().filter(matters)?.build(),
            })
        };
        let mut binaries: Vec<_> = self.modules.iter().filter_map(build).chain(self.python_builds()).collect();
        binaries.sort_unstable_by(|first, second| first.path.cmp(&second.path));
        binaries
    }
}
