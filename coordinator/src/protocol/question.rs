//! What the leader asks of every host, its own included. No question holds a time of day, so clocks need not agree.

use causal_analysis::record::{Inferred, Target};
use causal_engine::Nanos;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::net::IpAddr;

/// A step of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// Work in the samples so far, and say whether experiments can be made.
    Survey {
        /// While the program seems to mark no progress, that which counts instead.
        progress: Option<Inferred>,
        /// Whether data has lately been flowing through pipes, and so sets the pace.
        flows: bool,
        /// Whether any host saw progress before the last survey.
        has_progressed: bool,
    },
    /// What could be tried? Consider the callers of this leader too.
    Candidates(Option<Target>),
    /// What are the hosts' addresses? Those given are known to be the job's.
    Addresses(BTreeSet<IpAddr>),
    /// Find a target's code, and say how well its time is known.
    Aim(Target, Option<Anchor>),
    /// Put an experiment on that target in force.
    Switch {
        /// 1 for a check.
        slowdown: f64,
        /// In percent.
        speedup: u8,
        /// Whether every thread is to take fine samples.
        learns: bool,
    },
    /// End slow motion as soon as a request from outside has waited for longer than this.
    Guard(Nanos),
    /// Let a server with this load run at native speed, and sample it as finely as that allows.
    Watch(f64),
    /// All hosts have switched, so a measurement may begin.
    Open {
        /// Whether it follows another of the same experiment.
        goes_on: bool,
    },
    /// What has the measurement seen?
    Read {
        /// The time at its start that does not count.
        warm_up: Nanos,
        /// The time after which its second half begins.
        half: Nanos,
    },
    /// Let the program run at native speed.
    Free,
    /// The same, and stop sampling for good.
    Stop,
    /// What are the totals?
    Summary,
}

/// Says which code a target is, whatever path its binary has and whatever it is called there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// The binary, with its path on the host that sampled it.
    pub binary: causal_analysis::record::Binary,
    /// An address in its file.
    pub address: u64,
    /// For Python, whose binary is a source file, what stands for the address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// The target's place among the lines and functions there, from the innermost.
    pub depth: usize,
}
