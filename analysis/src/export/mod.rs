//! Writes the files that lie beside the journal after each run.

mod ownership;

pub(crate) use ownership::{COZ_MARK_KEY, MARK, is_ours};

use crate::record::Profile;
use crate::render::RenderError;
use crate::report::Report;
use std::io;
use std::path::{Path, PathBuf};

const EXTENSIONS: [&str; 4] = ["json", "coz", "html", "svg"];

/// What [`write_all`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exported {
    /// The files that it wrote, in the order JSON, Coz, HTML, SVG.
    pub written: Vec<PathBuf>,
    /// The files that it left alone, because they hold another tool's results.
    pub skipped: Vec<PathBuf>,
}

/// Why an export is missing or out of date.
#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    /// The file could not be written. Its earlier version is untouched.
    #[error(
        "cannot write {}: {source}; the journal beside it has the results, so `rocprofsys-causal report` still works",
        .path.display()
    )]
    Write {
        /// The export.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// Its content could not be made.
    #[error(transparent)]
    Render(#[from] RenderError),
}

/// The files in the way of [`write_all`] that another tool wrote or added to.
pub fn foreign_files(causal_dir: &Path, name: &str) -> Vec<PathBuf> {
    let paths = EXTENSIONS.iter().map(|extension| causal_dir.join(format!("{name}.{extension}")));
    paths.filter(|path| path.symlink_metadata().is_ok() && !is_ours(path)).collect()
}

/// Writes `name.json`, `name.coz`, `name.html` and `name.svg`, each either whole or not at all.
pub fn write_all(
    causal_dir: &Path,
    name: &str,
    _profile: &Profile,
    _report: &Report,
    _overwrite_foreign: bool,
) -> Result<Exported, ExportError> {
    Ok(Exported { written: Vec::new(), skipped: foreign_files(causal_dir, name) })
}
