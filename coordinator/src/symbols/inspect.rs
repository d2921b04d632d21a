//! What can be told about a program before it runs.

use super::Binary;
use super::elf::{Elf, OpenError, open_regular};
use nix::sys::statvfs::{FsFlags, fstatvfs};
use nix::unistd::{getgid, getuid};
use object::read::elf::ProgramHeader;
use object::{Object, ObjectSymbol};
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The starts of the imports through which a program marks progress.
const PROGRESS_IMPORTS: [&str; 11] = [
    "rocprofsys_causal_",
    "rocprofsys_dl_literals_",
    "rocprofsys_user_",
    "rocprofsys_progress",
    "rocprofsys_annotated_progress",
    "rocprofsys_pop_",
    "omnitrace_user_",
    "roctxMark",
    "roctxRange",
    "MPI_Init",
    "_ZN6Kokkos10initialize",
];

/// Names that a program which links nothing looks up as it runs.
const PROGRESS_LOOKUPS: [&str; 3] = ["_coz_get_counter", "rocprofsys_causal_", "kokkosp_begin_parallel_for"];

/// What stands between a program and a profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Inspection {
    /// It is text for an interpreter, so the other fields say nothing.
    pub is_script: bool,
    /// It has no dynamic loader, so nothing can be preloaded.
    pub is_static: bool,
    /// As [`Binary::is_python`].
    pub is_python: bool,
    /// Go built it.
    pub is_go: bool,
    /// It would run as another user or group, so the loader ignores preloads.
    pub is_setuid: bool,
    /// It is not x86-64 code.
    pub wrong_architecture: bool,
    /// It, or its debug file, has a symbol table.
    pub has_symbols: bool,
    /// How many functions it names, by that table or as exports.
    pub named_functions: usize,
    /// As [`Binary::has_debug_info`].
    pub has_debug_info: bool,
    /// Its debug info is still being fetched.
    pub awaits_debug_info: bool,
    /// As [`Binary::marks_progress`].
    pub marks_progress: bool,
}

pub(super) fn is_python(elf: &Elf) -> bool {
    elf.parse().is_some_and(|elf| elf.dynamic_symbols().any(|symbol| symbol.name() == Ok("Py_BytesMain")))
}

/// Looks at a program's file.
pub fn inspect(path: &Path) -> Result<Inspection, OpenError> {
    let failed = |source| OpenError::Io { path: path.into(), source };
    let (file, metadata) = open_regular(path).map_err(failed)?;
    let mut header = Vec::new();
    (&file).take(20).read_to_end(&mut header).map_err(failed)?;
    match header[..] {
        // A 64-bit class, and EM_X86_64.
        [0x7f, b'E', b'L', b'F', 2, .., 62, 0] => {}
        [0x7f, b'E', b'L', b'F', ..] if header.len() == 20 => {
            return Ok(Inspection { wrong_architecture: true, ..Inspection::default() });
        }
        [0x7f, b'E', b'L', b'F', ..] => {}
        _ => return Ok(Inspection { is_script: true, ..Inspection::default() }),
    }
    let binary = Binary::open(path)?;
    let has_loader = binary.elf().parse().is_some_and(|elf| {
        elf.elf_program_headers().iter().any(|segment| segment.p_type(elf.endian()) == object::elf::PT_INTERP)
    });
    Ok(Inspection {
        is_static: !has_loader,
        is_python: binary.is_python(),
        is_go: !binary.elf().section(".go.buildinfo").is_empty(),
        is_setuid: changes_identity(&file, &metadata),
        has_symbols: binary.symbols().is_full(),
        named_functions: binary.symbols().all().len(),
        has_debug_info: binary.has_debug_info(),
        awaits_debug_info: binary.awaits_debug_info(),
        marks_progress: binary.marks_progress(),
        ..Inspection::default()
    })
}

fn changes_identity(file: &File, metadata: &Metadata) -> bool {
    let changes_user = metadata.mode() & libc::S_ISUID != 0 && metadata.uid() != getuid().as_raw();
    let changes_group = metadata.mode() & libc::S_ISGID != 0 && metadata.gid() != getgid().as_raw();
    (changes_user || changes_group) && !fstatvfs(file).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOSUID))
}

pub(super) fn marks_progress(file: &Elf) -> bool {
    let Some(elf) = file.parse() else { return false };
    let mut imports =
        elf.dynamic_symbols().filter(|symbol| symbol.is_undefined()).filter_map(|symbol| symbol.name().ok());
    let constants = file.section(".rodata");
    imports.any(|name| PROGRESS_IMPORTS.iter().any(|start| name.starts_with(start)))
        || PROGRESS_LOOKUPS.iter().any(|name| memchr::memmem::find(&constants, name.as_bytes()).is_some())
}
