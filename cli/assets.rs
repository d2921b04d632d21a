//! The libraries and headers that the binary carries, and their per-user copy on disk.
//!
//! The copy has two parts. `lib/` and `include/` keep their paths across upgrades, because programs are linked against
//! them. `builds/<digest>/` belongs to one build of this binary, whose loader must match its coordinator.

use crate::private_dir::{self, PrivateDir};
use anyhow::{Context, Result};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// One file of an installation.
pub struct Asset {
    /// Its path under the prefix.
    pub path: &'static str,
    /// What it holds.
    pub content: Content,
}

/// What a file holds.
pub enum Content {
    /// A shared library.
    Library(&'static [u8]),
    /// A header, or any other file that is not run.
    Text(&'static [u8]),
    /// A symbolic link to this target.
    Link(&'static str),
}

macro_rules! built {
    ($file:literal) => {
        Content::Library(include_bytes!(concat!(env!("OUT_DIR"), "/", $file)))
    };
}

const LOADER: &str = "lib/librocprof-sys-dl.so";

const LIBRARIES: &[Asset] = &[
    Asset { path: LOADER, content: built!("librocprof_sys_dl.so") },
    Asset { path: "lib/librocprof-sys-causal-api.so.1", content: built!("librocprof_sys_causal_api.so") },
    link("lib/librocprof-sys-causal-api.so", "librocprof-sys-causal-api.so.1"),
    Asset { path: "lib/librocprof-sys-user.so.1", content: built!("librocprof_sys_user.so") },
    link("lib/librocprof-sys-user.so", "librocprof-sys-user.so.1"),
    // The names that programs built against earlier releases, or against upstream's separate engine, ask for.
    link("lib/librocprof-sys-dl.so.1", "librocprof-sys-dl.so"),
    link("lib/librocprof-sys.so", "librocprof-sys-dl.so"),
    link("lib/librocprof-sys.so.1", "librocprof-sys-dl.so"),
    link("lib/librocprof-sys-user.so.0.1", "librocprof-sys-user.so.1"),
    link("lib/libomnitrace-user.so.1.10", "librocprof-sys-user.so.1"),
    link("lib/libomnitrace-user.so.1.11", "librocprof-sys-user.so.1"),
    link("lib/libomnitrace-user.so.1.12", "librocprof-sys-user.so.1"),
];

const fn link(path: &'static str, target: &'static str) -> Asset {
    Asset { path, content: Content::Link(target) }
}

/// What programs link so as to need no library. The archive suits a command line on which it follows the program's files.
const MARKS: &[Asset] = &[
    Asset {
        path: "lib/librocprof-sys-marks.a",
        content: Content::Text(include_bytes!(concat!(env!("OUT_DIR"), "/marks.a"))),
    },
    Asset {
        path: "lib/librocprof-sys-marks.o",
        content: Content::Text(include_bytes!(concat!(env!("OUT_DIR"), "/marks.o"))),
    },
];

const HEADERS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// Longer than any profiled job, which may load its build's libraries for as long as it starts processes.
const KEEP_UNUSED_BUILDS: Duration = Duration::from_secs(90 * 24 * 3600);

/// A number that differs between builds whose libraries do.
pub fn build() -> u64 {
    causal_engine::digest(0, env!("ASSETS_DIGEST").as_bytes())
}

/// Every file that the binary carries.
pub fn all() -> impl Iterator<Item = &'static Asset> {
    LIBRARIES.iter().chain(MARKS).chain(HEADERS)
}

impl Asset {
    /// Makes the file under `prefix` match, in one step: a process that has the old one mapped keeps it.
    pub fn place(&self, prefix: &Path) -> io::Result<()> {
        let path = prefix.join(self.path);
        match self.content {
            Content::Library(bytes) => place_file(&path, bytes, 0o755),
            Content::Text(bytes) => place_file(&path, bytes, 0o644),
            Content::Link(target) => place_link(&path, Path::new(target)),
        }
    }
}

/// Gives `path` these bytes atomically, unless it has them already.
pub fn place_file(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    if !path.is_symlink() && fs::read(path).is_ok_and(|present| present == bytes) {
        return Ok(());
    }
    let mut file = tempfile::NamedTempFile::new_in(make_parent(path)?)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.persist(path)?;
    Ok(())
}

/// Makes `path` a link to `target` atomically, unless it is one already.
pub fn place_link(path: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(path).is_ok_and(|present| present == target) {
        return Ok(());
    }
    tempfile::Builder::new().make_in(make_parent(path)?, |link| symlink(target, link))?.persist(path)?;
    Ok(())
}

fn make_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::DirBuilder::new().recursive(true).mode(0o755).create(parent)?;
    Ok(parent)
}

/// The per-user copy.
pub struct Unpacked {
    /// The folder whose `lib/` and `include/` programs are built against.
    pub home: PrivateDir,
    build: PathBuf,
}

impl Unpacked {
    /// Unpacks this build's own files, and whichever of the stable ones are missing.
    pub fn new() -> Result<Self> {
        private_dir::first_usable(|home| {
            let builds = home.path.join("builds");
            let build = builds.join(env!("ASSETS_DIGEST"));
            LIBRARIES.iter().chain(MARKS).try_for_each(|asset| asset.place(&build))?;
            // A loader that is preloaded by hand looks here for its coordinator.
            place_link(&build.join("bin/rocprofsys-causal"), &std::env::current_exe()?)?;
            for asset in all().filter(|asset| !home.path.join(asset.path).exists()) {
                asset.place(&home.path)?;
            }
            // Tidying is a courtesy, and no reason to refuse a run.
            let _ = fs::File::open(&build).and_then(|folder| folder.set_modified(SystemTime::now()));
            let _ = remove_unused(&builds);
            Ok(Self { home, build })
        })
    }

    /// Brings the stable files up to this build. Their ABI only grows, so programs linked earlier keep working.
    pub fn refresh_stable(&self) -> Result<()> {
        let home = &self.home.path;
        all().try_for_each(|asset| asset.place(home)).with_context(|| format!("cannot write to {}", home.display()))
    }

    /// The library to preload.
    pub fn loader(&self) -> PathBuf {
        self.build.join(LOADER)
    }
}

fn remove_unused(builds: &Path) -> io::Result<()> {
    for entry in fs::read_dir(builds)? {
        let entry = entry?;
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEEP_UNUSED_BUILDS) {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}
