//! Turns files and output folders into one [`Profile`].
//!
//! Formats are told apart by content. A run that appears in several files is counted once.

mod coz;
mod folder;
mod imported;
mod journal;
mod merge;
mod notices;
mod ownership;
mod placebos;
mod sniff;
mod upstream;

pub(crate) use ownership::is_ours;

use crate::journal::lines;
use crate::record::{Profile, Run};
use notices::Notices;
use sniff::Syntax;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The most bytes that one call reads, over all its files.
pub const SIZE_LIMIT: u64 = 4 << 30;

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// A file or folder could not be read.
    #[error("cannot read {}: {source}; give a profile, or the output folder of a run", .path.display())]
    Io {
        /// What was being read.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A folder holds no results.
    #[error(
        "no profile in {}; give the output folder of a run, which holds causal/experiments.journal, \
         or an experiments.json, .coz or .jsonl file", .path.display()
    )]
    NoProfile {
        /// The folder.
        path: PathBuf,
    },
    /// The input is past [`SIZE_LIMIT`].
    #[error(
        "{} takes the input past the limit of {} GiB; report fewer files at once, or split it between two lines",
        .path.display(), SIZE_LIMIT >> 30
    )]
    TooLarge {
        /// The file that crossed the limit.
        path: PathBuf,
    },
    /// A later release wrote the journal.
    #[error(
        "{}:{line}: this is journal format {found}, and this rocprofsys-causal knows only format {}; upgrade it",
        .path.display(), crate::journal::VERSION
    )]
    Newer {
        /// The journal.
        path: PathBuf,
        /// The line of its header.
        line: usize,
        /// Its format version.
        found: u64,
    },
    /// A file's content makes no sense.
    #[error("{}:{line}: {}", .path.display(), crate::words::printable(.cause))]
    Malformed {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
        /// What is wrong there, and what to do.
        cause: String,
    },
}

impl ReadError {
    fn io(path: &Path) -> impl Fn(io::Error) -> ReadError {
        |source| ReadError::Io { path: path.to_owned(), source }
    }

    fn malformed(path: &Path, line: usize, cause: impl Into<String>) -> ReadError {
        ReadError::Malformed { path: path.to_owned(), line, cause: cause.into() }
    }
}

/// What one file holds.
struct Contents {
    syntax: Syntax,
    runs: Vec<Run>,
    notices: Vec<String>,
}

/// Reads and merges journals, upstream's and Omnitrace's `experiments.json`, Coz profiles, and folders of them.
pub fn read_paths(paths: &[PathBuf]) -> Result<Profile, ReadError> {
    let files = folder::expand(paths)?;
    files.iter().try_fold(0u64, |total, path| {
        let total = total.saturating_add(path.metadata().map_err(ReadError::io(path))?.len());
        if total > SIZE_LIMIT { Err(ReadError::TooLarge { path: path.clone() }) } else { Ok(total) }
    })?;
    let contents = files.iter().map(|path| read_file(path)).collect::<Result<_, _>>()?;
    Ok(Profile { paths: paths.into(), ..merge::merge(contents) })
}

fn read_file(path: &Path) -> Result<Contents, ReadError> {
    let mut file = File::open(path).map_err(ReadError::io(path))?;
    // Judging by the start alone refuses a large file of something else at once.
    let mut bytes = sniff::head(&mut file).map_err(ReadError::io(path))?;
    let syntax = sniff::identify(path, &bytes)?;
    // A pipe has no length to check beforehand.
    let length = file.metadata().map_err(ReadError::io(path))?.len();
    bytes.reserve(length as usize);
    file.take(SIZE_LIMIT).read_to_end(&mut bytes).map_err(ReadError::io(path))?;
    if bytes.len() as u64 > SIZE_LIMIT {
        return Err(ReadError::TooLarge { path: path.to_owned() });
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut notices = Notices::new(path);
    let runs = match syntax {
        Syntax::Journal => journal::parse(path, &text, &mut notices)?,
        Syntax::Upstream => upstream::parse(path, &text, &mut notices)?,
        Syntax::Coz => coz::parse(path, &text, &mut notices)?,
    };
    Ok(Contents { syntax, runs, notices: notices.finish() })
}

/// A JSON error without serde's position, which counts from the start of the line that it was given.
fn json_cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    format!("{} (column {})", excerpt(cause, 160), error.column())
}

/// The start of `text`, for quoting in a message.
fn excerpt(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
