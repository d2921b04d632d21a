//! Finds the file of a program that is about to be started, and how it is linked.

use super::environment::{own_environment, variables};
use causal_engine::os;
use libc::{Elf64_Ehdr, Elf64_Phdr, c_char, c_int};
use std::ffi::CStr;

/// How a call names a program. A pointer may be bad, which is the call's to report.
#[derive(Clone, Copy)]
pub enum Program {
    /// By its path.
    Path(*const c_char),
    /// By a name that is looked for on `PATH`, unless it has a slash.
    Name(*const c_char),
    /// By an open file, or by a path from an open folder.
    At(c_int, *const c_char),
}

/// What a program makes of a preloaded library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Linking {
    /// It loads it, for all that is known.
    Usual,
    /// It is static or setuid, and loads none.
    Closed,
    /// Its dynamic loader would try, and fail.
    Foreign,
}

/// Linux follows no longer chain of scripts.
const MOST_SCRIPTS: u8 = 5;

impl Program {
    pub(super) unsafe fn linking(self) -> Linking {
        let (Program::Path(text) | Program::Name(text) | Program::At(_, text)) = self;
        // SAFETY: what is readable there is a C string.
        let text = (!os::faults(text as u64)).then(|| unsafe { CStr::from_ptr(text) });
        let linking = text.and_then(|text| match self {
            Program::Name(_) if !text.to_bytes().contains(&b'/') => search(text.to_bytes()),
            Program::At(fd, _) if text.is_empty() => of_file(fd, os::fstat(fd).ok()?, MOST_SCRIPTS),
            Program::At(fd, _) if fd != libc::AT_FDCWD && !text.to_bytes().starts_with(b"/") => None,
            _ => of_path(text, MOST_SCRIPTS),
        });
        linking.unwrap_or(Linking::Usual)
    }
}

/// Looks where `execvp` does.
#[inline(never)]
fn search(name: &[u8]) -> Option<Linking> {
    // SAFETY: the C library is about to read it too.
    let folders =
        unsafe { variables(own_environment()) }.find_map(|variable| variable.to_bytes().strip_prefix(b"PATH="));
    folders.unwrap_or(b"/bin:/usr/bin").split(|&byte| byte == b':').find_map(|folder| {
        // A longer path is passed over, since the stack may be small.
        let mut buffer = [0; 512];
        let path = folder.iter().chain(if folder.is_empty() { &b""[..] } else { b"/" }).chain(name);
        buffer.iter_mut().zip(path).for_each(|(slot, byte)| *slot = *byte);
        of_path(CStr::from_bytes_until_nul(&buffer).ok()?, MOST_SCRIPTS)
    })
}

/// Nothing unless the file can be run.
fn of_path(path: &CStr, scripts: u8) -> Option<Linking> {
    // To open a device or a pipe could have an effect.
    os::stat(path)
        .ok()
        .filter(|status| status.st_mode & libc::S_IFMT == libc::S_IFREG && status.st_mode & 0o111 != 0)?;
    os::with_file(path, |fd, status| of_file(fd, status, scripts)).ok().flatten().or(Some(Linking::Usual))
}

fn of_file(fd: c_int, status: libc::stat, scripts: u8) -> Option<Linking> {
    // As much as Linux reads of a script's first line.
    let mut buffer = [0; 256];
    let start = os::read_at(fd, Some(0), &mut buffer);
    if let Some(line) = start.strip_prefix(b"#!") {
        let from = 2 + line.iter().position(|byte| !b" \t".contains(byte))?;
        *buffer.iter_mut().skip(from).find(|byte| b" \t\n\0".contains(byte))? = 0;
        return of_path(CStr::from_bytes_until_nul(buffer.get(from..)?).ok()?, scripts.checked_sub(1)?);
    }
    if *start.strip_prefix(b"\x7fELF")?.first()? != libc::ELFCLASS64 {
        return Some(Linking::Foreign);
    }
    // SAFETY: the buffer is long enough, and any bytes are a valid header.
    let header = unsafe { buffer.as_ptr().cast::<Elf64_Ehdr>().read_unaligned() };
    let mut segments = (0..header.e_phnum.into()).map_while(|index: u64| {
        let mut bytes = [0; size_of::<Elf64_Phdr>()];
        let offset = header.e_phoff.checked_add(index * bytes.len() as u64)?;
        // SAFETY: any bytes are a valid header.
        os::read_at(fd, Some(offset), &mut bytes)
            .first_chunk()
            .map(|&bytes| unsafe { std::mem::transmute::<[u8; size_of::<Elf64_Phdr>()], Elf64_Phdr>(bytes) })
    });
    let Some(interpreter) = segments.find(|segment| segment.p_type == libc::PT_INTERP) else {
        return Some(Linking::Closed);
    };
    let path = os::read_at(fd, Some(interpreter.p_offset), &mut buffer).split(|&byte| byte == 0).next()?;
    Some(if path.rsplit(|&byte| byte == b'/').next()?.starts_with(b"ld-musl") {
        Linking::Foreign
    } else if status.st_mode & libc::S_ISUID != 0 && os::users().is_some_and(|[real, _]| real != status.st_uid) {
        Linking::Closed
    } else {
        Linking::Usual
    })
}
