//! What is asked about a file before a program is started from it, and who asks.

use super::{Outcome, close, fstat, open, syscall};
use libc::c_int;
use std::ffi::CStr;

/// What one read gives: at `offset`, or else from where the last one ended.
pub fn read_at(fd: c_int, offset: Option<u64>, buffer: &mut [u8]) -> &[u8] {
    let number = if offset.is_some() { libc::SYS_pread64 } else { libc::SYS_read };
    let arguments = [fd as usize, buffer.as_mut_ptr() as usize, buffer.len(), offset.unwrap_or(0) as usize];
    // SAFETY: the call writes within the buffer.
    let length = unsafe { syscall(number, arguments) };
    buffer.get(..length.unwrap_or(0)).unwrap_or_default()
}

/// Runs `work` on a file that is open for reading meanwhile, and on its status.
pub fn with_file<T>(path: &CStr, work: impl FnOnce(c_int, libc::stat) -> T) -> Outcome<T> {
    let fd = open(path, libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY)?;
    let result = fstat(fd).map(|status| work(fd, status));
    close(fd);
    result
}

/// Whether the real user has these rights to a file, without the capabilities that an `exec` would take away.
pub fn access(path: &CStr, rights: c_int) -> Outcome<()> {
    // SAFETY: the call reads a C string.
    unsafe { syscall(libc::SYS_access, [path.as_ptr() as usize, rights as usize]) }.map(drop)
}

/// The real user and the effective one.
pub fn users() -> Option<[u32; 2]> {
    // SAFETY: the calls have no arguments.
    let [real, effective] = [libc::SYS_getuid, libc::SYS_geteuid].map(|number| unsafe { syscall(number, []) });
    Some([real.ok()? as u32, effective.ok()? as u32])
}
