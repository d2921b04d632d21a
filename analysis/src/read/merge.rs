//! Joins the runs of several files, keeping the fullest copy of each.

use super::Contents;
use super::sniff::Syntax;
use crate::marks::MARK;
use crate::record::{Profile, Run};
use std::cmp::Reverse;
use std::collections::HashSet;

/// What stays the same of a run from one file to another.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    /// In a journal.
    Id(u64),
    /// One of our runs, in any form. The time survives even when upstream rewrites our export.
    Started(u64),
    /// Another tool's run. Its clock may not be the wall clock, so the first experiment has to agree too.
    Opening { started: u64, target: String, speedup: u8, duration_ns: u64 },
}

pub(super) fn merge(mut files: Vec<Contents>) -> Profile {
    let mut profile = Profile::default();
    files.sort_by_cached_key(|file| {
        (file.syntax, Reverse(file.runs.iter().map(|run| run.experiments.len()).sum::<usize>()))
    });
    let mut seen = HashSet::new();
    let mut next_id = 0..;
    for mut file in files {
        let from_journal = file.syntax == Syntax::Journal;
        let held = file.runs.len();
        file.runs.retain(|run| match from_journal {
            true => !seen.contains(&Identity::Id(run.start.run)),
            false => !seen.contains(&Identity::Started(run.start.started_unix_ns)) && !seen.contains(&opening(run)),
        });
        if held == 0 || !file.runs.is_empty() {
            profile.notices.append(&mut file.notices);
        }
        for mut run in file.runs {
            if !from_journal {
                let id = next_id.find(|&id| !seen.contains(&Identity::Id(id))).unwrap_or_default();
                (run.start.run, run.summary.run) = (id, id);
                run.experiments.iter_mut().for_each(|experiment| experiment.run = id);
                seen.insert(opening(&run));
            }
            if run.start.started_unix_ns != 0 && run.start.imported_from.as_ref().is_none_or(|tool| tool == MARK) {
                seen.insert(Identity::Started(run.start.started_unix_ns));
            }
            seen.insert(Identity::Id(run.start.run));
            profile.runs.push(run);
        }
    }
    profile.runs.sort_by_key(|run| run.start.started_unix_ns);
    profile
}

fn opening(run: &Run) -> Identity {
    let first = run.experiments.first();
    Identity::Opening {
        started: run.start.started_unix_ns,
        target: first.map(|experiment| experiment.target.name.clone()).unwrap_or_default(),
        speedup: first.map_or(0, |experiment| experiment.speedup),
        duration_ns: first.map_or(0, |experiment| experiment.real_ns - experiment.delay_ns),
    }
}
