//! The functions of a stripped binary, which have no names but still have their entries in the unwind table.

use super::elf::Elf;
use gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};
use object::{Object, ObjectSection};
use rangemap::RangeMap;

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
    for stubs in [".plt", ".plt.got", ".plt.sec"].into_iter().filter_map(range_of).filter(|range| !range.is_empty()) {
        functions.remove(stubs);
    }
    functions
}
