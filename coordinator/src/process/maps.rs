//! What a process has mapped, by `/proc/PID/maps`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

/// A mapping of a file, or of a segment.
pub struct Mapped {
    /// Its first address and its end.
    pub span: (u64, u64),
    pub is_code: bool,
    pub device: u64,
    /// A segment's number stands here too.
    pub inode: u64,
    pub path: PathBuf,
    /// Whether the file has lost that name.
    pub is_deleted: bool,
}

impl Mapped {
    fn parse(line: &[u8]) -> Option<Mapped> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut word = || str::from_utf8(fields.next()?).ok();
        let (span, rights, _offset, device, inode) = (word()?, word()?, word()?, word()?, word()?);
        let pair = |text: &str, separator| {
            let (first, second) = text.split_once(separator)?;
            u64::from_str_radix(first, 16).ok().zip(u64::from_str_radix(second, 16).ok())
        };
        let name = Some(fields.next()?.trim_ascii_start()).filter(|name| name.starts_with(b"/"))?;
        let former = name.strip_suffix(b" (deleted)");
        Some(Mapped {
            span: pair(span, '-')?,
            is_code: rights.contains('x'),
            device: pair(device, ':').map(|(major, minor)| nix::sys::stat::makedev(major, minor))?,
            inode: inode.parse().ok()?,
            path: OsStr::from_bytes(former.unwrap_or(name)).into(),
            is_deleted: former.is_some(),
        })
    }

    /// Its number in some IPC namespace, if it is a System V segment.
    pub fn segment(&self) -> Option<i32> {
        self.inode.try_into().ok().filter(|_| self.path.as_os_str().as_bytes().starts_with(b"/SYSV"))
    }
}

pub fn of(process: u32) -> io::Result<Vec<Mapped>> {
    Ok(fs::read(format!("/proc/{process}/maps"))?.split(|&byte| byte == b'\n').filter_map(Mapped::parse).collect())
}
