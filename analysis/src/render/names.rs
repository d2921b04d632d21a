//! Short names for source locations: only as many folders as it takes to tell two files apart.

use crate::record::{Target, TargetKind};
use crate::report::{Finding, Report};
use crate::words::printable;
use std::collections::{HashMap, HashSet};

pub(crate) struct Names<'a> {
    /// How many files end in each run of whole path components.
    endings: HashMap<&'a str, usize>,
    binaries: HashMap<&'a str, &'a str>,
}

impl<'a> Names<'a> {
    pub(crate) fn new(report: &'a Report) -> Names<'a> {
        let tried = report.results.iter().map(|finding| (finding.kind, &finding.target));
        let hot = report.hot.iter().map(|stats| (stats.target.kind, &stats.target.name));
        let called = report.calls.iter().map(|call| (call.target.kind, &call.target.name));
        let lines = tried.chain(hot).chain(called).filter(|(kind, _)| *kind == TargetKind::Line).map(|(_, name)| name);
        let launches = report.results.iter().filter_map(|finding| finding.launched_from.as_ref());
        let files: HashSet<&str> = lines.chain(launches).map(|location| file_of(location)).collect();
        let mut counts = HashMap::new();
        for ending in files.into_iter().flat_map(endings) {
            *counts.entry(ending).or_default() += 1;
        }
        let binaries =
            report.hot.iter().filter_map(|stats| Some((stats.target.name.as_str(), stats.binary.as_deref()?)));
        Names { endings: counts, binaries: binaries.collect() }
    }

    /// A `file:line`, printable.
    pub(crate) fn location(&self, location: &str) -> String {
        let file = file_of(location);
        let unique = endings(file).find(|ending| self.endings.get(ending).is_none_or(|&files| files == 1));
        printable(&location[file.len() - unique.unwrap_or(file).len()..]).into_owned()
    }

    /// Any target, printable.
    pub(crate) fn target(&self, kind: TargetKind, name: &str) -> String {
        let target = Target { kind, name: name.into() };
        match target.launching_line() {
            Some(line) => Target::launched_at(&self.location(line)).name,
            None if kind == TargetKind::Line => self.location(name),
            None => printable(name).into_owned(),
        }
    }

    pub(crate) fn of(&self, finding: &Finding) -> String {
        self.target(finding.kind, &finding.target)
    }

    /// What the name leaves out: a line's function, a function's file, or the line that launched a kernel.
    pub(crate) fn context(&self, finding: &Finding) -> Option<String> {
        match finding.kind {
            TargetKind::Line => finding.function.as_ref().map(|function| format!("in {}", printable(function))),
            TargetKind::Function => {
                let Some((file, line)) = finding.file.as_ref().zip(finding.line) else {
                    let binary = self.binaries.get(finding.target.as_str())?;
                    return Some(format!("in {}", printable(binary.rsplit('/').next()?)));
                };
                Some(format!("at {}", self.location(&format!("{file}:{line}"))))
            }
            TargetKind::Group | TargetKind::Region => None,
            TargetKind::Kernel => Some(match &finding.launched_from {
                Some(location) if finding.target == Target::launched_at(location).name => "on the device".to_owned(),
                Some(location) => format!("a kernel, launched from {}", self.location(location)),
                None => "a kernel, on the device".to_owned(),
            }),
        }
    }
}

fn file_of(location: &str) -> &str {
    location.rsplit_once(':').map_or(location, |(file, _)| file)
}

/// `c.rs`, `b/c.rs`, `a/b/c.rs`. Past a few folders the whole path serves as well, and keeps the work linear.
fn endings(file: &str) -> impl Iterator<Item = &str> {
    file.rmatch_indices('/').take(6).map(|(slash, _)| &file[slash + 1..]).chain([file])
}
