//! A program whose target can really be made faster. `benches/README.md` lists the settings of its header.

use crate::budget::Allowance;
use crate::keep::Keeper;
use crate::support::process::{self, Finished};
use crate::support::tools::{self, Workshop};
use crate::support::{self, Common};
use anyhow::{Context, Result, bail, ensure};
use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub struct Case {
    /// `file`, or `file/variant`.
    pub name: String,
    pub source: PathBuf,
    variant: String,
    text: String,
}

/// Whose annotations a program is built with.
#[derive(Clone, Copy, PartialEq)]
pub enum Annotations {
    Ours,
    Coz,
}

/// Why a program cannot run on this machine, in its own words.
#[derive(Debug)]
pub struct Skipped(String);

impl std::fmt::Display for Skipped {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "skipped: {}", self.0)
    }
}

/// A case with a folder to build and run it in.
pub struct Bench<'a> {
    pub case: &'a Case,
    pub workshop: Workshop,
    pub allowance: Allowance,
    pub keeper: Option<Keeper>,
    /// The seconds that the program may take to start.
    start_up: Cell<f64>,
    programs: [OnceCell<PathBuf>; 2],
}

/// The cases in a folder, by name.
pub fn discover(folder: &Path) -> Result<Vec<Case>> {
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut sources: Vec<_> = entries.map(|entry| entry?.path().canonicalize()).collect::<Result<_, _>>()?;
    sources.retain(|path| {
        ["c", "cpp", "cu", "go", "hip", "py", "rs"].iter().any(|known| path.extension() == Some(known.as_ref()))
    });
    sources.sort();
    let mut cases = Vec::new();
    for source in sources {
        let text = std::fs::read_to_string(&source)?;
        let stem = source.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        for variant in header_values(&text, "variants").collect::<Vec<_>>().join(" ").split(' ') {
            let name = if variant.is_empty() { stem.clone() } else { format!("{stem}/{variant}") };
            cases.push(Case { name, source: source.clone(), variant: variant.into(), text: text.clone() });
        }
    }
    Ok(cases)
}

fn header_value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    header_values(text, key).next()
}

fn header_values<'a>(text: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    let header =
        text.lines().take_while(|line| [" *", "/*", "//", "#!", "# "].iter().any(|start| line.starts_with(start)));
    let lines = header.map(|line| line.trim_start_matches([' ', '*', '/', '!', '#']));
    lines.filter_map(move |line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim()))
}

impl Case {
    /// The value of `key(variant):`, or else of `key:`.
    pub fn setting(&self, key: &str) -> Option<&str> {
        header_value(&self.text, &format!("{key}({})", self.variant)).or_else(|| header_value(&self.text, key))
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        self.setting(key)?.parse().ok()
    }

    pub fn is_end_to_end(&self) -> bool {
        self.setting("metric") == Some("end-to-end")
    }

    /// `file:line` of the line marked `TARGET(variant)`, or else `TARGET`.
    pub fn target_line(&self) -> Result<String> {
        let find = |mark: &str| {
            let is_marked = |line: &str| line.split([' ', '*']).any(|word| word == mark);
            self.text.lines().position(is_marked)
        };
        let index = find(&format!("TARGET({})", self.variant)).or_else(|| find("TARGET"));
        let file = self.source.file_name().unwrap_or_default().display();
        Ok(format!("{file}:{}", index.context("no line is marked TARGET")? + 1))
    }
}

impl<'a> Bench<'a> {
    pub fn new(case: &'a Case, options: &Common, user: Option<&str>) -> Result<Self> {
        let bench = Self {
            case,
            workshop: Workshop::new(options, user.or(case.setting("user")))?,
            allowance: Allowance::default(),
            keeper: None,
            start_up: case.number("start-up").unwrap_or(0.0).into(),
            programs: Default::default(),
        };
        if let Some(step) = case.setting("before") {
            process::build(&mut bench.shell(step))?;
        }
        Ok(bench)
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.workshop.path()).envs(self.variables());
        command
    }

    fn variables(&self) -> [(&str, PathBuf); 4] {
        [
            ("REPOSITORY", support::repository().into()),
            ("CASES", support::repository().join("benches/accuracy/cases")),
            ("WORK", self.workshop.path().into()),
            ("SOURCE", self.case.source.clone()),
        ]
    }

    /// The words of a setting, with the variables filled in.
    pub fn words(&self, key: &str) -> Vec<String> {
        let fill = |word: &str| {
            let replace = |word: String, (name, path): &(&str, PathBuf)| {
                word.replace(&format!("${name}"), &path.to_string_lossy())
            };
            self.variables().iter().fold(word.to_owned(), replace)
        };
        self.case.setting(key).unwrap_or_default().split_whitespace().map(fill).collect()
    }

    /// Builds the program, once.
    pub fn program(&self, annotations: Annotations) -> Result<&Path> {
        let built = &self.programs[annotations as usize];
        if let Some(program) = built.get() {
            return Ok(program);
        }
        if self.case.source.extension() == Some("py".as_ref()) {
            return Ok(&self.case.source);
        }
        let is_c = self.case.source.extension() == Some("c".as_ref());
        let compiler = self.case.setting("compiler").unwrap_or(if is_c { "gcc" } else { "g++ -std=c++20" });
        let (name, marks) = match annotations {
            Annotations::Ours => ("case", self.workshop.our_flags()?),
            Annotations::Coz => ("case-for-coz", tools::coz_flags(compiler).into()),
        };
        let flags = self.case.setting("flags").unwrap_or_default();
        let usual = format!(
            r#"{compiler} -O2 -g -Wall -Wextra -Werror -pthread -I"$CASES" "$SOURCE" -o "$PROGRAM" $MARKS {flags}"#
        );
        let program = self.workshop.path().join(name);
        process::build(
            self.shell(self.case.setting("build").unwrap_or(&usual)).env("PROGRAM", &program).env("MARKS", marks),
        )?;
        ensure!(program.exists(), "the build made no $PROGRAM");
        Ok(built.get_or_init(|| program))
    }

    /// Runs the program for `seconds` behind the words of `tool`, with `speedup` percent of its target really gone.
    pub fn run(&self, annotations: Annotations, tool: &[String], seconds: f64, speedup: u8) -> Result<Finished> {
        let limit = self.allowance.shorten(Duration::from_secs_f64(seconds * 3.0 + 15.0 + self.start_up.get()))?;
        let program = self.program(annotations)?.to_string_lossy().into_owned();
        let command = |words: &[String]| {
            let mut command = self.workshop.command(words);
            command.envs(self.words("env").iter().filter_map(|pair| pair.split_once('=')));
            command.env("CASE_VARIANT", &self.case.variant).env("CASE_SECONDS", seconds.to_string());
            command
                .env("CASE_SPEEDUP", speedup.to_string())
                .env("CASE_STEPS_PER_US", steps_per_microsecond().to_string());
            command.envs(self.case.setting("pairs").filter(|_| tool.is_empty()).map(|pairs| ("CASE_PAIRS", pairs)));
            command.envs((annotations == Annotations::Coz).then_some(("CASE_WITH_COZ", "1")));
            command
        };
        let start_outsider =
            |_| command(&[vec![program.clone()], self.words("outside")].concat()).stdout(Stdio::null()).spawn();
        let outsider = self.case.setting("outside").map(start_outsider).transpose()?;
        let words = [tool, &self.words("launcher"), std::slice::from_ref(&program)].concat();
        let start = Instant::now();
        let finished = process::run_and_show(&mut command(&words), limit, |finished| {
            let title = format!("{}, with a speedup of {speedup}%, for {:.1?}", words.join(" "), start.elapsed());
            self.keeper.iter().try_for_each(|keeper| keeper.keep_run(&title, finished, &self.workshop))
        });
        if let Some(mut outsider) = outsider {
            outsider.kill()?;
            outsider.wait()?;
        }
        let finished = finished?;
        // A later run finds the caches warm, so its hang can be told sooner.
        self.start_up.set(self.start_up.get().min(start.elapsed().as_secs_f64()));
        if let Some(reason) = finished.stdout.lines().find_map(|line| line.strip_prefix("skipped ")) {
            bail!(Skipped(reason.into()));
        }
        Ok(finished)
    }
}

/// How many turns of the cases' busy loop take a microsecond here. It is measured once, so that all runs do equal work.
fn steps_per_microsecond() -> f64 {
    static RATE: std::sync::LazyLock<f64> = std::sync::LazyLock::new(|| {
        const STEPS: u64 = 2_000_000;
        let rate = |_| {
            let start = std::time::Instant::now();
            // SAFETY: the loop touches only the two registers that it declares.
            unsafe {
                std::arch::asm!("2: imul {x}, {x}", "dec {n}", "jnz 2b", x = inout(reg) 3u64 => _, n = inout(reg) STEPS => _)
            };
            STEPS as f64 / (start.elapsed().as_secs_f64() * 1e6)
        };
        support::median(&(0..25).map(rate).collect::<Vec<_>>())
    });
    *RATE
}
