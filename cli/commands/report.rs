//! `report`: the answer from results that are already there.

use crate::output;
use anyhow::{Context, Result, bail, ensure};
use causal_analysis::record::{Percentile, Subject};
use causal_analysis::render::{Format, Style, render};
use causal_analysis::words::count;
use causal_analysis::{estimate, journal, read};
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use std::fs;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// Each format's name, which is also the extension that implies it.
const FORMATS: &[(&str, Format)] = &[
    ("text", Format::Text),
    ("json", Format::Json),
    ("csv", Format::Csv),
    ("svg", Format::Svg),
    ("png", Format::Png),
    ("html", Format::Html),
    ("coz", Format::Coz),
    ("trace", Format::Trace),
];

/// The subcommand's arguments.
pub fn command() -> Command {
    Command::new("report").about("Rank the results of earlier runs, or of rocprof-sys-causal or Coz").args([
        Arg::new("paths")
            .value_name("PATH")
            .help("Output folders or files, which are merged; by default the one output folder here")
            .num_args(1..)
            .value_parser(value_parser!(PathBuf)),
        Arg::new("format")
            .short('f')
            .long("format")
            .value_name("FORMAT")
            .help("What to write; by default what the extension of --output says, or text")
            .ignore_case(true)
            .value_parser(PossibleValuesParser::new(FORMATS.iter().map(|(name, _)| name))),
        Arg::new("output")
            .short('o')
            .long("output")
            .value_name("FILE")
            .help("Write to this file instead of stdout")
            .value_parser(value_parser!(PathBuf)),
        Arg::new("run")
            .long("run")
            .value_name("N")
            .help("Report on the Nth run on record and those like it; by default on the latest")
            .value_parser(value_parser!(NonZeroUsize)),
        Arg::new("percentile")
            .long("percentile")
            .value_name("PERCENT")
            .help("The percentile of latency to rank targets for; by default that of the run, or 99")
            .value_parser(str::parse::<Percentile>),
        top(),
        Arg::new("require-answer")
            .long("require-answer")
            .help("Exit with 3 unless a target is worth optimising, or none is shown to be")
            .action(ArgAction::SetTrue),
    ])
}

/// The flag that limits the length of a ranking.
pub fn top() -> Arg {
    Arg::new("top")
        .long("top")
        .value_name("N")
        .help("Results to show for each progress point in text and plots; 0 for all")
        .default_value(Style::default().top.to_string())
        .value_parser(value_parser!(usize))
}

/// How to lay text out for stdout.
pub fn style(matches: &ArgMatches) -> Style {
    Style { top: matches.get_one("top").copied().unwrap_or_default(), ..output::style(&io::stdout()) }
}

/// Writes the report, and returns the exit status.
pub fn run(matches: &ArgMatches) -> Result<u8> {
    let paths = match matches.get_many("paths") {
        Some(paths) => paths.cloned().collect(),
        None => vec![only_output_folder()?],
    };
    let file = matches.get_one::<PathBuf>("output").filter(|path| path.as_os_str() != "-");
    let implied = file.and_then(|path| path.extension()?.to_str());
    let name = matches.get_one::<String>("format").map(String::as_str).or(implied).unwrap_or_default();
    let format =
        FORMATS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known)).map_or(Format::Text, |found| found.1);
    match file {
        Some(file) => protect_results(file, &paths)?,
        None => ensure!(format != Format::Png || !io::stdout().is_terminal(), "a PNG is no text; add -o FILE"),
    }

    let mut profile = read::read_paths(&paths)?;
    if let Some(number) = matches.get_one::<NonZeroUsize>("run") {
        let runs = profile.runs.len();
        ensure!(
            number.get() <= runs,
            "there is no run {number}: the profile has {}; give --run a lower number",
            count(runs, "run")
        );
        profile.subject = Subject::Run(number.get() - 1);
    }
    profile.percentile = matches.get_one("percentile").copied();
    let report = estimate::analyse(&profile);
    // The other formats show these themselves.
    if !matches!(format, Format::Text | Format::Html) {
        profile.notices.iter().for_each(output::warn);
        report.left_out.iter().for_each(|left_out| output::warn(left_out.warning()));
    }
    let style = style(matches);
    let style = if file.is_some() { Style { top: style.top, ..Style::default() } } else { style };
    let bytes = render(&profile, &report, format, &style)?;
    match file {
        Some(file) => fs::write(file, bytes).with_context(|| format!("cannot write {}", file.display())),
        None => output::print(bytes),
    }?;
    let fails = matches.get_flag("require-answer") && !report.has_answer();
    if fails {
        output::error("the profile has no answer, which --require-answer asks for");
    }
    Ok(if fails { super::CHECK_FAILED } else { 0 })
}

/// A report can be made again; the measurements cannot.
fn protect_results(file: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Ok(target) = file.canonicalize() else { return Ok(()) };
    let inputs: Vec<_> = inputs.iter().flat_map(|input| input.canonicalize()).collect();
    let is_journal = target.extension().is_some_and(|extension| extension == journal::EXTENSION);
    let in_input = inputs.iter().any(|input| target.starts_with(input));
    let is_foreign_result = || {
        let (Some(folder), Some(name)) = (target.parent(), target.file_stem().and_then(|name| name.to_str())) else {
            return false;
        };
        causal_analysis::export::foreign_files(folder, name).contains(&target)
            && read::read_paths(std::slice::from_ref(&target)).is_ok()
    };
    ensure!(
        !(is_journal || inputs.contains(&target) || (in_input && is_foreign_result())),
        "{} holds measurements, which the report would replace; give -o another name",
        file.display()
    );
    Ok(())
}

fn only_output_folder() -> Result<PathBuf> {
    let names = fs::read_dir(".")?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let mut folders: Vec<_> =
        names.filter(|name| name.starts_with("rocprofsys-") && name.ends_with("-output")).collect();
    folders.sort();
    match folders.as_slice() {
        [only] => Ok(only.into()),
        [] => bail!("there is no rocprofsys-*-output folder here; give the path of an output folder or a profile"),
        several => bail!("say which results to report: {}", several.join(", ")),
    }
}
