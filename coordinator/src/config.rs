//! What the launcher asks of one run.

use crate::cluster::{Meeting, RankSet};
use causal_analysis::record::Percentile;
use causal_engine::shared::Numbering;
use std::path::PathBuf;
use std::time::Duration;

/// Which sort of target to try.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Functions, lines where there is debug info, and kernels.
    #[default]
    Auto,
    /// Lines and kernels.
    Line,
    /// Functions and kernels.
    Function,
    /// Kernels alone.
    Kernel,
}

/// Where samples come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// perf events if the kernel allows them, else the timer.
    #[default]
    Auto,
    /// perf events, or an error.
    Perf,
    /// A CPU-time timer.
    Timer,
}

/// Regular expressions that narrow the candidates. Those of one list are alternatives; an empty list is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScopePatterns {
    /// Binaries to look in. `%MAIN%` stands for the executable of each process.
    pub binary: Vec<String>,
    /// Binaries to leave out.
    pub binary_exclude: Vec<String>,
    /// Source files, or `file:line`, to look in.
    pub source: Vec<String>,
    /// Source files, or `file:line`, to leave out.
    pub source_exclude: Vec<String>,
    /// Demangled functions to look in.
    pub function: Vec<String>,
    /// Demangled functions to leave out.
    pub function_exclude: Vec<String>,
    /// Demangled kernels to try.
    pub kernel: Vec<String>,
    /// Demangled kernels to leave out.
    pub kernel_exclude: Vec<String>,
    /// Also try functions whose names mark them as a library's internals.
    pub keep_internal_functions: bool,
}

/// Which runtimes' events count as progress points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AutomaticPoints {
    /// ROCTx marks and ranges.
    pub roctx: bool,
    /// Kokkos kernels and regions.
    pub kokkos: bool,
    /// OpenMP parallel regions.
    pub ompt: bool,
    /// MPI collectives.
    pub mpi: bool,
}

/// The settings of one run.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The profiled command, for the record.
    pub command: Vec<String>,
    /// The profiler's own options, likewise.
    pub options: Vec<String>,
    /// What the launcher has found amiss, likewise.
    pub warnings: Vec<String>,
    /// How to meet the other hosts, if the job has any.
    pub meeting: Option<Meeting>,
    /// How its processes get their ranks.
    pub numbering: Numbering,
    /// The only ranks in which targets are sped up.
    pub ranks: Option<RankSet>,
    /// The running program to profile, if the launcher starts none.
    pub standby: Option<crate::standby::Standby>,
    /// The executable that the command starts with, where known.
    pub program: Option<PathBuf>,
    /// The MPI or Slurm job that this run is part of.
    pub job: Option<String>,
    /// The journal to add to.
    pub journal: PathBuf,
    /// Which sort of target to try.
    pub mode: Mode,
    /// Where samples come from.
    pub backend: Backend,
    /// Which code is a candidate.
    pub scope: ScopePatterns,
    /// Lines, functions or kernels to speed up at once.
    pub together: Vec<String>,
    /// The speedups to try, in percent; a repeat adds weight. Empty lets the planner choose.
    pub speedups: Vec<u8>,
    /// How many times slower experiments make the program; as the speedups need if absent.
    pub slowdown: Option<f64>,
    /// The seed of the choice of experiments; random if absent.
    pub seed: Option<u64>,
    /// How long to wait before the first experiment.
    pub wait: Duration,
    /// How long after that to start the last.
    pub duration: Option<Duration>,
    /// Make the whole run one experiment.
    pub end_to_end: bool,
    /// Stop experimenting once the leaders' intervals are within this many points.
    pub precision: Option<f64>,
    /// The percentile of latency to rank targets for; the usual one if absent.
    pub percentile: Option<Percentile>,
    /// A fixed mean sampling period; adaptive if absent.
    pub sampling_period: Option<Duration>,
    /// Functions or `file:line`s whose visits are counted.
    pub places: Vec<String>,
    /// Which runtimes' events count as progress points.
    pub automatic: AutomaticPoints,
}

impl Config {
    /// Whether it asks for no experiments in particular.
    pub fn leaves_choice(&self) -> bool {
        self.speedups.is_empty() && self.together.is_empty() && !self.end_to_end
    }

    /// Whether the run would be of no use without debug info: the user has named code, or hosts must agree on names.
    pub(crate) fn needs_debug_info(&self) -> bool {
        let ScopePatterns { source, source_exclude, function, function_exclude, .. } = &self.scope;
        let names = [source, source_exclude, function, function_exclude, &self.together, &self.places];
        self.mode == Mode::Line || self.meeting.is_some() || names.iter().any(|names| !names.is_empty())
    }
}
