//! Python's part of the catalogue. Its frames name code objects, which the engine has put in a table, and are in no binary.

use super::{Catalogue, Step};
use crate::symbols::python::{Code, source_build};
use crate::symbols::{Role, Site};
use causal_analysis::record::{Binary, TargetKind};
use causal_engine::shared::{Frame, Shared};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// What stands for a stack of a Python program that has no Python frame.
const NATIVE: &str = "native code that no Python line called";

/// The code and the line of a frame.
pub(super) fn code_at(shared: &Shared, frame: Frame) -> Option<(Code, u32)> {
    let (index, line) = frame.python_line()?;
    let entry = shared.python_code.get(index)?;
    let names = String::from_utf8_lossy(&shared.text.name_of(entry)).into_owned();
    let (file, name) = names.split_once('\0')?;
    Some((Code { file: file.into(), name: name.into(), first_line: entry.load(Relaxed) }, line))
}

/// The frames of a target that was met at `frame`.
pub(super) fn range_of(kind: TargetKind, frame: Frame) -> Option<Range<Frame>> {
    let (index, _) = frame.python_line()?;
    Some(if kind == TargetKind::Line {
        frame..Frame(frame.0 + 1)
    } else {
        Frame::python(index, 0)..Frame::python(index + 1, 0)
    })
}

/// How the journal and the other hosts name the code of a frame.
pub(super) fn symbol_at(shared: &Shared, frame: Frame) -> Option<String> {
    let (Code { file, name, first_line }, line) = code_at(shared, frame)?;
    serde_json::to_string(&(file, name, first_line, line)).ok()
}

impl Catalogue<'_> {
    pub(super) fn python_sites(&mut self, shared: &Shared, frame: Frame) -> Vec<Site> {
        let Some((code, line)) = code_at(shared, frame) else { return Vec::new() };
        let sites = code.resolve(&self.scope, line);
        if code.line(line).is_some() || sites.iter().any(|site| site.role == Role::Target) {
            let build =
                |path: &String| if path == "<string>" { self.typed_in.clone() } else { source_build(path.as_ref()) };
            self.sources.entry(code.path()).or_insert_with_key(build);
        }
        sites
    }

    /// The entries at the frame that a symbol names, which need not have run yet. If one of this host's files has the
    /// contents `build`, that is the file meant.
    pub(super) fn expect_python(&mut self, shared: &Shared, symbol: &str, build: Option<&str>) -> Option<Vec<Step>> {
        let (file, name, first_line, line): (String, String, u32, u32) = serde_json::from_str(symbol).ok()?;
        let is_same = |known: &Option<String>| build.is_some() && known.as_deref() == build;
        let moved = self
            .sources
            .iter()
            .find(|(_, known)| is_same(known))
            .filter(|_| !self.sources.get(&file).is_some_and(is_same));
        let index =
            shared.python_code(moved.map_or(&file, |(path, _)| path).as_bytes(), name.as_bytes(), first_line)?;
        Some(self.resolve(shared, Frame::python(index, line)).to_vec())
    }

    /// Python's source files are its binaries: once one is edited, its line numbers name other code.
    pub(super) fn python_builds(&self) -> impl Iterator<Item = Binary> {
        self.sources.iter().filter_map(|(path, build)| Some(Binary { path: path.clone(), build: build.clone()? }))
    }

    /// Whether a native frame that Python has called counts for itself. Otherwise its time is the calling line's.
    pub(super) fn is_opened(&mut self, shared: &Shared, frame: Frame) -> bool {
        self.scope.has_binary_patterns()
            && self.load(shared, frame.module()).is_some_and(|loaded| loaded.binary.is_some())
    }

    pub(super) fn native_step(&mut self) -> Step {
        Step {
            entry: self.entry(Site::named(NATIVE.into(), Role::Outside)),
            role: Role::Outside,
            module: Frame::PYTHON.module(),
        }
    }

    /// Why no Python line was a candidate, if any Python ran.
    pub fn explain_no_python(&self) -> Option<String> {
        let is_python = |entry: &&super::Entry| entry.site.file.as_ref().is_some_and(|file| file.ends_with(".py"));
        let mut busiest: Vec<_> =
            self.entries.iter().filter(is_python).map(|entry| (&entry.site, entry.heat.total())).collect();
        busiest.sort_by_key(|&(site, time)| (site.role == Role::System, std::cmp::Reverse(time)));
        let names: Vec<_> = busiest
            .iter()
            .take(5)
            .map(|(site, _)| format!("{} in {}", site.target.name, site.file.as_deref().unwrap_or_default()))
            .collect();
        (!names.is_empty()).then(|| {
            format!(
                "No Python line in scope did any work of its own. The standard library and installed packages are in scope only where -S or -F names them. These ran: {}.",
                names.join(", ")
            )
        })
    }
}
