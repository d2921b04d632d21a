//! A unit's functions, and the copies of other functions that were inlined into them.

use super::naming::{Function, Namer};
use super::{DebugInfo, Place, Reader, UnitRef, lines, split};
use gimli::{DW_AT_call_file, DW_AT_call_line, DW_AT_entry_pc, DW_AT_low_pc, DW_AT_ranges, DebuggingInformationEntry};
use rangemap::RangeMap;
use std::cell::OnceCell;
use std::ops::Range;

/// One copy of a function's code.
pub struct Instance {
    function: u32,
    /// The instance that it was inlined into, which comes earlier in the list.
    caller: Option<u32>,
    /// The line that it was inlined at.
    pub call: Option<Place>,
    /// Where it starts to run, if the compiler says.
    pub entry: Option<u64>,
    pub ranges: Box<[Range<u64>]>,
}

#[derive(Default)]
pub struct Instances {
    functions: Vec<Function>,
    instances: Vec<Instance>,
    innermost: OnceCell<RangeMap<u64, u32>>,
}

/// An entry whose children are being read.
struct Open {
    depth: isize,
    offset: gimli::UnitOffset,
    /// None for a namespace, a type, or a function with no live code.
    instance: Option<u32>,
}

impl Instance {
    pub fn is_inlined(&self) -> bool {
        self.caller.is_some()
    }
}

impl Instances {
    pub(super) fn read(info: &DebugInfo, skeleton: UnitRef) -> Self {
        let full = split::full_unit(info, skeleton);
        let unit = full.as_ref().map_or(skeleton, |(dwarf, unit)| unit.unit_ref(dwarf));
        let files = lines::files(info, skeleton);
        let mut namer = Namer::new(info, unit, &files);
        let mut instances = Vec::new();
        info.check(walk(info, unit, &files, &mut namer, &mut instances));
        instances.shrink_to_fit();
        Self { functions: namer.finish(), instances, innermost: OnceCell::new() }
    }

    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    pub fn all(&self) -> &[Instance] {
        &self.instances
    }

    pub fn function(&self, instance: &Instance) -> &Function {
        &self.functions[instance.function as usize]
    }

    pub fn caller(&self, instance: &Instance) -> Option<&Instance> {
        Some(&self.instances[instance.caller? as usize])
    }

    /// The instances that are active at an address, innermost first.
    pub fn at(&self, address: u64) -> impl Iterator<Item = &Instance> {
        let innermost = self.innermost().get(&address).map(|&number| &self.instances[number as usize]);
        std::iter::successors(innermost, |instance| self.caller(instance))
    }

    /// The parts of `range` that lie in any instance.
    pub fn covered(&self, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.innermost().overlapping(range).map(|(part, _)| part.start.max(range.start)..part.end.min(range.end))
    }

    /// Every address at which a wanted instance is active.
    pub fn ranges(&self, is_wanted: impl Fn(&Instance) -> bool) -> Vec<Range<u64>> {
        let mut inside = Vec::with_capacity(self.instances.len());
        for instance in &self.instances {
            inside.push(instance.caller.is_some_and(|caller| inside[caller as usize]) || is_wanted(instance));
        }
        if !inside.contains(&true) {
            return vec![];
        }
        self.innermost()
            .iter()
            .filter(|(_, number)| inside[**number as usize])
            .map(|(range, _)| range.clone())
            .collect()
    }

    fn innermost(&self) -> &RangeMap<u64, u32> {
        // Callees follow their callers, and so overwrite them.
        self.innermost.get_or_init(|| {
            let numbered = self.instances.iter().zip(0..);
            numbered
                .flat_map(|(instance, number)| instance.ranges.iter().map(move |range| (range.clone(), number)))
                .collect()
        })
    }
}

fn walk(
    info: &DebugInfo,
    unit: UnitRef,
    files: &lines::Files,
    namer: &mut Namer,
    instances: &mut Vec<Instance>,
) -> gimli::Result<()> {
    let mut entries = unit.entries_raw(None)?;
    let mut open: Vec<Open> = Vec::new();
    while !entries.is_empty() {
        let (depth, offset) = (entries.next_depth(), entries.next_offset());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let is_inlined = abbreviation.tag() == gimli::DW_TAG_inlined_subroutine;
        let is_function = is_inlined || abbreviation.tag() == gimli::DW_TAG_subprogram;
        let has_code =
            is_function && abbreviation.attributes().iter().any(|it| [DW_AT_low_pc, DW_AT_ranges].contains(&it.name()));
        if has_code {
            let mut attributes = Vec::new();
            entries.read_attributes(abbreviation.attributes(), &mut attributes)?;
            let entry =
                DebuggingInformationEntry::new(abbreviation.tag(), abbreviation.has_children(), attributes, offset);
            open.truncate(open.partition_point(|outer| outer.depth < depth));
            let caller = open.last().and_then(|outer| outer.instance).filter(|_| is_inlined);
            let ranges =
                if is_inlined && caller.is_none() { vec![] } else { info.live_ranges(unit.die_ranges(&entry)) };
            let mut instance = None;
            if let Some(first) = ranges.first() {
                let number = |name| entry.attr(name)?.udata_value();
                instance = Some(instances.len() as u32);
                instances.push(Instance {
                    function: namer.add(&entry, (!is_inlined).then_some(first.start)),
                    caller,
                    call: number(DW_AT_call_file).and_then(|file| Place::new(files, file, number(DW_AT_call_line)?)),
                    entry: entry_address(unit, &entry),
                    ranges: ranges.into(),
                });
            }
            if !is_inlined {
                namer.note_parent(offset, open.last().map(|outer| outer.offset));
            }
            open.push(Open { depth, offset, instance });
        } else {
            entries.skip_attributes(abbreviation.attributes())?;
            open.truncate(open.partition_point(|outer| outer.depth < depth));
            if is_inlined {
                // A call with no code of its own may still have callees with some.
                open.push(Open { depth, offset, instance: open.last().and_then(|outer| outer.instance) });
            } else if is_function || Namer::is_scope(abbreviation.tag()) {
                namer.note_parent(offset, open.last().map(|outer| outer.offset));
                open.push(Open { depth, offset, instance: None });
            }
        }
    }
    Ok(())
}

fn entry_address(unit: UnitRef, entry: &DebuggingInformationEntry<Reader>) -> Option<u64> {
    unit.attr_address(entry.attr_value(DW_AT_entry_pc)?).ok()?
}
