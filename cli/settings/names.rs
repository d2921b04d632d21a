//! Tells our settings from those of rocprof-sys's other tools, and from slips of the finger.

use super::table::{self, PREFIX, Spec};

/// What Omnitrace, rocprof-sys's former name, starts its settings with.
pub const OLD_PREFIX: &str = "OMNITRACE_";

/// Set by this profiler, or by rocprof-sys's own scripts, for each other.
const INTERNAL: &[&str] = &[
    "CAUSAL_RUN",
    "CAUSAL_LAG",
    "CAUSAL_LOADING",
    "CAUSAL_API_LIBRARY",
    "DL_LIBRARY",
    "LAUNCHER",
    "LIBRARY",
    "PATH",
    "PRELOAD",
    "ROOT",
    "SCRIPT_DIR",
    "SCRIPT_PATH",
    "USER_LIBRARY",
];

/// Settings of the tracer, and of a sampler that works differently. Some are a letter or two from one of ours.
const UNUSED: &[&str] = &[
    "CAUSAL_SCALE_EXPERIMENT_TIME_BY_SPEEDUP",
    "CI",
    "CLOCK_ID",
    "COUT_OUTPUT",
    "DIFF_OUTPUT",
    "FILE_OUTPUT",
    "JSON_OUTPUT",
    "LOG_FILE",
    "NODE_COUNT",
    "OUTPUT_FILE",
    "PRECISION",
    "SCIENTIFIC",
    "TEXT_OUTPUT",
    "TMPDIR",
    "TREE_OUTPUT",
    "USE_MPI",
    "USE_ROCM",
    "USE_ROCPD",
    "USE_UCX",
    "WIDTH",
];

/// How whole families of the tracer's settings start.
const UNUSED_FAMILIES: &[&str] = &[
    "AMD_SMI",
    "CI_",
    "COLLAPSE_",
    "CPU_",
    "CRITICAL_TRACE",
    "DEBUG_",
    "DISABLE_",
    "DL_",
    "ENABLE_",
    "FLAT_",
    "GPU_",
    "HSA_",
    "INIT_",
    "INPUT_",
    "KOKKOSP_",
    "MAX_",
    "MEMORY_",
    "MERGE_",
    "MPI_",
    "NETWORK_",
    "NUM_THREADS",
    "PAPI_",
    "PERFETTO_",
    "PROCESS_SAMPLING",
    "PROFILE",
    "PYTHON_",
    "RANK_FILTER",
    "ROCM_",
    "ROCPD_",
    "ROCPROFILER_",
    "ROCTRACER_",
    "SAMPLING_",
    "SELECTED_",
    "SUPPRESS_",
    "THREAD_",
    "TIMELINE_",
    "TIMEMORY_",
    "TIMING_",
    "TRACE",
    "USE_",
];

/// What a name stands for.
pub enum Name {
    /// One of our settings.
    Ours(&'static Spec),
    /// Nothing that a user sets.
    Internal,
    /// A setting of rocprof-sys that has no effect here.
    Unused,
    /// Nothing known, with the setting that may have been meant.
    Unknown(Option<&'static Spec>),
}

/// Looks a name up, in any letter case, with or without its prefix.
pub fn classify(name: &str) -> Name {
    let upper = name.to_uppercase();
    let bare = [PREFIX, OLD_PREFIX].iter().find_map(|prefix| upper.strip_prefix(prefix)).unwrap_or(&upper);
    if let Some(spec) = table::ALL.iter().find(|spec| spec.name == bare) {
        return Name::Ours(spec);
    }
    if INTERNAL.contains(&bare) {
        return Name::Internal;
    }
    let meant = nearest(bare);
    let in_family = UNUSED_FAMILIES.iter().any(|family| bare.starts_with(family));
    if UNUSED.contains(&bare) || (in_family && meant.is_none()) { Name::Unused } else { Name::Unknown(meant) }
}

fn nearest(bare: &str) -> Option<&'static Spec> {
    // No setting is this long, and the distance takes quadratic time.
    const LONGEST: usize = 64;
    if bare.len() > LONGEST {
        return None;
    }
    let distance = |spec: &Spec| {
        let long = spec.flag.as_ref().map(|flag| flag.long.replace('-', "_").to_uppercase());
        let spellings = [Some(spec.name), spec.name.strip_prefix("CAUSAL_"), long.as_deref()];
        let typed =
            [Some(bare), bare.strip_prefix("CAUSAL_"), bare.split_once('_').filter(is_prefix).map(|(_, rest)| rest)];
        let pairs =
            spellings.iter().flatten().flat_map(|right| typed.iter().flatten().map(move |typed| (typed, right)));
        pairs.map(|(typed, right)| strsim::osa_distance(typed, right)).min().unwrap_or(usize::MAX)
    };
    let tolerance = if bare.len() < 8 { 1 } else { 2 };
    table::ALL.iter().copied().filter(|spec| distance(spec) <= tolerance).min_by_key(|spec| distance(spec))
}

/// Whether the first word of a name is a try at the prefix.
fn is_prefix((word, _): &(&str, &str)) -> bool {
    strsim::osa_distance(word, PREFIX.trim_end_matches('_')) <= 3
}

/// The end of a sentence about an unknown name.
pub fn advice(meant: Option<&Spec>) -> String {
    match meant {
        Some(spec) => format!("did you mean {}?", spec.variable()),
        None => "`rocprofsys-causal settings` lists them".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_gets_the_setting_that_was_meant() {
        for (typed, meant) in [
            ("ROCPROFSYS_CASUAL_MODE", "CAUSAL_MODE"),
            ("ROCPROFSYS_SAMPLING_FRQ", "SAMPLING_FREQ"),
            ("ROCPROFSYS_FUNCTION_SCOPE", "CAUSAL_FUNCTION_SCOPE"),
            ("ROCPROFSYS_CAUSAL_SPEEDUPS", "CAUSAL_FIXED_SPEEDUP"),
            ("rocprofsy_output_path", "OUTPUT_PATH"),
        ] {
            assert!(matches!(classify(typed), Name::Unknown(Some(spec)) if spec.name == meant), "{typed}");
        }
    }

    #[test]
    fn the_tracers_settings_are_no_slips() {
        for name in ["TRACE", "PROFILE", "USE_SAMPLING", "USE_ROCM", "USE_RCCLP", "SAMPLING_CPUS", "PERFETTO_BACKEND"] {
            assert!(matches!(classify(&format!("{PREFIX}{name}")), Name::Unused), "{name}");
        }
    }
}
