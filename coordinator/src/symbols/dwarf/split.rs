//! Split DWARF: the line tables stay in the binary, and the functions lie in `.dwo` files or one `.dwp` package.

use super::{DebugInfo, Dwarf, Elf, Reader, UnitRef, elf, lines, load};
use std::path::PathBuf;

/// The full unit that a skeleton stands for.
pub fn full_unit(info: &DebugInfo, skeleton: UnitRef) -> Option<(Dwarf, gimli::Unit<Reader>)> {
    let id = skeleton.dwo_id?;
    let name = skeleton.dwo_name().ok().flatten().and_then(|name| skeleton.attr_string(name).ok());
    let recorded = lines::path(&[skeleton.comp_dir.as_ref(), name.as_ref()]);
    let folder = info.binary.path.parent()?;
    let moved = [folder.join(lines::path(&[name.as_ref()])), folder.join(recorded.file_name().unwrap_or_default())];

    let packaged = package(info).and_then(|package| package.find_cu(id, &info.dwarf).ok()?);
    let loose = std::iter::once(&recorded).chain(&moved).filter_map(|path| {
        let mut dwarf = Dwarf::load(load(&Elf::open(path).ok()?, gimli::SectionId::dwo_name)).ok()?;
        dwarf.make_dwo(&info.dwarf);
        Some(dwarf)
    });
    let found = packaged.into_iter().chain(loose).find_map(|dwarf| {
        let mut headers = dwarf.units();
        let units = std::iter::from_fn(|| headers.next().ok()?);
        let mut unit = units.filter_map(|header| dwarf.unit(header).ok()).find(|unit| unit.dwo_id == Some(id))?;
        unit.copy_relocated_attributes(&skeleton);
        Some((dwarf, unit))
    });
    if found.is_none() {
        let sentence = format!(
            "{} is missing or from another build, so inlined code does not count for the line that calls it; \
             rebuild, or put the .dwo or .dwp files beside {}.",
            recorded.display(),
            info.binary.path.display()
        );
        info.warn("split", sentence);
    }
    found
}

fn package(info: &DebugInfo) -> Option<&gimli::DwarfPackage<Reader>> {
    let open = || {
        let beside = |file: &Elf| PathBuf::from(&file.path).with_added_extension("dwp");
        let file = Elf::open(&beside(&info.binary)).or_else(|_| Elf::open(&beside(&info.files[0]))).ok()?;
        // The package's index refers to every section, needed or not.
        let section = |id: gimli::SectionId| id.dwo_name().map_or_else(elf::empty, |name| file.section(name));
        gimli::DwarfPackage::load(|id| gimli::Result::Ok(section(id)), elf::empty()).ok()
    };
    info.package.get_or_init(open).as_ref()
}
