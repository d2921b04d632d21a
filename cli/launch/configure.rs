//! Turns a run's settings into what the coordinator, the program and `-g` need.

use super::placeholders::Facts;
use crate::settings::table::{self, Setting, Spec};
use crate::settings::value::{Arity, Patterns};
use crate::settings::{Origin, Settings, file};
use anyhow::{Context, Result};
use causal_coordinator::config::{AutomaticPoints, Config, ScopePatterns};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// rocprof-sys reads a duration up to this as no limit.
const NO_LIMIT: Duration = Duration::from_millis(1);

/// The part of a run's configuration that settings decide.
pub fn config(settings: &Settings, facts: &Facts) -> Config {
    let patterns = |setting: &Setting<Patterns>| settings.get(setting).0;
    let binaries = |setting| patterns(setting).iter().map(|text| facts.expand(text, settings, regex::escape)).collect();
    Config {
        job: facts.job.as_ref().map(|job| job.id.clone()),
        mode: settings.get(&table::CAUSAL_MODE),
        backend: settings.get(&table::CAUSAL_BACKEND),
        scope: ScopePatterns {
            binary: binaries(&table::CAUSAL_BINARY_SCOPE),
            binary_exclude: binaries(&table::CAUSAL_BINARY_EXCLUDE),
            source: patterns(&table::CAUSAL_SOURCE_SCOPE),
            source_exclude: patterns(&table::CAUSAL_SOURCE_EXCLUDE),
            function: patterns(&table::CAUSAL_FUNCTION_SCOPE),
            function_exclude: patterns(&table::CAUSAL_FUNCTION_EXCLUDE),
            kernel: patterns(&table::CAUSAL_KERNEL_SCOPE),
            kernel_exclude: patterns(&table::CAUSAL_KERNEL_EXCLUDE),
            keep_internal_functions: !settings.get(&table::CAUSAL_FUNCTION_EXCLUDE_DEFAULTS),
        },
        together: settings.get(&table::CAUSAL_TOGETHER).0,
        ranks: settings.get(&table::CAUSAL_RANKS),
        speedups: speedups(settings),
        slowdown: settings.get(&table::CAUSAL_SLOWDOWN).map(|factor| factor.0),
        seed: Some(settings.get(&table::CAUSAL_RANDOM_SEED)).filter(|&seed| seed != 0),
        wait: settings.get(&table::CAUSAL_DELAY),
        duration: Some(settings.get(&table::CAUSAL_DURATION)).filter(|&duration| duration > NO_LIMIT),
        end_to_end: settings.get(&table::CAUSAL_END_TO_END),
        percentile: settings.get(&table::CAUSAL_PERCENTILE),
        precision: settings.get(&table::CAUSAL_PRECISION).map(|points| points.0),
        sampling_period: settings.get(&table::SAMPLING_FREQ).map(|frequency| frequency.0),
        places: settings.get(&table::CAUSAL_PROGRESS).0,
        automatic: AutomaticPoints {
            roctx: settings.get(&table::USE_ROCTX),
            kokkos: settings.get(&table::USE_KOKKOSP),
            ompt: settings.get(&table::USE_OMPT),
            mpi: settings.get(&table::USE_MPIP),
        },
        ..Config::default()
    }
}

fn speedups(settings: &Settings) -> Vec<u8> {
    let given = settings.get(&table::CAUSAL_FIXED_SPEEDUP).values;
    match settings.get(&table::CAUSAL_SPEEDUP_DIVISIONS) {
        Some(step) if given.is_empty() => (0..=100).step_by(step.0.into()).collect(),
        _ => given,
    }
}

/// The variables that tell a script what its run was asked to do, as rocprof-sys-causal sets them.
pub fn variables(settings: &Settings) -> Vec<(String, String)> {
    // A launcher that the script starts must not reset this run's results, or feed its plugins.
    let private = [table::CAUSAL_FILE_RESET.spec.name, table::CAUSAL_PLUGIN.spec.name];
    let flagged = |spec: &&&Spec| matches!(settings.origin(spec), Origin::Flag(_)) && !private.contains(&spec.name);
    let ours = table::ALL.iter().filter(flagged).map(|spec| (spec.variable(), settings.text(spec).to_owned()));
    settings.exported.clone().into_iter().chain(ours).collect()
}

/// Writes `<folder>/causal-<run>.cfg`, from which `-c` makes the same run again.
pub fn generate(folder: &Path, run: u64, runs: u64, settings: &Settings) -> Result<PathBuf> {
    let left_out = [table::MODE.spec.name, table::CONFIG_FILE.spec.name];
    let mut text = format!("# Run {} of {runs}\n", run + 1);
    for spec in table::ALL.iter().filter(|spec| !left_out.contains(&spec.name)) {
        let value = settings.text(spec);
        if *settings.origin(spec) != Origin::Default || value != spec.default {
            let is_scope = spec.arity == Arity::Groups && spec.name != table::CAUSAL_FIXED_SPEEDUP.spec.name;
            let value = if is_scope { value.replace(['\n', '"', '\''], ";") } else { value.replace('\n', ";") };
            text += &format!("{} = {}\n", spec.variable(), file::quote(&value, is_scope));
        }
    }
    let path = folder.join(format!("causal-{run:0digits$}.cfg", digits = runs.to_string().len()));
    fs::create_dir_all(folder)
        .and_then(|()| crate::assets::place_file(&path, text.as_bytes(), 0o644))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
