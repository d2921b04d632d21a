//! Finds the profiles in an output folder.

use super::{ReadError, sniff};
use crate::journal;
use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// How far below the given folder a `causal/` may lie: under a time stamp and an output prefix, with room to spare.
const DEPTH: usize = 4;

/// The files that `paths` stand for, each once.
pub(super) fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>, ReadError> {
    let mut files = Vec::new();
    for path in paths {
        if !path.metadata().map_err(ReadError::io(path))?.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        search(path, 0, &mut files)?;
        if files.len() == before {
            return Err(ReadError::NoProfile { path: path.clone() });
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

fn search(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<(), ReadError> {
    let holds_results = depth == 0 || folder.ends_with("causal");
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = match entries {
        Err(_) if !holds_results => return Ok(()),
        entries => entries.map_err(ReadError::io(folder))?,
    };
    entries.sort();
    for path in entries {
        if path.is_dir() {
            if depth < DEPTH && (!path.is_symlink() || path.ends_with("causal")) {
                search(&path, depth + 1, files)?;
            }
        } else if holds_results && path.is_file() && is_profile(&path) {
            files.push(path);
        }
    }
    Ok(())
}

fn is_profile(path: &Path) -> bool {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some(journal::EXTENSION) => true,
        Some("json" | "coz") if path.with_extension(journal::EXTENSION).is_file() && super::is_ours(path) => false,
        // Other JSON lives in output folders too. A file that cannot be opened stays in, to be reported.
        Some("json" | "jsonl") => {
            File::open(path).and_then(sniff::head).map_or(true, |head| sniff::identify(path, &head).is_ok())
        }
        Some("coz") => path.metadata().is_ok_and(|metadata| metadata.len() > 0),
        _ => false,
    }
}
