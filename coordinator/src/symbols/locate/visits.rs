//! The addresses that count the visits to each copy of a line or function.

use super::detour::Function;
use super::flow::Flow;
use crate::symbols::Binary;
use crate::symbols::dwarf::{Instance, Instances, Place, Unit};
use rangemap::RangeSet;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// One copy of a line or function, inside one machine-level function.
pub struct CodeCopy {
    /// Where the debug info says that it, or a piece of it, starts.
    starts: BTreeSet<u64>,
    code: RangeSet<u64>,
    /// Where the statements before it in its function start. A loop that passes one encloses the copy, even if
    /// none of the loop's instructions is left to that statement.
    earlier_statements: BTreeSet<u64>,
}

impl CodeCopy {
    /// A function that has a symbol.
    pub fn whole(start: u64) -> Self {
        Self {
            starts: [start].into(),
            code: std::iter::once(0..u64::MAX).collect(),
            earlier_statements: BTreeSet::new(),
        }
    }

    pub fn inlined(unit: Unit, instance: &Instance) -> Self {
        let instances = unit.instances();
        let code: RangeSet<u64> = instance.ranges.iter().cloned().collect();
        let starts = match (instance.entry, &instances.function(instance).definition) {
            // GCC marks the entry, and repeats the function's first line wherever it copies that.
            (Some(entry), Some(Place { file, line })) => {
                let marks =
                    unit.statements(&file.path).into_iter().filter(|(at, marked)| marked == line && code.contains(at));
                marks.map(|(at, _)| at).chain([entry]).collect()
            }
            (Some(entry), None) => [entry].into(),
            (None, _) => code.iter().map(|range| range.start).collect(),
        };
        let before_call =
            |(caller, call): (_, &Place)| earlier(instances, caller, call.line, &unit.statements(&call.file.path));
        let earlier_statements =
            instances.caller(instance).zip(instance.call.as_ref()).map(before_call).unwrap_or_default();
        Self { starts, code, earlier_statements }
    }

    /// The copies of a line in a unit: one for each copy of the function that it is written in.
    pub fn of_line(unit: Unit, path: &str, line: u32, code: &RangeSet<u64>) -> Vec<Self> {
        let (instances, statements) = (unit.instances(), unit.statements(path));
        let is_called_here = |instance: &Instance| instance.call.as_ref().is_some_and(|call| call.is(path, line));
        let calls = || instances.all().iter().filter(|callee| is_called_here(callee));

        let own_rows = unit.lines().all().filter(|(_, place)| place.is(path, line));
        let mut holders: Vec<_> = own_rows.filter_map(|(range, _)| instances.at(range.start).next()).collect();
        holders.extend(calls().filter_map(|callee| instances.caller(callee)));
        holders.retain(|&holder| {
            let definition = instances.function(holder).definition.as_ref();
            let mut chain = std::iter::successors(Some(holder), |instance| instances.caller(instance));
            definition.is_none_or(|at| at.file.path == path && at.line <= line) && !chain.any(is_called_here)
        });

        let marks = statements.iter().filter(|(_, marked)| *marked == line).map(|(at, _)| *at);
        // Only GCC marks a line that does nothing but call an inlined function.
        let unmarked_calls = calls().filter(|callee| callee.entry.is_none()).flat_map(|callee| &callee.ranges);
        let mut copies = BTreeMap::new();
        for start in marks.chain(unmarked_calls.map(|range| range.start)).filter(|&at| unit.owns(at)) {
            // A mark with no code of its own can lie just outside its function's ranges.
            let outermost = |at| instances.at(at).last().map(std::ptr::from_ref);
            let near = holders.iter().filter(|holder| outermost(holder.ranges[0].start) == outermost(start));
            let holder =
                near.min_by_key(|holder| (distance(holder, start), std::cmp::Reverse(std::ptr::from_ref(**holder))));
            let new_copy = || Self {
                starts: BTreeSet::new(),
                code: code.clone(),
                earlier_statements: holder
                    .map(|holder| earlier(instances, holder, line, &statements))
                    .unwrap_or_default(),
            };
            let key = (outermost(start), holder.map(|holder| std::ptr::from_ref(*holder)));
            copies.entry(key).or_insert_with(new_copy).starts.insert(start);
        }
        copies.into_values().collect()
    }

    /// Its first address.
    pub fn address(&self) -> u64 {
        self.starts.first().copied().unwrap_or_default()
    }

    /// The machine-level function that holds it.
    pub fn function<'a>(&self, binary: &'a Binary) -> (Flow, Function<'a>) {
        /// Functions are aligned to this, with padding.
        const ALIGNMENT: u64 = 16;
        let unit = binary.unit_at(self.address());
        let described =
            unit.and_then(|unit| unit.instances().at(self.address()).last()).map(|outermost| outermost.ranges.to_vec());
        let is_whole = described.is_some();
        let ranges =
            described.or_else(|| Some(vec![binary.symbols().at(self.address())?.range.clone()])).unwrap_or_default();
        let code = |range: Range<u64>| Some((range.start, binary.elf().machine_code(&range)?));
        let gap = |range: &Range<u64>| Some(range.end..range.end.checked_next_multiple_of(ALIGNMENT)?);
        let gaps = ranges.iter().filter_map(gap).filter(|gap| binary.symbols().overlapping(gap).is_empty());
        let (gaps, pieces): (Vec<_>, Vec<_>) =
            (gaps.filter_map(code).collect(), ranges.iter().cloned().filter_map(code).collect());
        (
            Flow::new(ranges.first().map_or(0, |range| range.start), pieces.iter().copied()),
            Function::new(&pieces, &gaps, is_whole),
        )
    }

    /// The addresses of which each visit passes one, or None if there are none such.
    pub fn counting_addresses(&self, binary: &Binary, flow: &Flow) -> Option<BTreeSet<u64>> {
        let unit = binary.unit_at(self.address());
        let is_foreign = |at: u64| {
            let has_line = || unit.is_some_and(|unit| unit.lines().at(at).is_some());
            (self.earlier_statements.contains(&at) && !self.starts.contains(&at))
                || (!self.code.contains(&at) && has_line())
        };
        // Only an exception leads to some code.
        flow.once_per_visit(&self.starts, is_foreign)
            .map(|found| if found.is_empty() { [self.address()].into() } else { found })
    }
}

fn earlier(instances: &Instances, holder: &Instance, line: u32, statements: &[(u64, u32)]) -> BTreeSet<u64> {
    let first = instances.function(holder).definition.as_ref().map_or(line, |definition| definition.line);
    statements.iter().filter(|(_, marked)| (first..line).contains(marked)).map(|(at, _)| *at).collect()
}

fn distance(instance: &Instance, address: u64) -> u64 {
    let to = |range: &Range<u64>| range.start.saturating_sub(address).max((address + 1).saturating_sub(range.end));
    instance.ranges.iter().map(to).min().unwrap_or(u64::MAX)
}
