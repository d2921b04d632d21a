//! Runs a program alone, and then with experiments in force, and compares the two.

use crate::common::{BINARY, Finished, Sandbox, run, wait_until};
use causal_analysis::record::{Experiment, Run};
use std::fs::{self, File};
use std::process::Command;

/// `auto` is perf wherever the kernel allows it.
pub const BACKENDS: [&str; 2] = ["auto", "timer"];

/// A program of `tests/programs/harmless/`, which goes on until a file named `stop` exists.
pub struct Trial {
    pub sandbox: Sandbox,
    /// The command's words.
    pub words: Vec<String>,
    /// The profiler's.
    pub options: Vec<&'static str>,
    /// The exit status that both runs must have.
    pub status: i32,
    /// The command that starts both the plain run and the launcher.
    pub starter: &'static [&'static str],
}

/// Whether something was really sped up in it.
pub fn is_in_force(experiment: &Experiment) -> bool {
    experiment.is_sped_up() && experiment.selected_samples > 0
}

impl Trial {
    pub fn new(source: &str, scenario: &str) -> Trial {
        let sandbox = Sandbox::new();
        // Lazy binding needs more stack than the smallest ones here have.
        let program = sandbox.compile(&format!("harmless/{source}"), &["-Wl,-z,now"]);
        let words = vec![program.to_str().unwrap().into(), scenario.into()];
        Trial { sandbox, words, options: vec!["-s", "0,60"], status: 0, starter: &["env"] }
    }

    /// Starts the program through another command.
    pub fn behind(mut self, wrapper: &[&str]) -> Trial {
        self.words.splice(..0, wrapper.iter().map(|&word| word.into()));
        self
    }

    /// Builds `plugin.c` as a library.
    pub fn with_plugin(self, name: &str, define: &str) -> Trial {
        self.sandbox.compile_with("cc", "harmless/plugin.c", name, &["-shared", "-fPIC", define]);
        self
    }

    /// Asserts the same output and status on each backend. Returns what was recorded.
    #[track_caller]
    pub fn is_unharmed(&self) -> Vec<Run> {
        self.is_unharmed_on(&BACKENDS)
    }

    #[track_caller]
    pub fn is_unharmed_on(&self, backends: &[&str]) -> Vec<Run> {
        self.sandbox.write("stop", "");
        let plain = run(self.start().args(&self.words)).exits(self.status);
        let compare = |backend: &&str| {
            let profiled = self.profile(backend).exits(self.status);
            assert!(!profiled.stderr.contains("panicked"), "{}", profiled.stderr);
            let difference = plain.stdout.lines().zip(profiled.stdout.lines()).find(|(alone, here)| alone != here);
            assert_eq!(difference, None, "alone, and with the backend {backend}");
            assert_eq!(plain.stdout, profiled.stdout);
            self.sandbox.journal().runs.pop().unwrap()
        };
        backends.iter().map(compare).collect()
    }

    fn start(&self) -> Command {
        let mut command = self.sandbox.command(self.starter[0]);
        command.args(&self.starter[1..]);
        command
    }

    /// Profiles the program, and lets it stop once experiments have been in force.
    pub fn profile(&self, backend: &str) -> Finished {
        let sandbox = &self.sandbox;
        let _ = (fs::remove_file(sandbox.path("stop")), fs::remove_dir_all(sandbox.output()));
        let mut command = self.start();
        command.arg(BINARY).args(["-b", backend]).args(&self.options).arg("--").args(&self.words);
        command.stdout(std::process::Stdio::piped()).stderr(File::create(sandbox.path("stderr")).unwrap());
        let mut launcher = command.spawn().unwrap();
        let has_experimented = || {
            let runs = causal_analysis::read::read_paths(&[sandbox.output()]).unwrap_or_default().runs;
            runs.iter().flat_map(|run| &run.experiments).filter(|experiment| is_in_force(experiment)).count() >= 2
        };
        if !self.options.contains(&"-e") {
            wait_until("experiments were in force", || has_experimented() || launcher.try_wait().unwrap().is_some());
        }
        sandbox.write("stop", "");
        let mut finished = Finished::from(launcher.wait_with_output().unwrap());
        finished.stderr = fs::read_to_string(sandbox.path("stderr")).unwrap();
        assert!(self.options.contains(&"-e") || has_experimented(), "no experiments: {finished:#?}");
        finished
    }
}

/// Asserts that the run's report has a warning with `text` in it.
#[track_caller]
pub fn assert_warns(run: &Run, text: &str) {
    let warnings = &run.summary.health.warnings;
    assert!(warnings.iter().any(|warning| warning.contains(text)), "{text:?} is not in {warnings:#?}");
}
