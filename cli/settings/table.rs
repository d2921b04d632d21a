//! Every setting, once: its type, default, flag and help. Flags, variables, files and `--help` all come from here.

use super::value::{
    Arity, Frequency, Level, List, Members, Patterns, Points, Ports, Slowdown, Speedups, Step, Tool, Value,
};
use causal_analysis::record::Percentile;
use causal_coordinator::cluster::RankSet;
use causal_coordinator::config::{Backend, Mode};
use std::marker::PhantomData;
use std::time::Duration;

/// What the names of variables start with.
pub const PREFIX: &str = "ROCPROFSYS_";

/// A setting, whatever its type.
pub struct Spec {
    /// Its name, without [`PREFIX`].
    pub name: &'static str,
    /// The heading that it is listed under.
    pub heading: &'static str,
    /// What it does.
    pub help: &'static str,
    /// Its value when nothing sets it.
    pub default: &'static str,
    /// Its flag, if it has one.
    pub flag: Option<Flag>,
    /// How the flag takes values.
    pub arity: Arity,
    /// The words that it can be, if they are few.
    pub choices: fn() -> Vec<&'static str>,
    /// Says what is wrong with a value.
    pub check: fn(&str) -> Result<(), String>,
}

/// How a setting is spelt on the command line.
pub struct Flag {
    /// One letter, two letters, or none.
    pub short: &'static str,
    /// The long name, without dashes.
    pub long: &'static str,
    /// What help calls the value.
    pub value: &'static str,
}

/// A setting that holds a `T`.
pub struct Setting<T> {
    /// Its description.
    pub spec: Spec,
    value: PhantomData<fn() -> T>,
}

macro_rules! settings {
    (@flag) => { None };
    (@flag $short:literal $long:literal $value:literal) => { Some(Flag { short: $short, long: $long, value: $value }) };
    ($($heading:literal {
        $($(#[doc = $help:literal])+ $name:ident: $type:ty = $default:literal $(, $($flag:literal)+)?;)+
    })+) => {
        $($(
            $(#[doc = $help])+
            pub static $name: Setting<$type> = Setting {
                spec: Spec {
                    name: stringify!($name),
                    heading: $heading,
                    help: concat!($($help),+).trim_ascii(),
                    default: $default,
                    flag: settings!(@flag $($($flag)+)?),
                    arity: <$type>::ARITY,
                    choices: <$type>::choices,
                    check: |text| <$type>::parse(text).map(drop),
                },
                value: PhantomData,
            };
        )+)+

        /// All settings, in the order of the help.
        pub static ALL: &[&Spec] = &[$($(&$name.spec),+),+];
    };
}

settings! {
    "Experiments" {
        /// What to speed up; auto is functions, and lines where there is debug info
        CAUSAL_MODE: Mode = "auto", "m" "mode" "MODE";
        /// Speedups to try, in percent, such as 0,25,50 or 10-90:20; by default the profiler chooses
        CAUSAL_FIXED_SPEEDUP: Speedups = "", "s" "speedups" "GROUP";
        /// Speed these lines, functions or kernels up at once, and each alone: gains do not add
        CAUSAL_TOGETHER: Members = "", "" "together" "TARGET";
        /// Speed targets up only in these ranks of a parallel job, such as 0,4-7
        CAUSAL_RANKS: Option<RankSet> = "", "" "ranks" "RANKS";
        /// Try every multiple of this speedup, when no speedups are given
        CAUSAL_SPEEDUP_DIVISIONS: Option<Step> = "";
        /// How many times slower the program runs during experiments; by default 2.4, or what the speedups need
        CAUSAL_SLOWDOWN: Option<Slowdown> = "", "" "slowdown" "FACTOR";
        /// Stop experimenting, and repeating the command, once the leaders' noise is within this many points
        CAUSAL_PRECISION: Option<Points> = "", "" "precision" "POINTS";
        /// Seconds to wait before the first experiment
        CAUSAL_DELAY: Duration = "0", "w" "wait" "SECONDS";
        /// Seconds after which no experiment starts; 0 for no limit
        CAUSAL_DURATION: Duration = "0", "d" "duration" "SECONDS";
        /// Seed of the choice of experiments; 0 for a random one
        CAUSAL_RANDOM_SEED: u64 = "0";
        /// Where samples come from; auto is perf if the kernel allows it
        CAUSAL_BACKEND: Backend = "auto", "b" "backend" "BACKEND";
        /// Samples per second of CPU time; by default it adapts to the program
        SAMPLING_FREQ: Option<Frequency> = "";
    }
    "Progress" {
        /// Count visits to a function or to FILE:LINE, with no annotation
        CAUSAL_PROGRESS: List = "", "" "progress" "PLACE";
        /// The percentile of latency to rank targets for; by default 99
        CAUSAL_PERCENTILE: Option<Percentile> = "", "" "percentile" "PERCENT";
        /// Make each whole run one experiment, so that no progress point is needed
        CAUSAL_END_TO_END: bool = "false", "e" "end-to-end" "BOOL";
        /// Count ROCTx marks and ranges as progress
        USE_ROCTX: bool = "true";
        /// Count Kokkos kernels and regions as progress
        USE_KOKKOSP: bool = "true";
        /// Count OpenMP parallel regions as progress, and follow offloading
        USE_OMPT: bool = "true";
        /// Count MPI collectives as progress
        USE_MPIP: bool = "true";
    }
    "Scope" {
        /// Try only code in matching binaries; %MAIN% is the executable
        CAUSAL_BINARY_SCOPE: Patterns = "", "B" "binary-scope" "GROUP";
        /// Try only code in matching files, or at a matching FILE:LINE
        CAUSAL_SOURCE_SCOPE: Patterns = "", "S" "source-scope" "GROUP";
        /// Try only code in matching functions
        CAUSAL_FUNCTION_SCOPE: Patterns = "", "F" "function-scope" "GROUP";
        /// Try only matching device kernels
        CAUSAL_KERNEL_SCOPE: Patterns = "", "" "kernel-scope" "GROUP";
        /// Leave out matching binaries
        CAUSAL_BINARY_EXCLUDE: Patterns = "", "BE" "binary-exclude" "GROUP";
        /// Leave out matching files, or a matching FILE:LINE
        CAUSAL_SOURCE_EXCLUDE: Patterns = "", "SE" "source-exclude" "GROUP";
        /// Leave out matching functions
        CAUSAL_FUNCTION_EXCLUDE: Patterns = "", "FE" "function-exclude" "GROUP";
        /// Leave out matching device kernels
        CAUSAL_KERNEL_EXCLUDE: Patterns = "", "" "kernel-exclude" "GROUP";
        /// Leave out functions whose names mark them as a library's internals
        CAUSAL_FUNCTION_EXCLUDE_DEFAULTS: bool = "true";
    }
    "Results" {
        /// The output folder
        OUTPUT_PATH: String = "rocprofsys-%tag%-output";
        /// A folder inside it, or the start of each file's name if it ends in a dash
        OUTPUT_PREFIX: String = "";
        /// The name of the result files
        CAUSAL_FILE: String = "experiments", "o" "output-name" "NAME";
        /// Replace earlier results, another tool's too, instead of adding to them
        CAUSAL_FILE_RESET: bool = "false", "r" "reset" "BOOL";
        /// Add the MPI rank, or else the process ID, to the name
        USE_PID: bool = "false";
        /// Write to a folder named after the launch time
        TIME_OUTPUT: bool = "false";
        /// The strftime format of the launch time
        TIME_FORMAT: String = "%F_%H.%M";
        /// A library that is given every record
        CAUSAL_PLUGIN: List = "", "" "plugin" "LIBRARY";
    }
    "Hosts" {
        /// The TCP port, or range of ports, at which the hosts of a job listen for each other; by default any
        CAUSAL_PORT: Option<Ports> = "", "" "port" "PORTS";
        /// The network interface on which they listen; by default all
        CAUSAL_INTERFACE: Option<String> = "", "" "interface" "NAME";
    }
    "Messages" {
        /// How much to say on stderr
        LOG_LEVEL: Option<Level> = "", "" "log-level" "LEVEL";
        /// The log level as a number: below 0 is off, 0 is info, above 0 is debug
        VERBOSE: Option<i64> = "", "v" "verbose" "N";
        /// The same, for scripts that use this name
        CAUSAL_VERBOSE: Option<i64> = "";
        /// Use the log level debug
        DEBUG: bool = "false", "" "debug" "BOOL";
        /// The same, for scripts that use this name
        CAUSAL_DEBUG: bool = "false";
        /// Use no colour
        MONOCHROME: bool = "false", "" "monochrome" "BOOL";
    }
    "Configuration" {
        /// Config files, separated by colons; the default is ~/.rocprof-sys.cfg
        CONFIG_FILE: String = "";
        /// Refuse a config file that names an unknown setting
        STRICT_CONFIG: bool = "true";
        /// Read no config file but those given with -c
        SUPPRESS_CONFIG: bool = "false";
        /// Profile at all; when false, the command just runs
        ENABLED: bool = "true";
        /// Set to causal in the environment, it makes a loader that was preloaded by hand start profiling
        MODE: Option<Tool> = "";
        /// The same, as a switch
        USE_CAUSAL: bool = "false";
    }
}

/// The settings whose groups multiply into runs, from the slowest-changing to the fastest.
pub static GROUPED: &[&Spec] = &[
    &CAUSAL_FIXED_SPEEDUP.spec,
    &CAUSAL_FUNCTION_SCOPE.spec,
    &CAUSAL_SOURCE_SCOPE.spec,
    &CAUSAL_BINARY_SCOPE.spec,
    &CAUSAL_FUNCTION_EXCLUDE.spec,
    &CAUSAL_SOURCE_EXCLUDE.spec,
    &CAUSAL_BINARY_EXCLUDE.spec,
    &CAUSAL_KERNEL_SCOPE.spec,
    &CAUSAL_KERNEL_EXCLUDE.spec,
];

/// The defaults under `--no-defaults`: those that rocprof-sys has when its launcher changes none.
pub static BARE_DEFAULTS: &[(&Spec, &str)] =
    &[(&USE_PID.spec, "true"), (&TIME_OUTPUT.spec, "true"), (&USE_KOKKOSP.spec, "false"), (&USE_OMPT.spec, "false")];

impl Spec {
    /// Its environment variable.
    pub fn variable(&self) -> String {
        format!("{PREFIX}{}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_a_value_of_its_type() {
        for (spec, default) in
            ALL.iter().map(|spec| (spec, spec.default)).chain(BARE_DEFAULTS.iter().map(|(s, d)| (s, *d)))
        {
            assert_eq!((spec.check)(default), Ok(()), "{}", spec.name);
        }
    }

    #[test]
    fn every_setting_with_groups_multiplies_the_runs() {
        for spec in ALL.iter().filter(|spec| spec.arity == Arity::Groups) {
            assert!(GROUPED.iter().any(|grouped| grouped.name == spec.name), "{}", spec.name);
        }
    }

    #[test]
    fn the_manual_lists_every_setting_and_flag() {
        let manual = include_str!("../../docs/settings.md");
        for spec in ALL {
            let row = manual.lines().find(|line| line.starts_with(&format!("| `{}` |", spec.name)));
            let row = row.unwrap_or_else(|| panic!("{} is missing", spec.name));
            assert!(spec.flag.as_ref().is_none_or(|flag| row.contains(&format!("--{}`", flag.long))), "{row}");
            assert!(spec.default.is_empty() || row.contains(&format!("`{}`", spec.default)), "{row}");
        }
    }
}
