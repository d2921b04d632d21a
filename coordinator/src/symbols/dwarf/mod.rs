//! A binary's DWARF, read one compilation unit at a time.
//!
//! The first query learns which unit owns which addresses. A unit's lines and functions are read when a query first
//! needs them. Damaged parts are skipped, and named in a warning.

mod functions;
mod lines;
mod naming;
mod split;

pub use functions::{Instance, Instances};
pub use lines::{Lines, Place};
pub use naming::Function;

use super::elf::{self, Elf, Reader};
use super::sources::{SourceFile, Sources, base_name};
use super::table::SymbolTable;
use gimli::SectionId;
use rangemap::{RangeMap, RangeSet};
use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

type Dwarf = gimli::Dwarf<Reader>;
type UnitRef<'a> = gimli::UnitRef<'a, Reader>;
type Entry = gimli::DebuggingInformationEntry<Reader>;
type Header = gimli::UnitHeader<Reader>;

pub struct DebugInfo {
    dwarf: Dwarf,
    /// The file that holds it, then any supplement.
    files: Vec<Rc<Elf>>,
    binary: Rc<Elf>,
    symbols: Rc<SymbolTable>,
    code: RangeSet<u64>,
    sources: Sources,
    index: OnceCell<Index>,
    headers: [OnceCell<Vec<Header>>; 2],
    package: OnceCell<Option<gimli::DwarfPackage<Reader>>>,
    folded: OnceCell<HashSet<u64>>,
    /// The first problem of each sort.
    warnings: RefCell<HashMap<&'static str, String>>,
}

#[derive(Default)]
struct Index {
    units: Vec<UnitData>,
    /// Where units claim the same address, as with copies of an inline function, the first owns it.
    owners: RangeMap<u64, usize>,
}

struct UnitData {
    header: Header,
    /// Hashes of the base names in its file table, which spare a search the units that cannot match.
    file_hashes: Vec<u32>,
    lines: OnceCell<Lines>,
    instances: OnceCell<Instances>,
}

/// One compilation unit.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    info: &'a DebugInfo,
    number: usize,
}

/// Loads the sections that lines and functions need; variables' locations and macros can be as large again.
fn load(file: &Elf, name: impl Fn(SectionId) -> Option<&'static str>) -> impl Fn(SectionId) -> gimli::Result<Reader> {
    use SectionId::*;
    move |id| {
        let is_unused = matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes);
        Ok(name(id).filter(|_| !is_unused).map_or_else(elf::empty, |name| file.section(name)))
    }
}

fn root(unit: UnitRef) -> Option<Entry> {
    unit.entry(unit.header.root_offset()).ok()
}

impl DebugInfo {
    pub fn new(binary: Rc<Elf>, files: Vec<Rc<Elf>>, symbols: Rc<SymbolTable>) -> Option<Self> {
        let mut dwarf = Dwarf::load(load(files.first()?, |id| Some(id.name()))).ok()?;
        if let Some(supplement) = files.get(1) {
            dwarf.load_sup(load(supplement, |id| Some(id.name()))).ok()?;
        }
        Some(Self {
            dwarf,
            files,
            code: binary.code(),
            sources: Sources::new(&binary.path),
            binary,
            symbols,
            index: OnceCell::new(),
            headers: Default::default(),
            package: OnceCell::new(),
            folded: OnceCell::new(),
            warnings: RefCell::default(),
        })
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.warnings.borrow().values().cloned().collect();
        warnings.sort();
        warnings
    }

    /// Whether any unit is the user's own. A Rust program built without `-g` still has the standard library's.
    pub fn covers_user_code(&self) -> bool {
        self.compilation_units().any(|unit| {
            let path = lines::path(&[unit.comp_dir.as_ref(), unit.name.as_ref()]);
            unit.line_program.is_some() && !self.sources.file(path).is_system
        })
    }

    pub fn units(&self) -> impl Iterator<Item = Unit<'_>> {
        (0..self.index().units.len()).map(|number| Unit { info: self, number })
    }

    pub fn unit_at(&self, address: u64) -> Option<Unit<'_>> {
        self.index().owners.get(&address).map(|&number| Unit { info: self, number })
    }

    /// The units that may have code from a file with this base name.
    pub fn units_with_file(&self, path: &str) -> impl Iterator<Item = Unit<'_>> {
        let hash = crc32fast::hash(base_name(path).as_bytes());
        self.units().filter(move |unit| unit.data().file_hashes.contains(&hash))
    }

    /// Every file that the line tables name, sorted.
    pub fn source_files(&self) -> Vec<Rc<SourceFile>> {
        let units = self.compilation_units();
        let mut files: Vec<_> =
            units.flat_map(|unit| lines::files(self, unit.unit_ref(&self.dwarf))).flatten().collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup();
        files
    }

    /// Whether functions from different source lines start at this address, because the linker folded them.
    pub fn is_folded(&self, start: u64) -> bool {
        let folded = self.folded.get_or_init(|| {
            let mut first_seen = HashMap::new();
            let starts = self.compilation_units().flat_map(|unit| lines::starts(self, unit.unit_ref(&self.dwarf)));
            starts
                .filter(|&(start, place)| *first_seen.entry(start).or_insert(place) != place)
                .map(|(start, _)| start)
                .collect()
        });
        folded.contains(&start)
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for unit in self.compilation_units() {
                let unit = unit.unit_ref(&self.dwarf);
                let mut ranges = self.live_ranges(unit.unit_ranges());
                let states_extent =
                    |root: Entry| root.has_attr(gimli::DW_AT_ranges) || root.has_attr(gimli::DW_AT_high_pc);
                if ranges.is_empty() && !root(unit).is_some_and(states_extent) {
                    // Strict DWARF 2 cannot say that a unit has several ranges.
                    ranges = lines::sequences(self, unit).iter().map(|sequence| sequence.range.clone()).collect();
                }
                let number = index.units.len();
                for range in &ranges {
                    let unclaimed: Vec<_> = index.owners.gaps(range).collect();
                    index.owners.extend(unclaimed.into_iter().map(|gap| (gap, number)));
                }
                if !ranges.is_empty() {
                    let (header, file_hashes) = (unit.header.clone(), lines::file_hashes(unit));
                    index.units.push(UnitData {
                        header,
                        file_hashes,
                        lines: OnceCell::new(),
                        instances: OnceCell::new(),
                    });
                }
            }
            index
        })
    }

    /// The unit headers of the main file or of the supplement, in order of offset.
    fn headers(&self, in_supplement: bool) -> &[Header] {
        self.headers[usize::from(in_supplement)].get_or_init(|| {
            let Some(dwarf) = (if in_supplement { self.dwarf.sup() } else { Some(&self.dwarf) }) else { return vec![] };
            let mut units = dwarf.units();
            std::iter::from_fn(|| self.check(units.next())?).collect()
        })
    }

    fn compilation_units(&self) -> impl Iterator<Item = gimli::Unit<Reader>> {
        let is_type = |header: &&Header| matches!(header.type_(), gimli::UnitType::Type { .. });
        let units =
            self.headers(false).iter().filter(move |header| !is_type(header)).filter_map(|header| self.parse(header));
        // The partial units of dwz have no code, but share the line table of a unit that has.
        units.filter(|unit| {
            root(unit.unit_ref(&self.dwarf)).is_some_and(|root| root.tag() != gimli::DW_TAG_partial_unit)
        })
    }

    /// Parsed units are large, so none is kept.
    fn parse(&self, header: &Header) -> Option<gimli::Unit<Reader>> {
        if let Some(file) = self.files.iter().find(|file| file.has_changed()) {
            let file = file.path.display();
            self.warn(
                "changed",
                format!("{file} was overwritten during the run, so some lines are missing; run again."),
            );
            return None;
        }
        self.check(self.dwarf.unit(header.clone()))
    }

    /// Linkers leave the debug info of discarded code in place, at address 0, 1 or -1. In a position-independent
    /// binary such a range can reach into live code, so it is judged by its start.
    fn is_live(&self, range: &Range<u64>) -> bool {
        !range.is_empty() && self.code.contains(&range.start)
    }

    fn live_ranges(&self, ranges: gimli::Result<gimli::RangeIter<Reader>>) -> Vec<Range<u64>> {
        let Some(mut ranges) = self.check(ranges) else { return vec![] };
        let all = std::iter::from_fn(|| self.check(ranges.next())?);
        all.map(|range| range.begin..range.end).filter(|range| self.is_live(range)).collect()
    }

    fn check<T>(&self, result: gimli::Result<T>) -> Option<T> {
        let warn = |error: &gimli::Error| {
            let file = self.files[0].path.display();
            self.warn("damaged", format!("Part of the debug info in {file} cannot be read ({error}); rebuild it."));
        };
        result.inspect_err(warn).ok()
    }

    fn warn(&self, sort: &'static str, sentence: String) {
        self.warnings.borrow_mut().entry(sort).or_insert(sentence);
    }
}

impl<'a> Unit<'a> {
    fn data(self) -> &'a UnitData {
        &self.info.index().units[self.number]
    }

    fn read<T: Default>(self, read: impl FnOnce(&DebugInfo, UnitRef) -> T) -> T {
        let unit = self.info.parse(&self.data().header);
        unit.map(|unit| read(self.info, unit.unit_ref(&self.info.dwarf))).unwrap_or_default()
    }

    pub fn lines(self) -> &'a Lines {
        self.data().lines.get_or_init(|| self.read(Lines::read))
    }

    pub fn instances(self) -> &'a Instances {
        self.data().instances.get_or_init(|| self.read(Instances::read))
    }

    /// The addresses at which a statement of `file` begins, each with its line.
    pub fn statements(self, file: &str) -> Vec<(u64, u32)> {
        self.read(|info, unit| lines::statements(info, unit, file))
    }

    /// The parts of `range` for which this unit answers.
    pub fn owned(self, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let claims = self.info.index().owners.overlapping(range).filter(move |(_, owner)| **owner == self.number);
        claims.map(|(claim, _)| claim.start.max(range.start)..claim.end.min(range.end))
    }

    pub fn owns(self, address: u64) -> bool {
        self.info.index().owners.get(&address) == Some(&self.number)
    }
}
