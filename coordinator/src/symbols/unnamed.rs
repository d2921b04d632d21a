//! The functions of a stripped binary, which have no names but still have their entries in the unwind table.

use super::elf::Elf;
use gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};
use object::{Object, ObjectSection};
use rangemap::RangeMap;

/// The start of the function at each address.
pub fn functions(file: &Elf) -> RangeMap<u64, u64> {
    let address = |name| file.parse().and_then(|elf| Some(elf.section_by_name(name)?.address())).unwrap_or(0);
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
    functions
}
