//! Reads a journal back, writes the files beside it, and prints the answer.

use super::destination::Destination;
use crate::output;
use crate::settings::value::Level;
use anyhow::Result;
use causal_analysis::record::Profile;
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

    /// Whether targets were sped up, and yet none has a result.
    pub fn is_fruitless(&self) -> bool {
        let mut experiments = self.profile.runs.iter().flat_map(|run| &run.experiments);
        self.report.results.is_empty() && experiments.any(|experiment| experiment.is_sped_up())
    }

    /// Whether [`Self::print`] prints anything.
    pub fn is_shown(&self) -> bool {
        output::wants(Level::Info) && !self.report.results.is_empty()
    }

    /// Prints the ranking.
    pub fn print(&self) -> Result<()> {
        if self.is_shown() {
            let table = render(&self.profile, &self.report, Format::Text, &output::style(&io::stderr()))?;
            output::emit([b"\n", table.as_slice(), b"\n"].concat());
        }
        Ok(())
    }
}
