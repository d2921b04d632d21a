//! What a function is called and where it is defined.
//!
//! An inlined copy has neither: it refers to an abstract function, which may refer to a declaration, and link-time
//! optimisation and dwz put those in other units or files.

use super::lines::{self, Files};
use super::{DebugInfo, Place, Reader, UnitRef};
use crate::symbols::names;
use gimli::{AttributeValue, DebuggingInformationEntry, UnitOffset};
use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

/// More references than any compiler chains, so that a cycle in a damaged file ends.
const MAX_REFERENCES: usize = 16;

#[derive(Default)]
pub struct Function {
    /// None if the debug info cannot tell it from others, as with a bare `next` from line-tables-only Rust.
    spelling: Option<Spelling>,
    /// Where it is defined.
    pub definition: Option<Place>,
    name: OnceCell<String>,
}

enum Spelling {
    Recorded(Reader),
    Made(Box<str>),
}

impl Function {
    fn spelling(&self) -> Option<&[u8]> {
        Some(match self.spelling.as_ref()? {
            Spelling::Recorded(bytes) => bytes,
            Spelling::Made(text) => text.as_bytes(),
        })
    }

    pub fn name(&self) -> Option<&str> {
        let spelling = self.spelling()?;
        Some(self.name.get_or_init(|| names::function_name(&String::from_utf8_lossy(spelling))))
    }

    /// The name, if its spelling contains a [`names::search_key`]. That spares most of the demangling.
    pub fn name_with(&self, key: &str) -> Option<&str> {
        memchr::memmem::find(self.spelling()?, key.as_bytes()).and_then(|_| self.name())
    }
}

/// Where an entry lies: in the unit being read, or in the main file's or the supplement's `.debug_info`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reference {
    Local(UnitOffset),
    Foreign { in_supplement: bool, offset: usize },
}

struct ForeignUnit {
    unit: gimli::Unit<Reader>,
    files: Files,
}

/// What a chain of references says.
#[derive(Default)]
struct Facts {
    linkage_name: Option<Reader>,
    name: Option<Reader>,
    file: Option<Rc<super::SourceFile>>,
    line: Option<u64>,
    /// The last entry of the chain that lies in the unit being read.
    declaration: Option<UnitOffset>,
}

/// Collects the functions of one unit.
pub struct Namer<'a> {
    info: &'a DebugInfo,
    unit: UnitRef<'a>,
    files: &'a Files,
    /// Each function's first entry, and the address of a copy that is not inlined.
    wanted: Vec<(Reference, Option<u64>)>,
    numbers: HashMap<Reference, u32>,
    /// The enclosing namespace, type or function of each entry that has one, in order of offset.
    parents: Vec<(UnitOffset, UnitOffset)>,
    foreign: HashMap<(bool, usize), Option<Rc<ForeignUnit>>>,
}

impl<'a> Namer<'a> {
    pub fn new(info: &'a DebugInfo, unit: UnitRef<'a>, files: &'a Files) -> Self {
        Self { info, unit, files, wanted: vec![], numbers: HashMap::new(), parents: vec![], foreign: HashMap::new() }
    }

    pub fn is_scope(tag: gimli::DwTag) -> bool {
        use gimli::{DW_TAG_class_type, DW_TAG_namespace, DW_TAG_structure_type, DW_TAG_union_type};
        [DW_TAG_namespace, DW_TAG_class_type, DW_TAG_structure_type, DW_TAG_union_type].contains(&tag)
    }

    pub fn note_parent(&mut self, entry: UnitOffset, parent: Option<UnitOffset>) {
        self.parents.extend(parent.map(|parent| (entry, parent)));
    }

    /// The number of the function that `entry` is a copy of.
    pub fn add(&mut self, entry: &DebuggingInformationEntry<Reader>, address: Option<u64>) -> u32 {
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin).and_then(|value| reference(value, None));
        let origin = origin.unwrap_or(Reference::Local(entry.offset()));
        let number = *self.numbers.entry(origin).or_insert(self.wanted.len() as u32);
        match self.wanted.get_mut(number as usize) {
            Some((_, known)) => *known = known.or(address),
            None => self.wanted.push((origin, address)),
        }
        number
    }

    pub fn finish(mut self) -> Vec<Function> {
        let language = super::root(self.unit).and_then(|root| root.attr_value(gimli::DW_AT_language));
        let c = [gimli::DW_LANG_C89, gimli::DW_LANG_C, gimli::DW_LANG_C99, gimli::DW_LANG_C11, gimli::DW_LANG_C17];
        let is_c = matches!(language, Some(AttributeValue::Language(language)) if c.contains(&language));
        std::mem::take(&mut self.wanted)
            .into_iter()
            .map(|(origin, address)| self.function(origin, address, is_c))
            .collect()
    }

    fn function(&mut self, origin: Reference, address: Option<u64>, is_c: bool) -> Function {
        let facts = self.follow(origin);
        let definition = Place::new(&vec![facts.file.clone()], 0, facts.line.unwrap_or(0));
        // GCC records no linkage name for a C++ function that is local to its file, such as a lambda.
        let symbol = || Some(self.info.symbols.at(address?)?.spelling().into());
        let qualified = || definition.as_ref().and_then(|_| self.qualified_name(&facts));
        let spelling = match (facts.linkage_name.clone(), facts.name.clone()) {
            (Some(name), _) => Some(Spelling::Recorded(name)),
            (None, Some(name)) if is_c => Some(Spelling::Recorded(name)),
            _ => symbol().or_else(qualified).map(Spelling::Made),
        };
        Function { spelling, definition, name: OnceCell::new() }
    }

    fn follow(&mut self, origin: Reference) -> Facts {
        let mut facts = Facts::default();
        let mut next = Some(origin);
        for _ in 0..MAX_REFERENCES {
            next = next.and_then(|reference| self.read(reference, &mut facts));
        }
        facts
    }

    /// Adds what one entry knows, and returns the entry that it refers to.
    fn read(&mut self, at: Reference, facts: &mut Facts) -> Option<Reference> {
        let foreign;
        let (unit, files, offset, home) = match at {
            Reference::Local(offset) => {
                facts.declaration = Some(offset);
                (self.unit, self.files, offset, None)
            }
            Reference::Foreign { in_supplement, offset } => {
                foreign = self.foreign_unit(in_supplement, offset)?;
                let dwarf = if in_supplement { self.info.dwarf.sup()? } else { &self.info.dwarf };
                let start = foreign.unit.header.offset().0;
                (foreign.unit.unit_ref(dwarf), &foreign.files, UnitOffset(offset - start), Some((in_supplement, start)))
            }
        };
        let entry = unit.entry(offset).ok()?;
        let text = |name| unit.attr_string(entry.attr_value(name)?).ok();
        let number = |name| entry.attr(name)?.udata_value();
        let linkage_name = || text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
        facts.linkage_name = facts.linkage_name.take().or_else(linkage_name);
        facts.name = facts.name.take().or_else(|| text(gimli::DW_AT_name));
        facts.file = facts.file.take().or_else(|| files.get(number(gimli::DW_AT_decl_file)? as usize)?.clone());
        facts.line = facts.line.or_else(|| number(gimli::DW_AT_decl_line));
        let next =
            entry.attr_value(gimli::DW_AT_abstract_origin).or_else(|| entry.attr_value(gimli::DW_AT_specification));
        reference(next?, home)
    }

    fn foreign_unit(&mut self, in_supplement: bool, offset: usize) -> Option<Rc<ForeignUnit>> {
        let info = self.info;
        let headers = info.headers(in_supplement);
        let number = headers.partition_point(|header| header.offset().0 <= offset).checked_sub(1)?;
        let parse = || {
            let dwarf = if in_supplement { info.dwarf.sup()? } else { &info.dwarf };
            let mut unit = info.check(dwarf.unit(headers[number].clone()))?;
            // dwz gives its partial units no folder.
            unit.comp_dir = unit.comp_dir.or_else(|| self.unit.comp_dir.clone());
            Some(Rc::new(ForeignUnit { files: lines::files(info, unit.unit_ref(dwarf)), unit }))
        };
        self.foreign.entry((in_supplement, number)).or_insert_with(parse).clone()
    }

    /// The name with its enclosing scopes. A lambda's type has no name, so its line stands in for one.
    fn qualified_name(&self, facts: &Facts) -> Option<Box<str>> {
        let mut name = String::from_utf8_lossy(facts.name.as_ref()?).into_owned();
        let parent = |entry: &UnitOffset| {
            self.parents.binary_search_by_key(entry, |(child, _)| *child).ok().map(|found| self.parents[found].1)
        };
        let scopes = std::iter::successors(facts.declaration, parent).skip(1).filter_map(|at| self.unit.entry(at).ok());
        for scope in scopes {
            let recorded = scope.attr_value(gimli::DW_AT_name).and_then(|name| self.unit.attr_string(name).ok());
            let line = scope.attr(gimli::DW_AT_decl_line).and_then(|line| line.udata_value());
            name = match (recorded, scope.tag()) {
                (Some(outer), _) => format!("{}::{name}", String::from_utf8_lossy(&outer)),
                (None, gimli::DW_TAG_namespace) => format!("(anonymous namespace)::{name}"),
                (None, gimli::DW_TAG_subprogram) => name,
                (None, _) => format!("{{lambda at line {}}}::{name}", line.or(facts.line).unwrap_or(0)),
            };
        }
        Some(name.into())
    }
}

/// Reads a reference that was found in the unit being read, or in the foreign unit `home` (its file and offset).
fn reference(value: AttributeValue<Reader>, home: Option<(bool, usize)>) -> Option<Reference> {
    let (in_supplement, offset) = match (value, home) {
        (AttributeValue::UnitRef(offset), None) => return Some(Reference::Local(offset)),
        (AttributeValue::UnitRef(offset), Some((in_supplement, start))) => {
            (in_supplement, start.checked_add(offset.0)?)
        }
        (AttributeValue::DebugInfoRef(offset), _) => (home.is_some_and(|(in_supplement, _)| in_supplement), offset.0),
        (AttributeValue::DebugInfoRefSup(offset), _) => (true, offset.0),
        _ => return None,
    };
    Some(Reference::Foreign { in_supplement, offset })
}
