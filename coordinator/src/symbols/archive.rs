//! Files that lie inside another, as the modules of a zipapp, an egg or a pex do.

use super::binary::digest;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// An entry of a zip file's central directory: its signature, and its length without the name (APPNOTE.TXT, 4.3.12).
const ENTRY: (&[u8], usize) = (b"PK\x01\x02", 46);

/// What stands for the build of a file whose path leads through an archive.
pub(super) fn member_build(path: &Path) -> Option<String> {
    let archive = path.ancestors().find(|above| above.exists()).filter(|above| above.is_file())?;
    let name = path.strip_prefix(archive).ok()?.as_os_str().as_bytes();
    let file = File::open(archive).ok()?;
    let (length, mut wanted) = (file.metadata().ok()?.len(), 1 << 16);
    // The directory is at the end, and what comes before it can be gigabytes.
    loop {
        let mut tail = vec![0; length.min(wanted) as usize];
        file.read_exact_at(&mut tail, length.saturating_sub(wanted)).ok()?;
        if let Some(build) = listed_build(&tail, name) {
            return Some(build);
        }
        if wanted >= length {
            return Some(format!("{}-{}", digest(&tail), digest(name)));
        }
        wanted *= 16;
    }
}

/// A zip file lists each member's length and CRC-32, which is what [`digest`] makes of the file on its own.
fn listed_build(tail: &[u8], name: &[u8]) -> Option<String> {
    memchr::memmem::rfind_iter(tail, name).find_map(|at| {
        let entry = &tail[at.checked_sub(ENTRY.1)?..at];
        let field =
            |at: usize, bytes: usize| entry[at..][..bytes].iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte));
        (entry.starts_with(ENTRY.0) && field(28, 2) == name.len())
            .then(|| format!("{:x}-{:08x}", field(24, 4), field(16, 4)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    fn entry(name: &str, text: &[u8]) -> Vec<u8> {
        let (crc, length) = (crc32fast::hash(text).to_le_bytes(), (text.len() as u32).to_le_bytes());
        let name_length = (name.len() as u16).to_le_bytes();
        [ENTRY.0, &[0; 12], &crc, &[0; 4], &length, &name_length, &[0; 16], name.as_bytes()].concat()
    }

    #[test]
    fn a_member_of_a_zip_file_has_the_build_of_its_text() {
        let folder = tempfile::tempdir().unwrap();
        let others = entry("lib/tool.py", b"other").repeat(5000);
        fs::write(folder.path().join("a.pyz"), [entry("tool.py", b"text"), entry("tool.pyi", b""), others].concat())
            .unwrap();
        assert_eq!(member_build(&folder.path().join("a.pyz/tool.py")), Some(digest(b"text")));
        assert_eq!(member_build(&folder.path().join("gone/tool.py")), None);
    }

    #[test]
    fn a_member_of_any_other_archive_changes_with_the_archive() {
        let folder = tempfile::tempdir().unwrap();
        let build = |content: &str, member: &str| {
            fs::write(folder.path().join("a.tar"), content).unwrap();
            member_build(&folder.path().join("a.tar").join(member)).unwrap()
        };
        assert_eq!(build("one", "a.py"), build("one", "a.py"));
        assert_ne!(build("one", "a.py"), build("two", "a.py"));
        assert_ne!(build("one", "a.py"), build("one", "b.py"));
    }
}
