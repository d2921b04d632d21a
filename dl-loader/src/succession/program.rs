//! Finds the file of a program that is about to be started, and how it is linked.

use super::environment::{own_environment, variables};
use causal_engine::os::{self, linking::Linking};
use libc::{c_char, c_int};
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

impl Program {
    pub(super) unsafe fn linking(self) -> Linking {
        let (Program::Path(text) | Program::Name(text) | Program::At(_, text)) = self;
        // SAFETY: what is readable there is a C string.
        let text = (!os::faults(text as u64)).then(|| unsafe { CStr::from_ptr(text) });
        let linking = text.and_then(|text| match self {
            Program::Name(_) if !text.to_bytes().contains(&b'/') => search(text.to_bytes()),
            Program::At(fd, _) if text.is_empty() => Linking::of_file(fd),
            Program::At(fd, _) if fd != libc::AT_FDCWD && !text.to_bytes().starts_with(b"/") => None,
            _ => Linking::of_path(text),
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
        Linking::of_path(CStr::from_bytes_until_nul(&buffer).ok()?)
    })
}
