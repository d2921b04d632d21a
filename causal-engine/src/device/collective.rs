//! Kernels that spin until the same kernel runs on other devices, as those of NCCL and RCCL do.
//!
//! No timeline knows another rank's. So each holds its collective back, on the device, until the real time of its virtual
//! start. The ranks then meet in slow motion by themselves, on any number of hosts, and only the transfer that follows is
//! left to replay.

use super::host::Host;
use super::moment::Span;
use super::queue::OpId;
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

/// A step's later collectives are not told apart.
const MOST_TURNS: u32 = 1024;
/// In so many experiments, one run of each collective starts late by the length of the run before. The ranks then arrive
/// together, so that even one which always waits sees a bare transfer.
const PROBINGS: u8 = 4;
/// A collective that was launched more progress visits ago than this is held back by a stale forecast.
const MOST_LEAD: u64 = 3;

const RUNS_AHEAD: &str = "The program queues collectives of NCCL or RCCL several steps ahead of its device, too early for \
    the profiler to hold them back. Wait for the device once in each step, as reading the loss does.";

/// A kernel, and how many collectives came before it in its step. One kernel serves all sizes.
///
/// A step ends at a progress visit of any thread, since a framework launches collectives from threads that make none. In a
/// process that marks no progress, it ends at a wait for a device.
pub(super) type Turn<K> = (K, u32);

#[derive(Debug)]
struct Transfer {
    /// Its shortest run, in which it waited for nobody.
    least_ns: i64,
    /// The experiment of its latest run, and that run's length.
    latest: (u64, i64),
    /// The experiment of the latest probing, and how many there were.
    probed: (u64, u8),
}

#[derive(Debug)]
pub(super) struct Collectives<K> {
    transfers: HashMap<Turn<K>, Transfer>,
    /// Those that may still be pending, each with the visits that the process had made.
    launched: VecDeque<(OpId, u64)>,
    /// For each device: the visits at its latest launch, and the collectives of that step so far.
    steps: HashMap<usize, (u64, u32)>,
}

impl<K> Default for Collectives<K> {
    fn default() -> Self {
        Self { transfers: HashMap::new(), launched: VecDeque::new(), steps: HashMap::new() }
    }
}

impl<K: Copy + Eq + Hash> Collectives<K> {
    /// A thread has waited for a device.
    pub fn awaited(&mut self) {
        self.steps.retain(|_, (visits, _)| *visits > 0);
    }

    /// Notes the launch `id`. Returns its turn, and in slow motion how much later than its virtual start it is to run.
    pub fn launch(
        &mut self,
        (id, device): (OpId, usize),
        kernel: K,
        is_pending: impl Fn(&OpId) -> bool,
        host: &impl Host,
    ) -> (Turn<K>, Option<i64>) {
        let Collectives { transfers, launched, steps } = self;
        let step = steps.entry(device).or_default();
        let (visits, experiment) = (host.visits_of_process(), host.experiment());
        *step = (visits, if step.0 == visits { (step.1 + 1).min(MOST_TURNS) } else { 1 });
        let turn = (kernel, step.1);
        while launched.pop_front_if(|(earlier, _)| !is_pending(earlier)).is_some() {}
        launched.push_back((id, visits));
        if !host.is_slowed() {
            return (turn, None);
        }
        if launched.front().is_some_and(|&(_, then)| visits.saturating_sub(then) > MOST_LEAD) {
            host.withhold(RUNS_AHEAD);
        }
        let is_due =
            |it: &&mut Transfer| it.latest.0 == experiment && it.probed.0 != experiment && it.probed.1 < PROBINGS;
        let late_ns = transfers.get_mut(&turn).filter(is_due).map_or(0, |transfer| {
            transfer.probed = (experiment, transfer.probed.1 + 1);
            transfer.latest.1
        });
        (turn, Some(late_ns))
    }

    /// The part of a collective's run that came after the last rank had arrived.
    pub fn transfer_of(&mut self, turn: Turn<K>, ran: Span, host: &impl Host) -> Span {
        let latest = (host.experiment(), ran.length());
        let transfer = self.transfers.entry(turn).or_insert(Transfer { least_ns: i64::MAX, latest, probed: (0, 0) });
        (transfer.least_ns, transfer.latest) = (transfer.least_ns.min(ran.length()), latest);
        Span { start: ran.end - transfer.least_ns, end: ran.end }
    }
}
