//! The call graph of a library's machine code.
//!
//! A function has an edge to every function whose address it uses: in a call, a jump, a pointer or a vtable.

use crate::common::run;
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolKind};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::process::Command;

/// Where the methods of a trait object's table begin, after its destructor, size and alignment.
const FIRST_METHOD: u64 = 24;

/// A function of the library by its address, or an import by its name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Callee {
    Own(u64),
    Import(String),
}

pub struct Graph {
    names: BTreeMap<u64, String>,
    edges: BTreeMap<u64, BTreeSet<Callee>>,
}

impl Graph {
    /// Reads a library that has its symbols.
    pub fn of(library: &Path) -> Graph {
        let listing = run(Command::new("objdump").args(["-d", "-C", "--no-show-raw-insn"]).arg(library)).success();
        let (mut names, mut uses) = (BTreeMap::new(), Vec::new());
        let number = |word: &str| u64::from_str_radix(word, 16).ok();
        for line in listing.stdout.lines() {
            let Some((before, name)) = line.split_once(" <") else { continue };
            let Some(address) = before.rsplit(' ').next().and_then(number) else { continue };
            if !line.starts_with(' ') {
                names.insert(address, name.trim_end_matches(">:").to_owned());
            } else if let Some((&function, _)) = names.last_key_value() {
                uses.push((function, address, before.contains("\tlea ")));
            }
        }

        let pointers = function_pointers(library, &names);
        let mut edges = BTreeMap::<_, BTreeSet<_>>::new();
        for (function, address, takes_address) in uses {
            let callees = edges.entry(function).or_default();
            callees.extend(names.contains_key(&address).then_some(Callee::Own(address)));
            callees.extend(pointers.get(&address).cloned());
            // A table's size and alignment are plain numbers, which tells it from other data.
            if takes_address && [8, 16].iter().all(|offset| !pointers.contains_key(&(address + offset))) {
                callees.extend((address + FIRST_METHOD..).step_by(8).map_while(|slot| pointers.get(&slot).cloned()));
            }
        }
        Graph { names, edges }
    }

    /// Each function and import that `root` can reach, with a shortest chain of calls to it. It does not look inside
    /// functions for which `is_end` holds, and lists those once for each caller.
    pub fn reach(&self, root: &str, is_end: impl Fn(&str) -> bool) -> Vec<Reached> {
        let start = self.names.iter().find(|(_, name)| *name == root).unwrap_or_else(|| panic!("{root} is missing"));
        let mut queue = VecDeque::from([(Callee::Own(*start.0), Vec::new())]);
        let (mut seen, mut reached) = (BTreeSet::from([Callee::Own(*start.0)]), Vec::new());
        while let Some((callee, mut chain)) = queue.pop_front() {
            let name = self.name(&callee);
            let callees = if let Callee::Own(address) = &callee { self.edges.get(address) } else { None };
            chain.push(name.to_owned());
            for next in callees.filter(|_| !is_end(name)).into_iter().flatten() {
                if seen.insert(next.clone()) || is_end(self.name(next)) {
                    queue.push_back((next.clone(), chain.clone()));
                }
            }
            reached.push(Reached { name: name.to_owned(), is_import: matches!(callee, Callee::Import(_)), chain });
        }
        reached
    }

    fn name<'a>(&'a self, callee: &'a Callee) -> &'a str {
        match callee {
            Callee::Own(address) => &self.names[address],
            Callee::Import(name) => name,
        }
    }
}

/// A function that can be called, and the functions from the root to it.
pub struct Reached {
    pub name: String,
    pub is_import: bool,
    pub chain: Vec<String>,
}

/// The words that the dynamic linker fills with the address of a function or an import.
fn function_pointers(library: &Path, functions: &BTreeMap<u64, String>) -> BTreeMap<u64, Callee> {
    let bytes = std::fs::read(library).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let symbols = elf.dynamic_symbol_table().unwrap();
    let own = |address| functions.contains_key(&address).then_some(Callee::Own(address));
    let target = |relocation: object::Relocation| match relocation.target() {
        RelocationTarget::Symbol(index) => {
            let symbol = symbols.symbol_by_index(index).unwrap();
            match (symbol.is_undefined(), symbol.kind()) {
                (_, SymbolKind::Data) => None,
                (true, _) => Some(Callee::Import(symbol.name().unwrap().into())),
                (false, _) => own(symbol.address()),
            }
        }
        _ => own(relocation.addend().cast_unsigned()),
    };
    elf.dynamic_relocations().unwrap().filter_map(|(slot, relocation)| Some((slot, target(relocation)?))).collect()
}
