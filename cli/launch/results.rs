//! Reads a journal back, writes the files beside it, and prints the answer.

use super::destination::Destination;
use crate::output;
use crate::settings::value::Level;
use anyhow::Result;
use causal_analysis::record::{Profile, Run};
use causal_analysis::render::{Format, render};
use causal_analysis::report::Report;
use causal_analysis::{estimate, export, read};
use std::io;

/// Everything that a journal holds, analysed.
pub struct Results {
    profile: Profile,
    /// The answer.
    pub report: Report,
}

/// Whether a run made a speedup, or says why it could not.
fn wanted_speedups(run: &Run) -> bool {
    !run.summary.problems.is_empty() || run.experiments.iter().any(|made| made.is_sped_up())
}

impl Results {
    /// Reads the journal. `amend` may add what the run could not know.
    pub fn load(destination: &Destination, amend: fn(&mut Profile)) -> Result<Self> {
        let mut profile = read::read_paths(&[destination.journal()])?;
        amend(&mut profile);
        Ok(Self { report: estimate::analyse(&profile), profile })
    }

    /// Writes the files for other tools and for a browser.
    pub fn export(&self, destination: &Destination, overwrite_foreign: bool) -> Result<export::Exported> {
        let Destination { folder, name } = destination;
        Ok(export::write_all(folder, name, &self.profile, &self.report, overwrite_foreign)?)
    }

    /// Whether [`Self::print`] prints anything: a ranking, where the time went, or what to try next.
    pub fn is_shown(&self) -> bool {
        let Report { results, next_command, hot, .. } = &self.report;
        let has_advice =
            (next_command.is_some() || !hot.is_empty()) && self.profile.runs.last().is_none_or(wanted_speedups);
        output::wants(Level::Info) && (!results.is_empty() || has_advice)
    }

    /// Why the results are empty or the latest run added none, unless it was asked for no speedup.
    pub fn problems(&self) -> &[String] {
        if self.profile.runs.iter().any(wanted_speedups) { &self.report.problems } else { &[] }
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
