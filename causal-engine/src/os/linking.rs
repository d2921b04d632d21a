//! Tells from a program's file how it is linked, by way of any scripts.

use super::{fstat, read_at, stat, users, with_file};
use libc::{Elf64_Ehdr, Elf64_Phdr, c_int};
use std::ffi::CStr;

/// What a program makes of a preloaded library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Linking {
    /// It loads it, for all that is known.
    Usual,
    /// It is static or setuid, and loads none.
    Closed,
    /// Its dynamic loader would try, and fail.
    Foreign,
}

/// Linux follows no longer chain of scripts.
const MOST_SCRIPTS: u8 = 5;

impl Linking {
    /// Nothing unless the file can be run.
    pub fn of_path(path: &CStr) -> Option<Linking> {
        of_path(path, MOST_SCRIPTS)
    }

    /// The same for an open file.
    pub fn of_file(fd: c_int) -> Option<Linking> {
        of_file(fd, fstat(fd).ok()?, MOST_SCRIPTS)
    }
}

fn of_path(path: &CStr, scripts: u8) -> Option<Linking> {
    // To open a device or a pipe could have an effect.
    stat(path).ok().filter(|status| status.st_mode & libc::S_IFMT == libc::S_IFREG && status.st_mode & 0o111 != 0)?;
    with_file(path, |fd, status| of_file(fd, status, scripts)).ok().flatten().or(Some(Linking::Usual))
}

fn of_file(fd: c_int, status: libc::stat, scripts: u8) -> Option<Linking> {
    // As much as Linux reads of a script's first line.
    let mut buffer = [0; 256];
    let start = read_at(fd, Some(0), &mut buffer);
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
        read_at(fd, Some(offset), &mut bytes)
            .first_chunk()
            .map(|&bytes| unsafe { std::mem::transmute::<[u8; size_of::<Elf64_Phdr>()], Elf64_Phdr>(bytes) })
    });
    let Some(interpreter) = segments.find(|segment| segment.p_type == libc::PT_INTERP) else {
        return Some(Linking::Closed);
    };
    let path = read_at(fd, Some(interpreter.p_offset), &mut buffer).split(|&byte| byte == 0).next()?;
    Some(if path.rsplit(|&byte| byte == b'/').next()?.starts_with(b"ld-musl") {
        Linking::Foreign
    } else if status.st_mode & libc::S_ISUID != 0 && users().is_some_and(|[real, _]| real != status.st_uid) {
        Linking::Closed
    } else {
        Linking::Usual
    })
}
