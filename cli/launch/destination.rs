//! Where a run's results go, and how earlier ones are put out of the way.

use super::placeholders::Facts;
use crate::settings::{Settings, table};
use anyhow::{Context, Result};
use causal_analysis::journal;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The files `<folder>/<name>.*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// The `causal` folder.
    pub folder: PathBuf,
    /// The files' name, without an extension.
    pub name: String,
}

impl Destination {
    /// `<OUTPUT_PATH>[/<time>][/<prefix>]/causal/[<prefix>-]<CAUSAL_FILE>[-<rank or PID>]`
    pub fn new(settings: &Settings, facts: &Facts) -> Self {
        let expand = |text: &str| facts.expand(text, settings, str::to_owned);
        let mut folder = PathBuf::from(expand(&settings.get(&table::OUTPUT_PATH)));
        if settings.get(&table::TIME_OUTPUT) {
            folder.push(expand("%launch_time%").trim_start_matches('/'));
        }
        let prefix = expand(&settings.get(&table::OUTPUT_PREFIX));
        let name_starts = if prefix.ends_with('-') { prefix.rfind('/').map_or(0, |at| at + 1) } else { prefix.len() };
        folder.push(prefix[..name_starts].trim_start_matches('/'));
        folder.push("causal");

        let file = expand(&settings.get(&table::CAUSAL_FILE));
        let stem = [".txt", ".json", ".xml", ".coz", ".journal"].iter().find_map(|ending| file.strip_suffix(ending));
        let mut name = format!("{}{}", &prefix[name_starts..], stem.unwrap_or(&file).replace('/', "_"));
        if settings.get(&table::USE_PID) {
            name += &expand("-%nid%");
        }
        Self { folder, name }
    }

    /// The journal.
    pub fn journal(&self) -> PathBuf {
        self.folder.join(format!("{}.{}", self.name, journal::EXTENSION))
    }
}

/// A journal that `--reset` has moved aside. It comes back unless the run that replaces it really starts.
pub struct SetAside {
    journal: PathBuf,
    aside: PathBuf,
}

impl SetAside {
    /// Moves the journal, if there is one.
    pub fn new(journal: &Path) -> Result<Option<Self>> {
        let aside = journal.with_added_extension(format!("replaced-by-{}", std::process::id()));
        match fs::rename(journal, &aside) {
            Ok(()) => Ok(Some(Self { journal: journal.into(), aside })),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot reset {}", journal.display())),
        }
    }

    /// Deletes the earlier results.
    pub fn discard(self) {
        let _ = fs::remove_file(&self.aside);
        std::mem::forget(self);
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        let _ = fs::rename(&self.aside, &self.journal);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Origin;
    use crate::settings::table::{CAUSAL_FILE, OUTPUT_PREFIX, Spec, TIME_FORMAT, TIME_OUTPUT, USE_PID};

    fn journal(values: &[(&Spec, &str)], facts: &Facts) -> String {
        let mut settings = Settings::default();
        for (spec, value) in values {
            settings.set(spec, value, Origin::Default).unwrap();
        }
        let journal = Destination::new(&settings, facts).journal();
        journal.strip_prefix("rocprofsys-a.out-output").unwrap().display().to_string()
    }

    #[test]
    fn a_prefix_is_a_folder_unless_it_ends_in_a_dash() {
        let with = |prefix| journal(&[(&OUTPUT_PREFIX.spec, prefix)], &Facts::example());
        assert_eq!(with(""), "causal/experiments.journal");
        assert_eq!(with("a"), "a/causal/experiments.journal");
        assert_eq!(with("%tag%-"), "causal/a.out-experiments.journal");
        assert_eq!(with("/a/b-"), "a/causal/b-experiments.journal");
    }

    #[test]
    fn the_time_is_a_folder_and_the_rank_a_suffix() {
        let values = [
            (&TIME_OUTPUT.spec, "on"),
            (&TIME_FORMAT.spec, "%Y"),
            (&USE_PID.spec, "on"),
            (&CAUSAL_FILE.spec, "v1.2.json"),
        ];
        assert_eq!(journal(&values, &Facts::example()), "2001/causal/v1.2-1.journal");
    }
}
