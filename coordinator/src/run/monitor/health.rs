//! What a run's summary says about the quality of its measurements.

use super::{Monitor, point_stats};
use causal_analysis::record::{Health, Summary};
use causal_engine::{MILLISECOND, Nanos};
use std::sync::atomic::Ordering::Relaxed;

const CROWDED: &str = "Threads often waited for a core although the program did not fill the machine. Other programs, or a CPU affinity, kept them off, and the gains hold only in that crowd. Repeat the run on an idle machine.";
/// No more running time than this is too little to judge how threads get in each other's way.
const START_UP: Nanos = 200 * MILLISECOND;

impl Monitor {
    pub fn summarise(&self, summary: &mut Summary) {
        let shared = self.shared();
        let counters = &shared.counters;
        summary.elapsed_ns = self.elapsed();
        summary.points = shared
            .points
            .iter()
            .map(|(_, point)| point_stats(shared, point))
            .filter(|point| point.visits > 0)
            .collect();
        summary.health = Health {
            backend: if self.costs.is_some() { "perf" } else { "timer" }.into(),
            sampling_period_ns: if self.costs.is_some() { &shared.settings.period } else { &shared.settings.tick }
                .load(Relaxed),
            sample_cost_ns: self.costs.map_or(0, |costs| costs.sample + costs.lead),
            processes: counters.processes.load(Relaxed),
            threads: counters.threads.load(Relaxed),
            samples: self.sample_count,
            lost_samples: self.samples.lost,
            waits: counters.waits.load(Relaxed),
            guessed_waits: counters.guessed_waits.load(Relaxed),
            steal: self.steal(),
            warnings: self.warnings(),
        };
    }

    fn warnings(&self) -> Vec<String> {
        let shared = self.shared();
        let counters = &shared.counters;
        let losses = [
            (
                counters.threads_on_timer.load(Relaxed),
                "threads got no perf event and were sampled with the less accurate CPU-time timer. Raise the limits on open files and locked memory (ulimit -n, ulimit -l), and let any seccomp filter allow perf_event_open.",
            ),
            (
                counters.threads_unsampled.load(Relaxed),
                "threads could not be sampled at all. Raise the limits on pending signals and memory (ulimit -i, ulimit -v), or keep at most 6000 threads alive.",
            ),
            (
                counters.dropped_names.load(Relaxed),
                "times a progress point, kernel, library or annotation was ignored, because the run has too many different ones. Use at most 1024 labels.",
            ),
        ];
        let mut warnings: Vec<_> =
            losses.iter().filter(|(count, _)| *count > 0).map(|(count, text)| format!("{count} {text}")).collect();
        if self.costs.is_none() {
            warnings.push(format!(
                "The timer backend samples only every {} ms. Where units of work or handoffs take less, a gain can be far off, mostly too low, which its interval does not show. Use the perf backend if you can.",
                shared.settings.tick.load(Relaxed) / MILLISECOND
            ));
        }
        let crowd = Crowd {
            queued: counters.queued.load(Relaxed),
            ran: self.ran,
            unpaused: self.elapsed().saturating_sub(shared.delay.get(self.end())),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
        };
        warnings.extend(crowd.is_of_others().then(|| CROWDED.into()));
        warnings.extend(clash_warning(counters.clashing.load(Relaxed), self.ran));
        warnings
    }
}

/// A warning, if brief waits for locks take enough of the threads' time to move a gain.
fn clash_warning(clashing: Nanos, ran: Nanos) -> Option<String> {
    let share = 100.0 * clashing as f64 / ran.saturating_add(clashing).max(1) as f64;
    (ran > START_UP && share > 2.0).then(|| format!(
        "Threads keep clashing on locks, and spend {share:.0}% of their time in brief waits for them. Pauses change how often they clash, and not as a real speedup would. Gains can then be far off, which their intervals do not show: code that holds such a lock may be worth several times its figure. Give the threads less to share, and profile again."
    ))
}

/// How a run's threads shared the cores.
struct Crowd {
    queued: Nanos,
    ran: Nanos,
    /// The length of the run, less its pauses.
    unpaused: Nanos,
    cores: usize,
}

impl Crowd {
    /// Whether threads queued, and not merely behind each other.
    fn is_of_others(&self) -> bool {
        let own_share = self.ran as f64 / (self.cores as f64 * self.unpaused.max(1) as f64);
        self.ran > START_UP && self.queued > self.ran / 5 && own_share < 0.75
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use causal_engine::SECOND;

    #[test]
    fn only_queueing_behind_other_programs_is_a_crowd() {
        let is_crowd = |queued, ran| Crowd { queued, ran, unpaused: 10 * SECOND, cores: 2 }.is_of_others();
        assert!(is_crowd(8 * SECOND, 10 * SECOND));
        assert!(!is_crowd(40 * SECOND, 19 * SECOND), "it has more threads than cores");
        assert!(!is_crowd(SECOND / 2, 10 * SECOND));
    }

    #[test]
    fn clashes_are_warned_of_once_they_take_a_share_of_the_time() {
        assert!(clash_warning(SECOND, 9 * SECOND).unwrap().contains("10% of their time"));
        assert_eq!(clash_warning(SECOND / 10, 9 * SECOND), None);
        assert_eq!(clash_warning(MILLISECOND, MILLISECOND), None, "a start-up is too little to go by");
    }
}
