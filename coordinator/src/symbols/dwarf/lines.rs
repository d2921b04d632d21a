//! A unit's line table.

use super::{DebugInfo, Reader, SourceFile, UnitRef};
use rangemap::RangeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;

/// A line of a source file.
#[derive(Clone, Debug)]
pub struct Place {
    pub file: Rc<SourceFile>,
    pub line: u32,
}

/// A unit's files by number. Before DWARF 5, number 0 means none.
pub type Files = Vec<Option<Rc<SourceFile>>>;

/// The line of each address. Line 0 marks code that the compiler could assign to no line, and is left out.
#[derive(Default)]
pub struct Lines {
    files: Files,
    rows: RangeMap<u64, (u32, u32)>,
}

struct Row {
    address: u64,
    file: u32,
    line: u32,
    is_statement: bool,
}

/// The rows of one stretch of live code, in order of address.
pub struct Sequence {
    pub range: Range<u64>,
    rows: Vec<Row>,
}

impl Place {
    pub fn new(files: &Files, file: u64, line: u64) -> Option<Self> {
        Some(Self {
            file: files.get(file as usize)?.clone()?,
            line: u32::try_from(line).ok().filter(|&line| line > 0)?,
        })
    }

    pub fn is(&self, path: &str, line: u32) -> bool {
        self.line == line && self.file.path == path
    }
}

impl Lines {
    pub(super) fn read(info: &DebugInfo, unit: UnitRef) -> Self {
        let mut rows = RangeMap::new();
        for sequence in sequences(info, unit) {
            let runs: Vec<_> = sequence.rows.chunk_by(|a, b| (a.file, a.line) == (b.file, b.line)).collect();
            let ends = runs.iter().skip(1).map(|run| run[0].address).chain([sequence.range.end]);
            for (row, end) in runs.iter().map(|run| &run[0]).zip(ends) {
                if row.address < end && row.line > 0 {
                    rows.insert(row.address..end, (row.file, row.line));
                }
            }
        }
        Self { files: files(info, unit), rows }
    }

    fn place(&self, &(file, line): &(u32, u32)) -> Option<Place> {
        Place::new(&self.files, file.into(), line.into())
    }

    pub fn at(&self, address: u64) -> Option<Place> {
        self.place(self.rows.get(&address)?)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Range<u64>, Place)> {
        self.rows.iter().filter_map(|(range, row)| Some((range, self.place(row)?)))
    }

    pub fn within(&self, range: &Range<u64>) -> impl Iterator<Item = Place> {
        self.rows.overlapping(range).filter_map(|(_, row)| self.place(row))
    }
}

pub(super) fn sequences(info: &DebugInfo, unit: UnitRef) -> Vec<Sequence> {
    let Some(program) = unit.line_program.clone() else { return vec![] };
    let mut program = program.rows();
    let (mut sequences, mut rows) = (Vec::new(), Vec::<Row>::new());
    while let Some(Some((_, row))) = info.check(program.next_row()) {
        if !row.end_sequence() {
            rows.push(Row {
                address: row.address(),
                file: row.file_index() as u32,
                line: row.line().map_or(0, |line| line.get() as u32),
                is_statement: row.is_stmt(),
            });
        } else if let Some(first) = rows.first() {
            let sequence = Sequence { range: first.address..row.address(), rows: std::mem::take(&mut rows) };
            sequences.extend(Some(sequence).filter(|sequence| info.is_live(&sequence.range)));
        }
    }
    sequences
}

/// Where each sequence starts: its address, and the hash of its file's name with its line.
pub(super) fn starts(info: &DebugInfo, unit: UnitRef) -> Vec<(u64, (u32, u32))> {
    let hashes = file_hashes(unit);
    let start = |Sequence { range, rows }| Some((range.start, (*hashes.get(rows[0].file as usize)?, rows[0].line)));
    sequences(info, unit).into_iter().filter_map(start).filter(|(_, (_, line))| *line > 0).collect()
}

pub(super) fn statements(info: &DebugInfo, unit: UnitRef, path: &str) -> Vec<(u64, u32)> {
    let files = files(info, unit);
    let is_wanted =
        |row: &Row| Place::new(&files, row.file.into(), row.line.into()).is_some_and(|at| at.file.path == path);
    let mut statements = Vec::new();
    for Sequence { range, rows } in sequences(info, unit) {
        let wanted = rows.into_iter().filter(|row| row.is_statement && range.contains(&row.address) && is_wanted(row));
        statements.extend(wanted.map(|row| (row.address, row.line)));
    }
    statements
}

/// Joins a compilation folder, a folder and a name, of which any may be absolute.
pub(super) fn path(parts: &[Option<&Reader>]) -> PathBuf {
    parts.iter().flatten().map(|part| OsStr::from_bytes(part)).collect()
}

fn map_files<T>(unit: UnitRef, each: impl Fn(Option<Reader>, Reader) -> T) -> Vec<Option<T>> {
    let Some(header) = unit.line_program.as_ref().map(|program| program.header()) else { return vec![] };
    let entries = header.file_names().iter().map(|file| {
        // Folder 0 is the compilation folder itself.
        let folder = file.directory(header).filter(|_| file.directory_index() > 0);
        let name = unit.attr_string(file.path_name()).ok()?;
        let names_a_file = !matches!(name.rsplit(|&byte| byte == b'/').next(), Some(b"" | b"." | b".."));
        names_a_file.then(|| each(folder.and_then(|folder| unit.attr_string(folder).ok()), name))
    });
    (header.version() < 5).then_some(None).into_iter().chain(entries).collect()
}

pub(super) fn files(info: &DebugInfo, unit: UnitRef) -> Files {
    map_files(unit, |folder, name| info.sources.file(path(&[unit.comp_dir.as_ref(), folder.as_ref(), Some(&name)])))
}

pub(super) fn file_hashes(unit: UnitRef) -> Vec<u32> {
    let hash = |_, name: Reader| crc32fast::hash(super::base_name(&String::from_utf8_lossy(&name)).as_bytes());
    map_files(unit, hash).into_iter().map(Option::unwrap_or_default).collect()
}
