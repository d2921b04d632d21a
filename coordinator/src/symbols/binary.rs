//! An executable or library: what lies at an address, and where a target lies.

use super::companions::{self, Notes};
use super::dwarf::{DebugInfo, Function, Instance, Place, Unit};
use super::elf::{Elf, OpenError, hex};
use super::table::{Symbol, SymbolTable};
use super::{Scope, inspect, names, skid, sources, unnamed};
use crate::config::Mode;
use causal_analysis::record::{Target, TargetKind};
use rangemap::{RangeMap, RangeSet};
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// What a line or function is to a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is in scope.
    Target,
    /// A function whose lines are in scope, and which can stand for them where none stands out.
    Whole,
    /// A function in scope that has no name. It is a target unless a named one of its binary called it.
    Unnamed,
    /// A function that is out of scope.
    Outside,
    /// The same, of the system or the toolchain.
    System,
}

/// A line or function, and where in the source it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The line or function.
    pub target: Target,
    /// The function, demangled.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line, or a function's first line.
    pub line: Option<u32>,
    /// What it is to the run.
    pub role: Role,
}

impl Site {
    /// Code that is known only by a name.
    pub fn named(name: String, role: Role) -> Site {
        let target = Target { kind: TargetKind::Function, name };
        Site { function: Some(target.name.clone()), target, file: None, line: None, role }
    }
}

/// One build of an executable or library. Nothing is read until a query needs it.
pub struct Binary {
    elf: Rc<Elf>,
    debug_folder: PathBuf,
    build: OnceCell<String>,
    companions: OnceCell<Companions>,
    debug_info: OnceCell<Option<DebugInfo>>,
    has_debug_info: OnceCell<bool>,
    /// The binary's own symbols, which take no search for a debug file.
    own_symbols: OnceCell<SymbolTable>,
    unnamed: OnceCell<RangeMap<u64, u64>>,
    /// The [`skid::landings`] of the functions that have been asked about, by their starts.
    landings: RefCell<HashMap<u64, BTreeSet<u64>>>,
}

struct Companions {
    /// The file with the debug info, which may be the binary itself, then any supplement.
    files: Vec<Rc<Elf>>,
    symbols: Rc<SymbolTable>,
    notes: Notes,
}

/// A function that is active at an address, inlined or not.
struct Frame<'a> {
    /// The line that it is executing.
    place: Option<Place>,
    function: Option<&'a str>,
    definition: Option<Place>,
    code: &'a [Range<u64>],
}

impl Frame<'_> {
    fn line_site(&self) -> Option<Site> {
        let place = self.place.as_ref()?;
        Some(self.site(TargetKind::Line, format!("{}:{}", place.file.path, place.line), Some(place)))
    }

    fn function_site(&self) -> Option<Site> {
        Some(self.site(TargetKind::Function, self.function?.into(), self.definition.as_ref()))
    }

    fn site(&self, kind: TargetKind, name: String, place: Option<&Place>) -> Site {
        Site {
            target: Target { kind, name },
            function: self.function.map(String::from),
            file: place.map(|place| place.file.path.clone()),
            line: place.map(|place| place.line),
            role: Role::Target,
        }
    }
}

impl Binary {
    /// Maps the file and checks its header.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        Self::open_with_debug_folder(path, Path::new(companions::SYSTEM_DEBUG_FOLDER))
    }

    /// As [`Binary::open`], with another folder in the place of `/usr/lib/debug`.
    pub fn open_with_debug_folder(path: &Path, debug_folder: &Path) -> Result<Self, OpenError> {
        Ok(Self::new(Elf::open(path)?, debug_folder))
    }

    /// Reads from `source` the binary that was at `path`, beside which its debug files are looked for.
    pub(crate) fn open_as(source: &Path, path: &Path) -> Result<Self, OpenError> {
        let mut elf = Elf::open(source)?;
        elf.path = path.into();
        Ok(Self::new(elf, Path::new(companions::SYSTEM_DEBUG_FOLDER)))
    }

    fn new(elf: Elf, debug_folder: &Path) -> Self {
        Self {
            elf: Rc::new(elf),
            debug_folder: debug_folder.into(),
            build: OnceCell::new(),
            companions: OnceCell::new(),
            debug_info: OnceCell::new(),
            has_debug_info: OnceCell::new(),
            own_symbols: OnceCell::new(),
            unnamed: OnceCell::new(),
            landings: RefCell::default(),
        }
    }

    /// Its canonical path.
    pub fn path(&self) -> &Path {
        &self.elf.path
    }

    /// Its build ID, or else its length and checksum.
    pub fn build(&self) -> String {
        self.build.get_or_init(|| self.elf.build_id().map_or_else(|| digest(&self.elf.bytes), hex)).clone()
    }

    /// Whether it has line tables for code of the user's own.
    pub fn has_debug_info(&self) -> bool {
        *self.has_debug_info.get_or_init(|| self.debug_info().is_some_and(DebugInfo::covers_user_code))
    }

    /// Whether it has done without debug info that was still being fetched.
    pub(crate) fn awaits_debug_info(&self) -> bool {
        self.companions.get().is_some_and(|found| found.notes.is_awaited)
    }

    /// Whether it calls any progress-point API that the profiler knows.
    pub fn marks_progress(&self) -> bool {
        inspect::marks_progress(&self.elf)
    }

    /// Whether it is CPython, or starts it.
    pub fn is_python(&self) -> bool {
        inspect::is_python(&self.elf)
    }

    /// What was found wrong with its debug info so far, as sentences with a remedy.
    pub fn warnings(&self) -> Vec<String> {
        // Most system libraries name a debug file that is not installed, which is no fault.
        let is_own = !self.path().starts_with("/usr/lib") && !self.path().starts_with("/usr/bin");
        let missing = self.companions.get().map(|Companions { notes, .. }| {
            let late = notes.is_awaited.then(|| format!(
                "The debug info of {0} was still being fetched, so this run did without it. Run again once `rocprofsys-causal doctor {0}`, which waits for it, has ended.",
                self.path().display()
            ));
            let of_files = notes.of_files.iter().filter(|_| is_own && !notes.is_awaited);
            of_files.chain(&notes.of_servers).cloned().chain(late).collect()
        });
        let damaged = self.debug_info.get().and_then(Option::as_ref).map(DebugInfo::warnings);
        missing.into_iter().chain(damaged).flatten().collect()
    }

    /// The functions at an address and their lines in scope, innermost first. A return address must already be reduced by 1.
    pub fn resolve(&self, scope: &Scope, address: u64) -> Vec<Site> {
        let mut sites: Vec<Site> = Vec::new();
        // Parts of a binary may have been compiled without debug info.
        let tries_lines = self.tries_lines(scope) && (scope.mode == Mode::Line || self.unit_at(address).is_some());
        let tries_wholes = scope.mode == Mode::Auto && scope.source.is_empty() && scope.source_exclude.is_empty();
        let frames = self.frames(address);
        for frame in &frames {
            let includes =
                |place: &Place| tries_lines && scope.includes_host() && scope.includes_line(place, frame.function);
            let line = frame.line_site().filter(|_| frame.place.as_ref().is_some_and(includes));
            let function = frame.function_site().map(|site| {
                let name = &site.target.name;
                // A program that was built from a registry has no sources but the registry's.
                let definition =
                    frame.definition.as_ref().filter(|_| self.has_debug_info() || !scope.source.is_empty());
                let is_included =
                    scope.includes_host() && scope.includes_function(name, definition, || self.lines_in(frame.code));
                let is_system = definition.is_some_and(|place| place.file.is_system) || names::is_toolchains(name);
                let role = match () {
                    () if is_included && !tries_lines => Role::Target,
                    () if is_included && tries_wholes => Role::Whole,
                    () if is_system => Role::System,
                    () => Role::Outside,
                };
                Site { role, ..site }
            });
            for site in line.into_iter().chain(function) {
                if sites.iter().all(|inner| inner.target != site.target) {
                    sites.push(site);
                }
            }
        }
        if let [Frame { function: None, place: None, .. }] = frames[..]
            && let Some(start) = self.unnamed().get(&address)
        {
            let name = format!("{}+{start:#x}", self.file_name());
            let is_included = !tries_lines && scope.includes_host() && scope.includes_function(&name, None, Vec::new);
            sites.push(Site::named(name, if is_included { Role::Unnamed } else { Role::Outside }));
        }
        sites
    }

    /// Whether a sample at an address belongs to the instruction before it. Only lines and inlined functions can tell.
    pub fn is_landing(&self, address: u64) -> bool {
        let Some(function) = self.symbols().at(address).filter(|_| self.has_debug_info()) else { return false };
        let find = || skid::landings(function.range.start, self.elf.machine_code(&function.range).unwrap_or_default());
        self.landings.borrow_mut().entry(function.range.start).or_insert_with(find).contains(&address)
    }

    /// The name of the function at an address, by the binary's own symbols, or else that of the binary.
    pub fn name_at(&self, address: u64) -> String {
        let symbols = self.own_symbols.get_or_init(|| SymbolTable::new(self.elf.clone()));
        symbols.at(address).map_or_else(|| self.file_name(), |symbol| symbol.name().into())
    }

    fn file_name(&self) -> String {
        sources::base_name(&self.path().to_string_lossy()).into()
    }

    fn unnamed(&self) -> &RangeMap<u64, u64> {
        self.unnamed.get_or_init(|| unnamed::functions(&self.elf))
    }

    /// The innermost line of the user's own at an address, or without line tables the function, whatever the scope.
    pub fn describe(&self, address: u64) -> Option<Site> {
        // A GPU compiler gives each kernel a host stub of its own making, at the kernel's line.
        let is_stub = |frame: &Frame| frame.function.is_some_and(|name| name.contains("__device_stub__"));
        self.frames(address).iter().filter(|frame| !is_stub(frame)).find_map(|frame| {
            match frame.place.as_ref().or(frame.definition.as_ref()) {
                Some(place) if place.file.is_system => None,
                Some(_) => frame.line_site().or_else(|| frame.function_site()),
                None => frame.function_site().filter(|site| !names::is_toolchains(&site.target.name)),
            }
        })
    }

    /// Every address at which [`Binary::resolve`] can list the target, sorted and merged.
    pub fn ranges(&self, target: &Target) -> Vec<Range<u64>> {
        let mut found = match (target.kind, sources::split_line(&target.name)) {
            (TargetKind::Line, Some((path, line))) => self.line_ranges(path, line),
            (TargetKind::Function, _) => self.function_ranges(&target.name),
            _ => RangeSet::new(),
        };
        let symbols: Vec<_> = found.iter().flat_map(|range| self.symbols().overlapping(range)).collect();
        for symbol in symbols.into_iter().filter(|symbol| self.is_folded(symbol)) {
            found.remove(symbol.range.clone());
        }
        found.into_iter().collect()
    }

    pub(super) fn line_ranges(&self, path: &str, line: u32) -> RangeSet<u64> {
        let mut found = RangeSet::new();
        for unit in self.debug_info().iter().flat_map(|info| info.units_with_file(path)) {
            let own = unit.lines().all().filter(|(_, place)| place.is(path, line)).map(|(range, _)| range.clone());
            let inlined =
                unit.instances().ranges(|callee| callee.call.as_ref().is_some_and(|call| call.is(path, line)));
            for range in own.chain(inlined) {
                found.extend(unit.owned(&range));
            }
        }
        found
    }

    fn function_ranges(&self, name: &str) -> RangeSet<u64> {
        let start = name
            .strip_prefix(&self.file_name())
            .and_then(|rest| u64::from_str_radix(rest.strip_prefix("+0x")?, 16).ok());
        if let Some((range, _)) = start.and_then(|start| self.unnamed().get_key_value(&start)) {
            return [range.clone()].into_iter().collect();
        }
        let key = names::search_key(name);
        let symbols =
            self.symbols().all().iter().filter(|symbol| symbol.spelling().contains(&key) && symbol.name() == name);
        let mut found: RangeSet<u64> = symbols.map(|symbol| symbol.range.clone()).collect();
        let Some(info) = self.debug_info() else { return found };

        // The symbol table speaks only where the debug info is silent.
        for range in found.clone() {
            for unit in info.units().filter(|unit| unit.owned(&range).next().is_some()) {
                for owned in unit.owned(&range) {
                    unit.instances().covered(&owned).for_each(|described| found.remove(described));
                }
            }
        }
        let is_named = |function: &Function| function.name_with(&key) == Some(name);
        for unit in info.units().filter(|unit| unit.instances().functions().iter().any(is_named)) {
            for range in unit.instances().ranges(|instance| is_named(unit.instances().function(instance))) {
                found.extend(unit.owned(&range));
            }
        }
        found
    }

    fn frames(&self, address: u64) -> Vec<Frame<'_>> {
        let symbol = self.symbols().at(address);
        if symbol.is_some_and(|symbol| self.is_folded(symbol)) {
            return vec![];
        }
        let unit = self.unit_at(address);
        let line_at = |address| unit?.lines().at(address);
        let mut place = line_at(address);
        let mut frames = Vec::new();
        for (unit, instance) in unit.iter().flat_map(|unit| unit.instances().at(address).map(move |it| (unit, it))) {
            let function = unit.instances().function(instance);
            let Instance { call, ranges, .. } = instance;
            let definition = function.definition.clone().or_else(|| first_line(*unit, instance));
            let place = std::mem::replace(&mut place, call.clone());
            frames.push(Frame { place, function: function.name(), definition, code: ranges });
        }
        if frames.is_empty() {
            let definition = symbol.and_then(|symbol| line_at(symbol.range.start));
            let code = symbol.map_or(&[][..], |symbol| std::slice::from_ref(&symbol.range));
            frames.push(Frame { place, function: symbol.map(Symbol::name), definition, code });
        }
        frames
    }

    /// The lines that the code of one function has, inlined calls included.
    fn lines_in(&self, code: &[Range<u64>]) -> Vec<Place> {
        let Some(unit) = code.first().and_then(|range| self.unit_at(range.start)) else { return vec![] };
        let is_inside = |callee: &&Instance| code.iter().any(|range| range.contains(&callee.ranges[0].start));
        let inner = unit.instances().all().iter().filter(|callee| callee.ranges.as_ref() != code).filter(is_inside);
        code.iter()
            .flat_map(|range| unit.lines().within(range))
            .chain(inner.filter_map(|callee| callee.call.clone()))
            .collect()
    }

    /// Code that the linker folded serves several functions, and nothing says which of them is running. It has no
    /// site, so its time goes to the calling line, which is the right one.
    pub(super) fn is_folded(&self, symbol: &Symbol) -> bool {
        symbol.spellings().nth(1).is_some() && self.debug_info().is_some_and(|info| info.is_folded(symbol.range.start))
    }

    pub(super) fn tries_lines(&self, scope: &Scope) -> bool {
        scope.mode == Mode::Line || (scope.mode == Mode::Auto && self.has_debug_info())
    }

    pub(super) fn unit_at(&self, address: u64) -> Option<Unit<'_>> {
        self.debug_info()?.unit_at(address)
    }

    pub(super) fn elf(&self) -> &Elf {
        &self.elf
    }

    pub(super) fn symbols(&self) -> &SymbolTable {
        &self.companions().symbols
    }

    pub(super) fn debug_info(&self) -> Option<&DebugInfo> {
        let read =
            || DebugInfo::new(self.elf.clone(), self.companions().files.clone(), self.companions().symbols.clone());
        self.debug_info.get_or_init(read).as_ref()
    }

    fn companions(&self) -> &Companions {
        self.companions.get_or_init(|| {
            let mut notes = Notes::default();
            let debug_file = match self.elf.has_section(".debug_info") {
                true => Some(self.elf.clone()),
                false => companions::debug_file(&self.elf, &self.debug_folder, &mut notes).map(Rc::new),
            };
            let supplement =
                debug_file.as_ref().and_then(|file| companions::supplement(file, &self.debug_folder, &mut notes));
            // With half of it, targets would have other names than in the next run.
            let debug_file = debug_file.filter(|_| !notes.is_awaited);
            let symbol_file = debug_file.clone().filter(|file| file.has_section(".symtab"));
            let symbols = Rc::new(SymbolTable::new(symbol_file.unwrap_or_else(|| self.elf.clone())));
            Companions { files: debug_file.into_iter().chain(supplement.map(Rc::new)).collect(), symbols, notes }
        })
    }
}

/// Stands in for a build ID.
pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("{:x}-{:08x}", bytes.len(), crc32fast::hash(bytes))
}

/// Stands in for a definition that the debug info leaves out: the line that the function executes first.
fn first_line(unit: Unit, instance: &Instance) -> Option<Place> {
    let start = instance.ranges[0].start;
    let callee = unit.instances().at(start).take_while(|active| !std::ptr::eq(*active, instance)).last();
    callee.map_or_else(|| unit.lines().at(start), |callee| callee.call.clone())
}
