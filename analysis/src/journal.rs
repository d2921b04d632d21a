//! Appends records to a journal: a file of JSON lines that is never rewritten.
//!
//! Every writer starts with a header line that gives the format version, so it makes no difference which of several
//! runs creates the file. A record goes out in one `write`, on a line of its own whatever came before it.

use crate::record::Record;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The newest format that this version reads, and the one that it writes.
pub const VERSION: u32 = 3;

/// The extension of a journal's file name.
pub const EXTENSION: &str = "journal";

/// The line that says which format follows.
#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(rename = "rocprofsys-causal-journal")]
    version: u64,
}

/// The format version that `line` announces, if it is a header.
pub(crate) fn header_version(line: &str) -> Option<u64> {
    serde_json::from_str::<Header>(line).ok().map(|header| header.version)
}

/// Whether a journal may start with `head`, given that a crash or a full disk can spoil its header.
pub(crate) fn could_start_with(head: &str) -> bool {
    let start = r#"{"rocprofsys-causal-journal""#;
    let mut lines = lines(head);
    lines.next().is_none_or(|(_, line)| line.starts_with(start) || start.starts_with(line) || is_record(line))
}

fn is_record(line: &str) -> bool {
    [r#"{"run":"#, r#"{"experiment":"#, r#"{"trace":"#, r#"{"summary":"#].iter().any(|start| line.starts_with(start))
}

/// Why a journal could not be added to.
#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    /// The file could not be created or opened.
    #[error("cannot open the journal {}: {source}; choose an output folder that you can write to", .path.display())]
    Open {
        /// The journal.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// Writing there could expose the results or damage another file.
    #[error("will not write to {}, which {reason}; move it away or choose another output folder", .path.display())]
    Unsafe {
        /// The journal.
        path: PathBuf,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// A later release wrote it.
    #[error(
        "{} is in journal format {found}, and this rocprofsys-causal knows only format {VERSION}; \
         upgrade it or choose another output folder", .path.display()
    )]
    Newer {
        /// The journal.
        path: PathBuf,
        /// Its format version.
        found: u64,
    },
    /// A record could not be stored.
    #[error(
        "cannot add to the journal {}: {source}; the records before this one are safe. \
         Free some space or choose another output folder", .path.display()
    )]
    Write {
        /// The journal.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
}

/// An open journal. Any number of writers, in any number of processes, may share one file.
#[derive(Debug)]
pub struct Writer {
    file: File,
    path: PathBuf,
}

impl Writer {
    /// Opens the journal for appending, creating it and its folders if need be. Only the user can read it.
    pub fn open(path: &Path) -> Result<Writer, JournalError> {
        let cannot_open = |source| JournalError::Open { path: path.to_owned(), source };
        let refuse = |reason| JournalError::Unsafe { path: path.to_owned(), reason };
        if let Some(folder) = path.parent() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(cannot_open)?;
        }
        let mut options = File::options();
        options.read(true).append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let file = match options.open(path) {
            Err(_) if path.is_symlink() => return Err(refuse("is a symbolic link")),
            opened => opened.map_err(cannot_open)?,
        };
        let metadata = file.metadata().map_err(cannot_open)?;
        if !metadata.is_file() {
            return Err(refuse("is not a regular file"));
        }
        // Root squashing and foreign file systems give the user's own new files another owner, so ask the folder.
        if metadata.uid() != nix::unistd::geteuid().as_raw() && Some(metadata.uid()) != owner_of_new_files(path) {
            return Err(refuse("belongs to another user"));
        }

        let mut head = [0; 256];
        let length = file.read_at(&mut head, 0).map_err(cannot_open)?;
        let (head, ..) = encoding_rs::UTF_8.decode(&head[..length]);
        // A hard link can be planted too, but backups make them as well, so go by the content.
        if !could_start_with(&head) {
            return Err(refuse("holds something else"));
        }
        if let Some(found) = head.lines().filter_map(header_version).find(|&found| found > VERSION.into()) {
            return Err(JournalError::Newer { path: path.to_owned(), found });
        }
        if metadata.mode() & 0o077 != 0 {
            // A file system without permissions refuses this, and then there is nothing more to do.
            let _ = file.set_permissions(Permissions::from_mode(0o600));
        }
        let writer = Writer { file, path: path.to_owned() };
        writer.write_line(&Header { version: VERSION.into() })?;
        Ok(writer)
    }

    /// Adds one record. It survives the death of this process as soon as the call returns.
    ///
    /// After an error the writer is still usable, and only this record is lost.
    pub fn append(&mut self, record: &Record) -> Result<(), JournalError> {
        self.write_line(&storable(record))
    }

    fn write_line(&self, value: &impl Serialize) -> Result<(), JournalError> {
        let write = || {
            let mut line = vec![b'\n'];
            serde_json::to_writer(&mut line, value)?;
            line.push(b'\n');
            // The lock makes appending atomic on NFS too. Without it, the line break goes out to be safe.
            let locked = self.file.lock().is_ok();
            let skip = usize::from(locked && self.ends_a_line());
            let written = (&self.file).write_all(&line[skip..]);
            let unlocked = if locked { self.file.unlock() } else { Ok(()) };
            written.and(unlocked)
        };
        write().map_err(|source| JournalError::Write { path: self.path.clone(), source })
    }

    /// False after a torn record, which must not swallow the next one.
    fn ends_a_line(&self) -> bool {
        let mut last = [0];
        self.file.metadata().is_ok_and(|metadata| match metadata.len().checked_sub(1) {
            Some(offset) => self.file.read_exact_at(&mut last, offset).is_ok() && last == *b"\n",
            None => true,
        })
    }
}

fn owner_of_new_files(beside: &Path) -> Option<u32> {
    Some(tempfile::tempfile_in(beside.parent()?).ok()?.metadata().ok()?.uid())
}

/// JSON has no NaN, and the `null` that stands in for one would make the whole record unreadable.
fn storable(record: &Record) -> Cow<'_, Record> {
    let mut stored = Cow::Borrowed(record);
    let steal = match record {
        Record::Experiment(experiment) => experiment.steal,
        Record::Summary(summary) => summary.health.steal,
        Record::Run(_) | Record::Trace(_) => 0.0,
    };
    if !steal.is_finite() {
        match stored.to_mut() {
            Record::Experiment(experiment) => experiment.steal = 0.0,
            Record::Summary(summary) => summary.health.steal = 0.0,
            Record::Run(_) | Record::Trace(_) => {}
        }
    }
    stored
}

/// The lines that hold something, trimmed, with their numbers.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // Files that were joined keep a byte-order mark at each seam, and a crash can leave a hole of zeros.
    let padding = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\0');
    let lines = text.lines().flat_map(|line| line.split('\r')).map(move |line| line.trim_matches(padding));
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}
