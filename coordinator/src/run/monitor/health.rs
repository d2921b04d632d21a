//! What a run's summary says about the quality of its measurements.

use super::{Monitor, point_stats};
use causal_analysis::record::{Health, Summary};
use std::sync::atomic::Ordering::Relaxed;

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
            unslowed: self.threads.unslowed as f64 / self.elapsed().max(1) as f64,
            warnings: self.warnings(),
        };
    }

    fn warnings(&self) -> Vec<String> {
        let shared = self.shared();
        let counters = &shared.counters;
        let losses = [
            (
                counters.threads_on_timer.load(Relaxed),
                "threads got no perf event and were sampled only by the CPU-time timer. Raise the limit on open files (ulimit -n), and let any seccomp filter allow perf_event_open.",
            ),
            (
                counters.threads_unsampled.load(Relaxed),
                "threads could not be sampled at all. Raise the limits on pending signals and memory (ulimit -i, ulimit -v), or keep at most 6000 threads alive.",
            ),
            (
                counters.threads_in_step.load(Relaxed),
                "threads ran in step with the kernel's tick, so the CPU-time timer found them always at one place, or never. Allow perf events, or give their timers a period that is no multiple of the tick.",
            ),
            (
                counters.dropped_names.load(Relaxed),
                "times a progress point, kernel, library or annotation was ignored, because the run has too many different ones. Use at most 1024 labels.",
            ),
            (
                counters.cut_stacks.load(Relaxed),
                "samples had a stack of over 16,384 different frames, or 500,000 in all, and their outermost callers were not given that time. Profile a less deeply nested input.",
            ),
        ];
        losses.iter().filter(|(count, _)| *count > 0).map(|(count, text)| format!("{count} {text}")).collect()
    }
}
