//! What only the launcher that writes a run's results has to do before that run.

use super::destination::SetAside;
use super::program;
use super::progress::Progress;
use crate::output;
use crate::plugin::Plugin;
use crate::settings::{Settings, table};
use anyhow::Result;
use causal_coordinator::symbols::debuginfod::{self, Patience};
use std::path::{Path, PathBuf};

/// The duties of one series.
pub struct Duties {
    program: Option<PathBuf>,
    has_led: bool,
    /// What is wrong with the program.
    pub warnings: Vec<String>,
}

impl Duties {
    /// For a program with this executable.
    pub fn new(program: Option<PathBuf>) -> Self {
        Self { program, has_led: false, warnings: Vec::new() }
    }

    /// Resets the journal if that is asked for. The first time, it also warns of the program and loads the plugins.
    pub fn take_up(
        &mut self,
        settings: &Settings,
        journal: &Path,
        progress: &mut Progress,
    ) -> Result<Option<SetAside>> {
        let earlier = if settings.get(&table::CAUSAL_FILE_RESET) { SetAside::new(journal)? } else { None };
        if std::mem::replace(&mut self.has_led, true) {
            return Ok(earlier);
        }
        // The run knows whether it must wait for longer.
        debuginfod::set_patience(Patience::Brief);
        let names_sources = !settings.get(&table::CAUSAL_SOURCE_SCOPE).0.is_empty();
        self.warnings.extend(self.program.as_deref().and_then(|path| program::warning(path, names_sources)));
        self.warnings.iter().for_each(output::warn);
        for path in settings.get(&table::CAUSAL_PLUGIN).0 {
            match Plugin::load(Path::new(&path)) {
                Ok(plugin) => progress.plugins.push(plugin),
                Err(error) => output::error(format!("{error}. The run goes on without it.")),
            }
        }
        Ok(earlier)
    }
}
