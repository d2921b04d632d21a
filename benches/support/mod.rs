//! What the benchmarks share.

// Each benchmark compiles this module, and uses only a part of it.
#![allow(dead_code)]

pub mod live;
pub mod predictions;
pub mod process;
#[path = "../../tests/common/spinners.rs"]
pub mod spinners;
pub mod tools;

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgAction, ArgMatches};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Past this share of stolen CPU time, errors reach several points.
const MAX_STEAL: f64 = 0.03;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

pub fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

/// Parses an option's value.
pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (0.01..1e5).contains(number)).ok_or("give a number from 0.01 to 100000")
}

/// The options of every benchmark.
pub struct Common {
    filters: Vec<String>,
    pub profiler: PathBuf,
    pub profiler_arguments: Vec<String>,
    pub with_coz: bool,
    attempts: u32,
}

impl Common {
    pub fn arguments() -> [Arg; 7] {
        [
            Arg::new("filters").value_name("NAME").num_args(0..).help("Run only what has one of these in its name"),
            option("backend", "NAME", "How to sample").value_parser(["auto", "perf", "timer"]),
            option("profiler", "PATH", "Measure another build").default_value(env!("CARGO_BIN_EXE_rocprofsys-causal")),
            option("profiler-args", "WORDS", "More options for the profiler").allow_hyphen_values(true),
            option("attempts", "N", "Tries of a measurement during which CPU time is stolen")
                .value_parser(clap::value_parser!(u32).range(1..))
                .default_value("3"),
            switch("no-coz", "Leave Coz out"),
            // Cargo passes this to every benchmark.
            switch("bench", "").hide(true),
        ]
    }

    pub fn new(matches: &ArgMatches) -> Self {
        let text = |name| matches.get_one::<String>(name);
        let backend = text("backend").into_iter().flat_map(|backend| ["-b", backend]);
        let more = text("profiler-args").into_iter().flat_map(|words| words.split_whitespace());
        Self {
            filters: matches.get_many("filters").into_iter().flatten().cloned().collect(),
            profiler: text("profiler").map(PathBuf::from).unwrap_or_default(),
            profiler_arguments: backend.chain(more).map(String::from).collect(),
            with_coz: !matches.get_flag("no-coz"),
            attempts: matches.get_one("attempts").copied().unwrap_or(1),
        }
    }

    pub fn selects(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    /// Repeats a measurement while the hypervisor spoils it. If every try is spoilt, `notes` says so.
    pub fn undisturbed<T>(&self, notes: &mut Vec<String>, mut measure: impl FnMut() -> Result<T>) -> Result<T> {
        let mut attempt = 1;
        loop {
            let before = cpu_ticks()?;
            let result = measure()?;
            let after = cpu_ticks()?;
            let (wanted, stolen) = (after.0 - before.0, after.1 - before.1);
            // One tick may be a rounding of next to nothing.
            let steal = if stolen > 1 { stolen as f64 / wanted as f64 } else { 0.0 };
            if steal > MAX_STEAL && attempt < self.attempts {
                attempt += 1;
                continue;
            }
            notes.extend((steal > MAX_STEAL).then(|| format!("{:.0}% stolen", steal * 100.0)));
            return Ok(result);
        }
    }
}

/// The ticks since boot in which this machine wanted a CPU, and those of them that the hypervisor withheld.
fn cpu_ticks() -> Result<(u64, u64)> {
    let stat = std::fs::read_to_string("/proc/stat")?;
    let ticks: Vec<u64> = stat.split_whitespace().skip(1).take(8).map(str::parse).collect::<Result<_, _>>()?;
    let [user, nice, system, _idle, _io, irq, soft_irq, steal] = ticks[..] else { anyhow::bail!("short /proc/stat") };
    Ok((user + nice + system + irq + soft_irq + steal, steal))
}

/// Installs whichever of the Debian packages in `benches/packages.txt`, and of `more`, are missing.
pub fn install_packages(more: &[&str]) -> Result<()> {
    let list = std::fs::read_to_string(repository().join("benches/packages.txt"))?;
    let is_installed = |package: &&str| {
        let status = Command::new("dpkg-query").args(["-W", "-f", "${db:Status-Status}", package]).output();
        status
            .map(|status| status.stdout.starts_with(b"installed"))
            // Without dpkg, the packages are the user's to install.
            .unwrap_or(true)
    };
    let missing: Vec<_> =
        list.split_whitespace().chain(more.iter().copied()).filter(|package| !is_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let apt = "DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300";
    let script = format!("{apt} update && {apt} install -y --no-install-recommends {} >&2", missing.join(" "));
    let launcher = if nix::unistd::geteuid().is_root() { "env" } else { "sudo" };
    let status = Command::new(launcher).args(["sh", "-c", &script]).status().context("cannot run apt-get")?;
    ensure!(status.success(), "cannot install {}", missing.join(" "));
    Ok(())
}

/// The processor, its cores and the kernel, for the line above a table.
pub fn machine() -> String {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let processors = read("/proc/cpuinfo");
    let model = processors.lines().find(|line| line.starts_with("model name")).and_then(|line| line.split_once(": "));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let kernel = read("/proc/sys/kernel/osrelease");
    format!("{}, {cores} cores, Linux {}", model.map_or("unknown processor", |(_, model)| model), kernel.trim())
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// Starts a Markdown table.
pub fn print_header(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn print_row(cells: &[String]) {
    let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', "\\|").replace('\n', " ")).collect();
    println!("| {} |", cells.join(" | "));
}
