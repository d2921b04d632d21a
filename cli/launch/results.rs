//! Reads a journal back, writes the files beside it, and prints the answer.

use super::destination::Destination;
use crate::output;
use crate::settings::value::Level;
use anyhow::Result;
use causal_analysis::estimate::{self, Pool};
use causal_analysis::journal::{JournalError, Writer};
use causal_analysis::record::{Profile, Run, Subject};
use causal_analysis::render::{Format, render};
use causal_analysis::report::Report;
use causal_analysis::{export, read};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::{io, slice};

/// Everything that a journal holds, analysed.
pub struct Results {
    profile: Profile,
    /// The answer.
    pub report: Report,
    /// What had become of the journal, if it lacked any of the launcher's runs.
    pub mishap: Option<String>,
}

/// Tells a run's whole record from what is left of it.
fn extent(run: &Run) -> (Option<u64>, usize, u64, bool) {
    (run.start.series, run.experiments.len(), run.summary.elapsed_ns, run.summary.finished)
}

fn store(journal: &Path, runs: &[&Run]) -> Result<(), JournalError> {
    let mut writer = Writer::open(journal)?;
    runs.iter().flat_map(|run| run.records()).try_for_each(|record| writer.append(&record))
}

/// Whether a run made a speedup, or says why it could not.
fn wanted_speedups(run: &Run) -> bool {
    !run.summary.problems.is_empty() || run.experiments.iter().any(|made| made.is_sped_up())
}

impl Results {
    /// Reads the journal, after putting back those of the launcher's `own` runs that it has lost. The answer is about them,
    /// whatever else has been added. `amend` may add what the run could not know.
    pub fn load(destination: &Destination, own: &[&Run], amend: fn(&mut Profile)) -> Self {
        let journal = destination.journal();
        let (mut profile, unreadable) = match read::read_paths(slice::from_ref(&journal)) {
            Ok(profile) => (profile, None),
            Err(error) => (Profile { paths: vec![journal.clone()], ..Profile::default() }, Some(error)),
        };
        let stored: HashMap<_, _> = profile.runs.iter().map(|run| (run.start.run, extent(run))).collect();
        let lost: Vec<_> = own.iter().filter(|run| stored.get(&run.start.run) != Some(&extent(run))).copied().collect();
        let mut mishap = None;
        if !lost.is_empty() {
            mishap = Some(match (unreadable.filter(|_| journal.exists()), store(&journal, &lost)) {
                (_, Err(error)) => format!("{error}. These results are in no journal"),
                (Some(error), Ok(())) => format!("{error}. These results leave out any earlier runs"),
                (None, Ok(())) => format!(
                    "{} was removed, reset or cut short while the command ran, so this command's results were written \
                     to it again; earlier ones may be gone. To keep them safe, set ROCPROFSYS_OUTPUT_PATH to another place",
                    journal.display()
                ),
            });
            let replaced: HashSet<_> = lost.iter().map(|run| run.start.run).collect();
            profile.runs.retain(|run| !replaced.contains(&run.start.run));
            profile.runs.extend(lost.into_iter().cloned());
            profile.runs.sort_by_key(|run| run.start.started_unix_ns);
        }
        profile.subject = own.last().and_then(|run| run.start.series).map_or(Subject::Latest, Subject::Series);
        amend(&mut profile);
        Self { report: estimate::analyse(&profile), profile, mishap }
    }

    /// Writes the files for other tools and for a browser.
    pub fn export(&self, destination: &Destination, overwrite_foreign: bool) -> Result<export::Exported> {
        let Destination { folder, name } = destination;
        Ok(export::write_all(folder, name, &self.profile, &self.report, overwrite_foreign)?)
    }

    /// Whether [`Self::print`] prints anything: a ranking, where the time went, or what to try next.
    pub fn is_shown(&self) -> bool {
        let Report { results, next_command, hot, .. } = &self.report;
        let has_advice = (next_command.is_some() || !hot.is_empty())
            && Pool::of(&self.profile).until_subject().last().is_none_or(|run| wanted_speedups(run));
        output::wants(Level::Info) && (!results.is_empty() || has_advice)
    }

    /// Why the results are empty or the latest run added none, unless it was asked for no speedup.
    pub fn problems(&self) -> &[String] {
        if Pool::of(&self.profile).runs.into_iter().any(wanted_speedups) { &self.report.problems } else { &[] }
    }

    /// Prints that, without the problems, which are warnings.
    pub fn print(&self) -> Result<()> {
        if self.is_shown() {
            let report = Report { problems: Vec::new(), ..self.report.clone() };
            let table = render(&self.profile, &report, Format::Text, &output::style(&io::stderr()))?;
            output::emit([b"\n", table.as_slice(), b"\n"].concat());
        }
        Ok(())
    }
}
