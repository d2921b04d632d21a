//! Finds the binaries that a standby runs and that their paths do not lead to: a package was upgraded since it started,
//! or it has mounts of its own. The file that is there for us would give its addresses the wrong names.

use crate::process::maps::{self, Mapped};
use crate::process::namespaces::{identity, is_shared};
use crate::symbols::Binary;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// The different files under one name, by device and inode, each with a process that has it.
type Builds = HashMap<(u64, u64), (u32, Mapped)>;

/// Those binaries by their paths [`without_version`], each with its contents if they can still be read.
#[derive(Default)]
pub(crate) struct Displaced(HashMap<PathBuf, Option<Rc<Binary>>>);

impl Displaced {
    pub fn among(processes: impl Iterator<Item = u32>) -> Displaced {
        let mut files: HashMap<PathBuf, Builds> = HashMap::new();
        for process in processes {
            // A member that was killed leaves its ID behind, which any process may have by now.
            let all = maps::of(process).ok().filter(|all| all.iter().any(|mapped| mapped.segment().is_some()));
            for mapped in all.into_iter().flatten().filter(|mapped| mapped.is_code) {
                let builds = files.entry(without_version(&mapped.path).into()).or_default();
                builds.entry((mapped.device, mapped.inode)).or_insert((process, mapped));
            }
        }
        let read = |(path, builds): (PathBuf, Builds)| {
            let (process, mapped) = builds.values().find(|(process, mapped)| !is_in_place(*process, mapped))?;
            // Binaries are known by their paths, so two builds under one cannot be told apart.
            let source = source(*process, mapped).filter(|_| builds.len() == 1);
            Some((path, source.and_then(|source| Binary::open_as(&source, &mapped.path).ok()).map(Rc::new)))
        };
        Displaced(files.into_iter().filter_map(read).collect())
    }

    /// If the file at `path` is not the one that runs, what stands in for it.
    pub fn get(&self, path: &Path) -> Option<Option<Rc<Binary>>> {
        self.0.get(without_version(path)).cloned()
    }

    /// Why a binary's code has no names, if that is because nothing stands in for it.
    pub fn loss_of(&self, path: &Path) -> Option<String> {
        self.get(path)?.is_none().then(|| format!(
            "{} is not the file that the program loaded, so its code has no names and is not tried. Restart the program, or attach as root.",
            path.display()
        ))
    }
}

/// A library is loaded by a link such as `libz.so.1`, which after an upgrade leads to a file with another version's name.
fn without_version(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    let name = bytes.len() - path.file_name().map_or(0, OsStr::len);
    let end = memchr::memmem::find(&bytes[name..], b".so.").map_or(bytes.len(), |at| name + at + ".so".len());
    OsStr::from_bytes(&bytes[..end]).as_ref()
}

fn in_its_root(process: u32, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/{process}/root")).join(path.strip_prefix("/").unwrap_or(path))
}

fn is_in_place(process: u32, mapped: &Mapped) -> bool {
    // On btrfs and overlays, the map names another device than `stat` does.
    let is_its_file =
        |ours| ours == (mapped.device, mapped.inode) || Some(ours) == identity(in_its_root(process, &mapped.path));
    !mapped.is_deleted && (is_shared(process, "mnt") || identity(&mapped.path).is_some_and(is_its_file))
}

fn source(process: u32, mapped: &Mapped) -> Option<PathBuf> {
    // Only root may open this one.
    let mapping = PathBuf::from(format!("/proc/{process}/map_files/{:x}-{:x}", mapped.span.0, mapped.span.1));
    let executable = PathBuf::from(format!("/proc/{process}/exe"));
    let is_executable = fs::read_link(&mapping).ok().is_some_and(|name| fs::read_link(&executable).ok() == Some(name));
    let named = (!mapped.is_deleted).then(|| in_its_root(process, &mapped.path));
    [is_executable.then_some(executable), Some(mapping), named].into_iter().flatten().find(|path| path.is_file())
}
