//! The functions of the ELF symbol table.

use super::elf::Elf;
use super::names;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

pub struct Symbol {
    pub range: Range<u64>,
    /// Every symbol at this address, the most public first.
    spellings: Vec<Box<str>>,
    name: OnceCell<String>,
}

impl Symbol {
    pub fn spelling(&self) -> &str {
        &self.spellings[0]
    }

    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        self.spellings.iter().map(AsRef::as_ref)
    }

    pub fn name(&self) -> &str {
        self.name.get_or_init(|| names::function_name(self.spelling()))
    }
}

/// The full table, or in a stripped file the exported functions. It is read on first use.
pub struct SymbolTable {
    file: Rc<Elf>,
    symbols: OnceCell<Vec<Symbol>>,
}

impl SymbolTable {
    pub fn new(file: Rc<Elf>) -> Self {
        Self { file, symbols: OnceCell::new() }
    }

    /// Whether it lists more than the exports.
    pub fn is_full(&self) -> bool {
        self.file.has_section(".symtab")
    }

    fn read(&self) -> Vec<Symbol> {
        let Some(elf) = self.file.parse().filter(|_| !self.file.has_changed()) else { return vec![] };
        let is_stripped = elf.symbols().next().is_none();
        let mut entries: Vec<_> = (if is_stripped { elf.dynamic_symbols() } else { elf.symbols() })
            .filter(|symbol| symbol.kind() == SymbolKind::Text)
            .filter_map(|symbol| {
                let section = elf.section_by_index(symbol.section_index()?).ok()?;
                // Assembly often declares no size. It runs up to the next symbol, if none can be missing.
                let end = match symbol.size() {
                    0 if !is_stripped => section.address().checked_add(section.size())?,
                    size => symbol.address().checked_add(size)?,
                };
                let name = symbol.name().ok().filter(|name| !name.is_empty() && symbol.address() < end)?;
                let obscurity = (symbol.size() == 0, name.starts_with('_'), symbol.is_local(), name.len());
                Some((symbol.address(), obscurity, name, end))
            })
            .collect();
        entries.sort_unstable();

        let mut symbols: Vec<Symbol> = Vec::new();
        for aliases in entries.chunk_by(|a, b| a.0 == b.0) {
            let (start, _, _, end) = aliases[0];
            if let Some(previous) = symbols.last_mut() {
                previous.range.end = previous.range.end.min(start);
            }
            let spellings = aliases.iter().map(|alias| alias.2.into()).collect();
            symbols.push(Symbol { range: start..end, spellings, name: OnceCell::new() });
        }
        symbols
    }

    /// Sorted by address, with no overlaps.
    pub fn all(&self) -> &[Symbol] {
        self.symbols.get_or_init(|| self.read())
    }

    pub fn at(&self, address: u64) -> Option<&Symbol> {
        self.overlapping(&(address..address.saturating_add(1))).first()
    }

    pub fn overlapping(&self, range: &Range<u64>) -> &[Symbol] {
        let rest = &self.all()[self.all().partition_point(|symbol| symbol.range.end <= range.start)..];
        &rest[..rest.partition_point(|symbol| symbol.range.start < range.end)]
    }
}
