//! Writes the files that lie beside the journal after each run.

use crate::read::is_ours;
use crate::record::Profile;
use crate::render::foreign::{coz, pairing, upstream};
use crate::render::{self, Format, RenderError, Style};
use crate::report::Report;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

const EXTENSIONS: [&str; 4] = ["json", "coz", "html", "svg"];

/// Two full rows of charts.
const PLOTTED: usize = 6;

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

fn paths(causal_dir: &Path, name: &str) -> [PathBuf; 4] {
    EXTENSIONS.map(|extension| causal_dir.join(format!("{name}.{extension}")))
}

fn is_foreign(path: &Path) -> bool {
    path.symlink_metadata().is_ok() && !is_ours(path)
}

/// The files in the way of [`write_all`] that another tool wrote or added to.
pub fn foreign_files(causal_dir: &Path, name: &str) -> Vec<PathBuf> {
    paths(causal_dir, name).into_iter().filter(|path| is_foreign(path)).collect()
}

/// Writes `name.json`, `name.coz`, `name.html` and `name.svg`, each either whole or not at all.
pub fn write_all(
    causal_dir: &Path,
    name: &str,
    profile: &Profile,
    report: &Report,
    overwrite_foreign: bool,
) -> Result<Exported, ExportError> {
    let mut exported = Exported::default();
    let mut export = |path: PathBuf, content: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
        if !overwrite_foreign && is_foreign(&path) {
            exported.skipped.push(path);
            return Ok(());
        }
        replace(causal_dir, &path, content).map_err(|source| ExportError::Write { path: path.clone(), source })?;
        exported.written.push(path);
        Ok::<_, ExportError>(())
    };
    let [json, coz, html, svg] = paths(causal_dir, name);
    let windows = pairing::windows(profile, report);
    export(json, &|out| upstream::write(out, &windows))?;
    export(coz, &|out| coz::write(out, &windows))?;
    for (path, format) in [(html, Format::Html), (svg, Format::Svg)] {
        let bytes = render::render(profile, report, format, &Style { top: PLOTTED, ..Style::default() })?;
        export(path, &|out| out.write_all(&bytes))?;
    }
    Ok(exported)
}

/// Like the journal, the new file is readable by the user alone. The journal can remake it, so it is not synced.
fn replace(folder: &Path, path: &Path, content: &dyn Fn(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, tempfile::NamedTempFile::new_in(folder)?);
    content(&mut out)?;
    out.into_inner()?.persist(path)?;
    Ok(())
}
