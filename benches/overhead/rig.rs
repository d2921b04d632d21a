//! Builds the programs, and runs them in turn natively, under our profiler and under Coz.

use crate::sqlite;
use crate::support::process::{self, Finished};
use crate::support::tools::{Workshop, coz_flags};
use crate::support::{Common, median, repository};
use anyhow::Result;
use causal_analysis::read::read_paths;
use nix::time::{ClockId, clock_gettime};
use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

const DEBUG_INFO_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Native,
    Ours,
    /// Ours, once a short spell of slow motion is over.
    AfterExperiments,
    Standby,
    Coz,
    PySpy,
}

/// A program with its arguments, and what runs it.
pub type Setup = (Tool, String);

/// What one setup printed in each round.
#[derive(Default)]
pub struct Rounds(HashMap<String, Vec<f64>>);

impl Rounds {
    /// The median, or NaN if the setup was left out or failed.
    pub fn get(&self, name: &str) -> f64 {
        self.0.get(name).map_or(f64::NAN, |values| median(values))
    }

    /// The median of the ratios within each round, which drift does not move.
    pub fn ratio(&self, name: &str, other: &Self, others_name: &str) -> f64 {
        let Some((ours, theirs)) = self.0.get(name).zip(other.0.get(others_name)) else { return f64::NAN };
        median(&ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs).collect::<Vec<_>>())
    }
}

pub struct Rig {
    pub common: Common,
    pub workshop: Workshop,
    pub rounds: u32,
    pub seconds: f64,
    /// What spoilt the measurements since the last row was printed.
    pub notes: Vec<String>,
}

impl Rig {
    /// Runs every setup once in each round.
    pub fn measure<const N: usize>(&mut self, setups: [Setup; N]) -> Result<[Rounds; N]> {
        let mut results = std::array::from_fn(|_| Rounds::default());
        let mut notes = Vec::new();
        for _ in 0..self.rounds {
            for ((tool, words), rounds) in setups.iter().zip(&mut results) {
                if *tool == Tool::Coz && !self.common.with_coz {
                    continue;
                }
                let words = self.build(*tool, words)?;
                match self.common.undisturbed(&mut notes, || self.run(*tool, &words)) {
                    Ok(values) => {
                        values.into_iter().for_each(|(name, value)| rounds.0.entry(name).or_default().push(value))
                    }
                    Err(error) if *tool == Tool::Coz => notes.push(format!("Coz failed: {error:#}")),
                    Err(error) => return Err(error),
                }
            }
        }
        notes.dedup();
        self.notes.extend(notes);
        Ok(results)
    }

    /// Builds the first word's program if need be, and returns the words with its path.
    fn build(&self, tool: Tool, words: &str) -> Result<Vec<String>> {
        if words.ends_with(".py") {
            let script = repository().join("benches/overhead/programs").join(words);
            return Ok(vec!["/usr/bin/python3".into(), script.to_string_lossy().into()]);
        }
        let mut words: Vec<_> = words.split(' ').map(String::from).collect();
        let program =
            self.workshop.path().join(format!("{}{}", words[0], if tool == Tool::Coz { "-for-coz" } else { "" }));
        if !program.exists() {
            let inputs = match words[0].as_str() {
                "events" => "events.c -L\"$WORK\" -lempty -Wl,-rpath,\"$WORK\"".into(),
                "launches" => {
                    let mut build = Command::new(repository().join("tests/gpu/build"));
                    process::build(build.arg("cuda-simulator").arg(self.workshop.path()))?;
                    "launches.c -I../../../tests/gpu -L\"$WORK\" -lframework -Wl,-rpath,\"$WORK\"".into()
                }
                "database" => format!("database.c -I'{0}' '{0}/sqlite3.o' -lm", sqlite::compiled()?.display()),
                "large" => format!("loop.c {} -lm", sqlite::ballast(DEBUG_INFO_BYTES)?),
                _ => "loop.c".into(),
            };
            let marks = if tool == Tool::Coz { coz_flags("gcc").into() } else { self.workshop.our_flags()? };
            let script = if words[0] == "trees" {
                format!(
                    r#"export GOCACHE="$WORK/go"; CGO_CFLAGS="{marks}" CGO_LDFLAGS="{marks}" go build -o "$1" trees.go"#
                )
            } else {
                format!(
                "gcc -O2 -shared -fPIC empty.c -o \"$WORK/libempty.so\"
                 gcc -O2 -g -Wall -Wextra -Werror -falign-loops=64 -pthread -I../../accuracy/cases {inputs} -o \"$1\" {marks}"
            )
            };
            let mut shell = Command::new("sh");
            shell.args(["-ec", &script, "sh"]).arg(&program).env("WORK", self.workshop.path());
            process::build(shell.current_dir(repository().join("benches/overhead/programs")))?;
        }
        words[0] = program.to_string_lossy().into_owned();
        Ok(words)
    }

    fn run(&self, tool: Tool, words: &[String]) -> Result<Vec<(String, f64)>> {
        let before = match tool {
            Tool::Native => vec![],
            Tool::Ours => self.workshop.under_profiler(&self.common, &["-s", "0"]),
            Tool::AfterExperiments => self.workshop.under_profiler(&self.common, &["-d", "0.3"]),
            Tool::Standby => vec![self.workshop.profiler.to_string_lossy().into(), "standby".into(), "--".into()],
            Tool::PySpy => [&py_spy()?, "record", "-r", "250", "-o", "spied.svg", "--"].map(String::from).into(),
            Tool::Coz => self.workshop.under_coz(&["--fixed-speedup", "0"]),
        };
        self.workshop.clear();
        let mut command = self.workshop.command(&[&before, words].concat());
        command.env("CASE_SECONDS", self.seconds.to_string());
        command
            .env("CASE_LAUNCHED", Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC)?).as_secs_f64().to_string());
        let finished = process::run(&mut command, Duration::from_secs_f64(60.0 + 10.0 * self.seconds))?;
        let mut values = printed_values(&finished)?;
        values.extend(self.reported_baseline().filter(|_| tool == Tool::Ours).map(|cost| ("baseline".into(), cost)));
        Ok(values)
    }

    /// Seconds per unit over the journal's baselines, in virtual time.
    fn reported_baseline(&self) -> Option<f64> {
        let profile = read_paths(&[self.workshop.profile()]).ok()?;
        let baselines = profile.runs.iter().flat_map(|run| &run.experiments).filter(|it| it.speedup == 0);
        let windows = baselines.flat_map(|experiment| &experiment.points);
        let (ns, visits) =
            windows.fold((0, 0), |(ns, visits), window| (ns + window.virtual_ns, visits + window.visits));
        (visits > 0).then(|| ns as f64 / visits as f64 / 1e9)
    }
}

fn printed_values(finished: &Finished) -> Result<Vec<(String, f64)>> {
    let names = finished.stdout.lines().filter_map(|line| Some(line.split_once(' ')?.0));
    names.filter(|&name| name != "py-spy>").map(|name| Ok((name.into(), finished.value(name)?))).collect()
}

/// Its makers' build, from PyPI, which is fetched once.
fn py_spy() -> Result<String> {
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/py-spy");
    let program = format!("{folder}/bin/py-spy");
    if !std::fs::exists(&program)? {
        process::build(Command::new("/usr/bin/python3").args([
            "-m",
            "pip",
            "install",
            "--target",
            folder,
            "py-spy==0.4.*",
        ]))?;
    }
    Ok(program)
}
