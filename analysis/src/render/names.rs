//! Short names for source locations: only as many folders as it takes to tell two files apart.

use crate::record::TargetKind;
use crate::report::{Finding, Report};
use crate::words::printable;
use std::collections::{HashMap, HashSet};

pub(crate) struct Names<'a> {
    /// How many files end in each run of whole path components.
    endings: HashMap<&'a str, usize>,
}

impl<'a> Names<'a> {
    pub(crate) fn new(report: &'a Report) -> Names<'a> {
        let tried = report.results.iter().map(|finding| (finding.kind, &finding.target));
        let hot = report.hot.iter().map(|stats| (stats.target.kind, &stats.target.name));
        let lines = tried.chain(hot).filter(|(kind, _)| *kind == TargetKind::Line).map(|(_, name)| name);
        let launches = report.results.iter().filter_map(|finding| finding.launched_from.as_ref());
        let files: HashSet<&str> = lines.chain(launches).map(|location| file_of(location)).collect();
        let mut counts = HashMap::new();
        for ending in files.into_iter().flat_map(endings) {
            *counts.entry(ending).or_default() += 1;
        }
        Names { endings: counts }
    }

    /// A `file:line`, printable.
    pub(crate) fn location(&self, location: &str) -> String {
        let file = file_of(location);
        let unique = endings(file).find(|ending| self.endings.get(ending).is_none_or(|&files| files == 1));
        printable(&location[file.len() - unique.unwrap_or(file).len()..]).into_owned()
    }

    /// Any target, printable.
    pub(crate) fn target(&self, kind: TargetKind, name: &str) -> String {
        if kind == TargetKind::Line { self.location(name) } else { printable(name).into_owned() }
    }

    pub(crate) fn of(&self, finding: &Finding) -> String {
        self.target(finding.kind, &finding.target)
    }

    /// What the name leaves out: a line's function, a function's file, or the line that launched a kernel.
    pub(crate) fn context(&self, finding: &Finding) -> Option<String> {
        match finding.kind {
            TargetKind::Line => finding.function.as_ref().map(|function| format!("in {}", printable(function))),
            TargetKind::Function => {
                let (file, line) = (finding.file.as_ref()?, finding.line?);
                Some(format!("at {}", self.location(&format!("{file}:{line}"))))
            }
            TargetKind::Kernel => Some(match &finding.launched_from {
                Some(location) => format!("launched from {}", self.location(location)),
                None => "on the device".to_owned(),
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
