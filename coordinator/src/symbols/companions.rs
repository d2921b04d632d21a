//! Finds the files that hold a binary's debug info when the binary does not.
//!
//! The places are those of gdb's manual, under "Debugging Information in Separate Files".

use super::debuginfod::{self, Fetched};
use super::elf::{Elf, hex};
use gimli::Reader as _;
use object::Object;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where distributions install debug files.
pub const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

fn by_build_id(root: &Path, id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_at_checked(1)?;
    Some(root.join(".build-id").join(hex(first)).join(hex(rest) + ".debug"))
}

/// What a search has to say besides.
#[derive(Default)]
pub struct Notes {
    /// Warnings about files here.
    pub of_files: Vec<String>,
    /// Warnings about debuginfod.
    pub of_servers: Vec<String>,
    /// Whether a file was still being fetched.
    pub is_awaited: bool,
}

fn fetch(id: &[u8], notes: &mut Notes) -> Option<Elf> {
    let needs = |path: &Path| supplement_link(&Elf::open(path).ok()?).map(|(_, id)| hex(&id));
    match debuginfod::fetch(&hex(id), needs, &mut notes.of_servers) {
        Fetched::At(path) => return Elf::open(&path).ok(),
        Fetched::UnderWay => notes.is_awaited = true,
        Fetched::Absent => {}
    }
    None
}

/// The separate debug file of a stripped binary. A file from another build is refused, with a warning.
pub fn debug_file(binary: &Elf, root: &Path, notes: &mut Notes) -> Option<Elf> {
    let folder = binary.path.parent()?;
    let link = binary.parse()?.gnu_debuglink().ok().flatten();
    let mut places: Vec<_> = [root, &folder.join(".debug"), folder]
        .iter()
        .filter_map(|root| by_build_id(root, binary.build_id()?))
        .collect();
    if let Some((name, _)) = link {
        let mirror = root.join(folder.strip_prefix("/").unwrap_or(folder));
        places.extend([folder, &folder.join(".debug"), &mirror].map(|place| place.join(OsStr::from_bytes(name))));
    }
    let is_its_own = |file: &Elf| match (binary.build_id(), file.build_id()) {
        (Some(ours), Some(theirs)) => ours == theirs,
        _ => link.is_some_and(|(_, checksum)| crc32fast::hash(&file.bytes) == checksum),
    };
    let found = places.iter().filter_map(|place| Elf::open(place).ok()).filter(|file| file.path != binary.path);
    let (mut matching, mut stale): (Vec<_>, Vec<_>) = found.partition(is_its_own);
    if let Some(file) = binary.build_id().filter(|_| matching.is_empty()).and_then(|id| fetch(id, notes)) {
        if is_its_own(&file) { &mut matching } else { &mut stale }.push(file);
    }
    let binary = binary.path.display();
    match (matching.first(), stale.first(), link) {
        (None, Some(file), _) => notes.of_files.push(format!(
            "{} belongs to another build of {binary}; extract the debug info again.",
            file.path.display()
        )),
        (None, None, Some((name, _))) => notes.of_files.push(format!(
            "The debug file {} of {binary} was not found; put it beside the binary or install its debug package.",
            String::from_utf8_lossy(name)
        )),
        _ => {}
    }
    matching.into_iter().next()
}

/// The file into which `dwz -m` moved what several debug files had in common.
pub fn supplement(debug: &Elf, root: &Path, notes: &mut Notes) -> Option<Elf> {
    let (name, id) = supplement_link(debug)?;
    let named = debug.path.parent()?.join(OsStr::from_bytes(&name));
    let found = [Some(named.clone()), by_build_id(root, &id)]
        .iter()
        .filter_map(|place| Elf::open(place.as_ref()?).ok())
        .chain(std::iter::once_with(|| fetch(&id, notes)).flatten())
        .find(|file| file.build_id() == Some(&id) || standard_link(file).is_some_and(|(_, theirs)| theirs == id));
    if found.is_none() {
        notes.of_files.push(format!(
            "{}, which holds part of the debug info of {}, is missing or from another build; restore it.",
            named.display(),
            debug.path.display()
        ));
    }
    found
}

/// The name and ID of a debug file's supplement.
fn supplement_link(debug: &Elf) -> Option<(Vec<u8>, Vec<u8>)> {
    let link = debug.parse()?.gnu_debugaltlink().ok().flatten();
    link.map(|(name, id)| (name.to_vec(), id.to_vec())).or_else(|| standard_link(debug))
}

/// The file name and checksum in `.debug_sup` (DWARF 5, section 7.3.6).
fn standard_link(file: &Elf) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut section = file.section(".debug_sup");
    let version_and_role = 3;
    section.skip(version_and_role).ok()?;
    let name = section.read_null_terminated_slice().ok()?;
    let length = section.read_uleb128().ok()?;
    Some((name.to_vec(), section.split(length as usize).ok()?.to_vec()))
}
