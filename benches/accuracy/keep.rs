//! Saves what a case's runs leave, before its scratch folder goes.

use crate::support::process::Finished;
use crate::support::tools::Workshop;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

pub struct Keeper {
    folder: PathBuf,
}

impl Keeper {
    pub fn new(folder: &Path, case: &str) -> Result<Self> {
        let folder = folder.join(case);
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(Self { folder })
    }

    /// Adds a run's output to the case's log, and copies its journal, if it left one, under the next number.
    pub fn keep_run(&self, title: &str, finished: &Finished, workshop: &Workshop) -> Result<()> {
        let mut log = File::options().create(true).append(true).open(self.folder.join("log.txt"))?;
        writeln!(log, "== {title}\n{}{}", finished.stdout, finished.stderr)?;
        let journal = workshop.profile().join("causal/experiments.journal");
        if journal.exists() {
            // The log makes the first journal's number 1.
            let number = fs::read_dir(&self.folder)?.count();
            fs::copy(journal, self.folder.join(format!("{number}.journal")))?;
        }
        Ok(())
    }
}
