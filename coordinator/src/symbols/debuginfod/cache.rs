//! The cache that gdb and perf use too. They trust what is in it, so a file gets its name only once it has been checked.

use super::settings::path_in;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Seek};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

const USUAL_MISS_SECONDS: u64 = 600;

/// The place of one build's debug file.
pub(super) struct Slot {
    cache: PathBuf,
    folder: PathBuf,
    pub path: PathBuf,
}

impl Slot {
    pub fn of(id: &str) -> Option<Slot> {
        let older = || Some(path_in("HOME")?.join(".debuginfod_client_cache")).filter(|folder| folder.exists());
        let base = || path_in("XDG_CACHE_HOME").or_else(|| Some(path_in("HOME")?.join(".cache")));
        let cache =
            path_in("DEBUGINFOD_CACHE_PATH").or_else(older).or_else(|| Some(base()?.join("debuginfod_client")))?;
        Some(Slot { folder: cache.join(id), path: cache.join(id).join("debuginfo"), cache })
    }

    pub fn is_filled(&self) -> bool {
        self.path.metadata().is_ok_and(|file| file.len() > 0)
    }

    /// An empty file says that no server had it when that was made.
    pub fn was_missed_lately(&self) -> bool {
        let setting = fs::read_to_string(self.cache.join("cache_miss_s")).unwrap_or_default();
        let seconds = setting.trim().parse().unwrap_or(USUAL_MISS_SECONDS);
        let marker = self.path.metadata().ok().filter(|file| file.len() == 0);
        marker.and_then(|file| file.modified().ok()?.elapsed().ok()).is_some_and(|age| age.as_secs() < seconds)
    }

    pub fn note_miss(&self) -> io::Result<()> {
        self.make_folder()?;
        if !self.is_filled() {
            let _ = fs::remove_file(&self.path);
        }
        File::create_new(&self.path).map(drop)
    }

    /// A file to download into. It has no name, so nothing is left of a download that ends with the process.
    pub fn scratch(&self) -> io::Result<File> {
        self.make_folder()?;
        tempfile::tempfile_in(&self.folder)
    }

    pub fn fill(&self, mut download: File) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        download.rewind()?;
        io::copy(&mut download, file.as_file_mut())?;
        file.persist(&self.path)?;
        Ok(())
    }

    fn make_folder(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }
}
