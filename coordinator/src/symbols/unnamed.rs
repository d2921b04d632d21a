//! The functions of a stripped binary. They have no names, but most have entries in the unwind table, and the rest end somewhere.

use super::elf::Elf;
use gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};
use object::{Object, ObjectSection};
use rangemap::RangeMap;
use std::ops::Range;

/// Assemblers start a function at a multiple of this, so a shorter gap is padding.
const ALIGNMENT: u64 = 16;

/// The functions in `code` that no table describes, as assembly often is. One ends where it cannot go on and no branch leads further.
fn undescribed(start: u64, code: &[u8]) -> Vec<Range<u64>> {
    let (mut functions, mut reach, mut has_ended) = (Vec::<Range<u64>>::new(), 0, true);
    for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
        let (at, next) = (instruction.ip(), instruction.next_ip());
        let is_padding = matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
        match functions.last_mut() {
            _ if has_ended && is_padding => continue,
            Some(function) if !has_ended || at <= reach || !at.is_multiple_of(ALIGNMENT) => function.end = next,
            _ => functions.push(at..next),
        }
        let flow = instruction.flow_control();
        has_ended =
            matches!(flow, FlowControl::Return | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch);
        reach = reach.max(if instruction.is_jcc_short() { instruction.near_branch_target() } else { 0 });
    }
    functions
}

/// The start of the function at each address. The linker's stubs are a part of their callers.
pub fn functions(file: &Elf) -> RangeMap<u64, u64> {
    let elf = file.parse();
    let range_of = |name| {
        let section = elf.as_ref()?.section_by_name(name)?;
        Some(section.address()..section.address().saturating_add(section.size()))
    };
    let address = |name| range_of(name).map_or(0, |range| range.start);
    let bases = BaseAddresses::default().set_eh_frame(address(".eh_frame")).set_text(address(".text"));
    let table = EhFrame::from(file.section(".eh_frame"));
    let (mut entries, mut functions) = (table.entries(&bases), RangeMap::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
            && function.initial_address() < function.end_address()
        {
            functions.insert(function.initial_address()..function.end_address(), function.initial_address());
        }
    }
    let gaps: Vec<_> = file.code().iter().flat_map(|code| functions.gaps(code)).collect();
    for (gap, code) in gaps
        .iter()
        .filter(|gap| gap.end - gap.start >= ALIGNMENT)
        .filter_map(|gap| Some((gap, file.machine_code(gap)?)))
    {
        functions.extend(undescribed(gap.start, code).into_iter().map(|function| (function.clone(), function.start)));
    }
    for stubs in [".plt", ".plt.got", ".plt.sec"].into_iter().filter_map(range_of).filter(|range| !range.is_empty()) {
        functions.remove(stubs);
    }
    functions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assembly_is_cut_after_a_return_that_no_branch_passes() {
        let padded = |code: &[u8]| [code, &[0x90; 16][code.len()..]].concat();
        let (add, ret) = ([0x48, 0x01, 0xd8], [0xc3]);
        let (plain, branching) = (padded(&[&add[..], &ret].concat()), padded(&[&[0x75, 14][..], &ret].concat()));
        let code = [&plain[..], &branching, &plain, &plain].concat();
        assert_eq!(undescribed(0x100, &code), [0x100..0x104, 0x110..0x124, 0x130..0x134]);
    }
}
