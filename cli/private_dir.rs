//! Finds a folder from which libraries can be loaded safely: no other user can change anything on the way to it.

use anyhow::{Result, bail};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{Gid, Group, User, geteuid};
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

/// A folder that only this user can change.
pub struct PrivateDir {
    /// Its canonical path, which needs no quoting in a shell, a linker flag or `LD_PRELOAD`.
    pub path: PathBuf,
    /// It is in a place that the system empties from time to time.
    pub temporary: bool,
}

/// Calls `fill` on each safe folder in order of preference, until it succeeds.
pub fn first_usable<T>(mut fill: impl FnMut(PrivateDir) -> io::Result<T>) -> Result<T> {
    let mut refusals = String::new();
    for (folder, temporary) in candidates() {
        match secure(&folder).and_then(|path| fill(PrivateDir { path, temporary })) {
            Ok(filled) => return Ok(filled),
            Err(cause) => refusals += &format!("\n  {}: {cause}", folder.display()),
        }
    }
    bail!("found no folder for the profiler's libraries; set XDG_DATA_HOME to one that only you can write to{refusals}")
}

fn candidates() -> Vec<(PathBuf, bool)> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = variable("HOME").filter(|home| home.is_dir()).map(|home| home.join(".local/share"));
    // Nobody else can enter root's own home.
    let is_roots = geteuid().is_root() && variable("HOME").is_none_or(|home| home == Path::new("/root"));
    let system = is_roots.then(|| "/var/lib".into());
    let lasting = [variable("XDG_DATA_HOME"), system, home];
    let temporary = [Some("/var/tmp".into()), variable("TMPDIR"), Some("/tmp".into()), variable("XDG_RUNTIME_DIR")];
    let lasting = lasting.into_iter().flatten().map(|base| (base.join("rocprofsys-causal"), false));
    let name = format!("rocprofsys-causal-{}", geteuid());
    lasting.chain(temporary.into_iter().flatten().map(|base| (base.join(&name), true))).collect()
}

/// Root's programs may become another user where no wrapper sees it, as static ones do, and the dynamic loader complains
/// if it then cannot reach the library. So others may pass through root's folder.
fn own_mode() -> u32 {
    if geteuid().is_root() { 0o711 } else { 0o700 }
}

/// Creates `folder` if need be, checks it, and returns its canonical path.
fn secure(folder: &Path) -> io::Result<PathBuf> {
    let refuse = |reason: String| Err(io::Error::other(reason));
    // Checked before anything is created, so that `sudo` leaves nothing of root's in another user's home.
    let existing = folder.ancestors().skip(1).find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default();
    check_ancestors(&existing)?;
    fs::DirBuilder::new().recursive(true).mode(own_mode()).create(folder)?;

    let own = folder.symlink_metadata()?;
    if own.uid() != geteuid().as_raw() {
        return refuse("it belongs to another user".into());
    }
    let path = folder.canonicalize()?;
    check_ancestors(&path)?;
    let mode = path.metadata()?.mode();
    if mode & 0o022 != 0 {
        return refuse("other users can write to it".into());
    }
    if mode & 0o077 != own_mode() & 0o077 {
        fs::set_permissions(&path, Permissions::from_mode(own_mode()))?;
    }
    if let Some(odd) = path.to_string_lossy().chars().find(|&c| !c.is_alphanumeric() && !"/._+@-".contains(c)) {
        return refuse(format!("LD_PRELOAD and linker flags cannot carry the {odd:?} in its path"));
    }
    if statvfs(&path)?.flags().contains(FsFlags::ST_NOEXEC) {
        return refuse("its file system is mounted noexec".into());
    }
    Ok(path)
}

fn check_ancestors(path: &Path) -> io::Result<()> {
    for ancestor in path.ancestors() {
        if others_can_replace_entries(&ancestor.metadata()?) {
            return Err(io::Error::other(format!("another user can write to {}", ancestor.display())));
        }
    }
    Ok(())
}

fn others_can_replace_entries(folder: &Metadata) -> bool {
    let foreign = folder.uid() != 0 && folder.uid() != geteuid().as_raw();
    let sticky = folder.mode() & libc::S_ISVTX != 0;
    let shared = folder.mode() & 0o002 != 0 || (folder.mode() & 0o020 != 0 && !is_personal_group(folder.gid()));
    foreign || (shared && !sticky)
}

/// Many distributions give each user a group of their own, and a umask that lets that group write.
fn is_personal_group(gid: u32) -> bool {
    let (Ok(Some(user)), Ok(Some(group))) = (User::from_uid(geteuid()), Group::from_gid(Gid::from_raw(gid))) else {
        return false;
    };
    group.gid == user.gid && group.name == user.name && group.mem.iter().all(|member| *member == user.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_with_mode(parent: &Path, name: &str, mode: u32) -> PathBuf {
        let path = parent.join(name);
        fs::create_dir(&path).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        path
    }

    #[test]
    fn others_can_neither_list_nor_change_a_new_folder() {
        let base = tempfile::tempdir().unwrap();
        let path = secure(&base.path().join("a/b")).unwrap();
        assert_eq!(path.metadata().unwrap().mode() & 0o766, 0o700);
    }

    #[test]
    fn a_folder_that_others_could_have_filled_is_refused() {
        let base = tempfile::tempdir().unwrap();
        for mode in [0o777, 0o1777, 0o770] {
            assert!(secure(&folder_with_mode(base.path(), &mode.to_string(), mode)).is_err(), "{mode:o}");
        }
    }

    #[test]
    fn a_parent_that_others_can_write_to_must_be_sticky() {
        let base = tempfile::tempdir().unwrap();
        let open = folder_with_mode(base.path(), "open", 0o777).join("ours");
        assert!(secure(&open).is_err());
        assert!(!open.exists());
        assert!(secure(&folder_with_mode(base.path(), "sticky", 0o1777).join("ours")).is_ok());
    }

    #[test]
    fn a_path_that_ld_preload_would_split_is_refused() {
        let base = tempfile::tempdir().unwrap();
        for name in ["a b", "a:b", "a,b", "$ORIGIN"] {
            assert!(secure(&base.path().join(name)).is_err(), "{name}");
        }
    }
}
