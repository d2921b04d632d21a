//! What a run's summary says about the quality of its measurements.

use super::{Monitor, point_stats};
use crate::host::notes;
use causal_analysis::record::{Health, Summary};
use causal_engine::SECOND;
use causal_engine::shared::TIMING_ITSELF;
use std::sync::atomic::Ordering::Relaxed;

impl Monitor {
    pub fn summarise(&self, summary: &mut Summary) {
        let shared = self.shared();
        let counters = &shared.counters;
        summary.elapsed_ns = self.elapsed();
        let lengths = self.lengths();
        (summary.virtual_ns, summary.sped_up_ns, summary.unwatched_ns) =
            (lengths.sampled, lengths.sped_up, lengths.unwatched);
        summary.work_by_rank = self.work_of_ranks.by_rank(&shared.job);
        summary.metered_ns = self.worked.map_or(0, |(first, latest)| latest - first);
        summary.points = shared
            .points
            .iter()
            .map(|(_, point)| point_stats(shared, point))
            .filter(|point| point.visits > 0)
            .collect();
        let [inflatable, slowed_work] = counters.inflatable.each_ref().map(|total| total.load(Relaxed) as f64);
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
            preempted: self.preempted(),
            inflatable: (inflatable / slowed_work.max(1e7)).min(1.0),
            start_up: counters.start_up.load(Relaxed) as f64 / slowed_work.max(1e7),
            following: self.following.share(),
            reads_clock: counters.clock_readings.load(Relaxed) >= TIMING_ITSELF,
            warnings: self.warnings(),
            ..Health::default()
        };
        self.neighbours.summarise(summary);
    }

    /// The time for which threads could run and had no core, over the time for which they ran.
    fn preempted(&self) -> f64 {
        let counters = &self.shared().counters;
        let slowdown = self.elapsed() as f64 / self.lengths().sampled.max(1) as f64;
        counters.preempted.load(Relaxed) as f64 / (counters.progress().work as f64 * slowdown).max(1e8)
    }

    fn warnings(&self) -> Vec<String> {
        let shared = self.shared();
        let counters = &shared.counters;
        let losses = [
            (
                counters.threads_on_timer.load(Relaxed),
                "threads got no perf event and were sampled only by the CPU-time timer. Raise the limit on open files (ulimit -n).",
            ),
            (
                counters.threads_unsampled.load(Relaxed),
                "threads could not be sampled at all. Raise the limits on pending signals and memory (ulimit -i, ulimit -v), or keep at most 6000 threads alive.",
            ),
            (
                (100.0 * self.unplaced_share()) as u64 / 5 * 5,
                "percent or more of the running was in page faults and in system calls that the profiler does not wrap. This kernel cannot sample those safely, so lines that cause them get too small a gain. Use Linux 5.9 or later.",
            ),
            (
                counters.cut_stacks.load(Relaxed),
                "samples had a stack of over 16,384 different frames, or 500,000 in all, and their outermost callers were not given that time. Profile a less deeply nested input.",
            ),
        ];
        let losses = losses.iter().filter(|(count, _)| *count > 0).map(|(count, text)| format!("{count} {text}"));
        losses.chain(self.obstacles()).collect()
    }

    /// What can keep a run from having any answer, however the program behaves.
    pub fn obstacles(&self) -> Vec<String> {
        let counters = &self.shared().counters;
        let causes = [
            (
                &counters.dropped_names,
                "The run has too many different progress points, kernels, libraries, Python functions or annotations, and the later ones were ignored. Use at most 1024 labels, and none that is made from a file's name or a counter.",
            ),
            (
                &counters.threads_in_step,
                "A thread ran in step with the kernel's tick, so the CPU-time timer found it always at one place, or never. Allow perf events, or give the thread's timer a period that is no multiple of the tick.",
            ),
        ];
        let found = causes.into_iter().filter(|(count, _)| count.load(Relaxed) > 0).map(|(_, text)| text.to_owned());
        let cpu_limit = self.cpu_limit().map(|seconds| format!(
            "Experiments ended early, because slow motion would count against a hard limit of {seconds} s of CPU time. For more, raise that limit (ulimit -t), or set it inside the command."
        ));
        found.chain(cpu_limit).chain(notes::stand_downs(self.shared())).collect()
    }

    /// The standard error that no sample and no check can show, as a fraction of a target's time.
    ///
    /// A system call of the engine's leaves the program slower for a moment, in checks too. That is taken to be anything
    /// up to the call's own time. Work that was padded late can have been as good as unslowed, in a thread that the check does not see.
    pub fn hidden_error(&self) -> f64 {
        let counters = &self.shared().counters;
        let intrusion = counters.slow_readings.load(Relaxed) as f64 * self.slow_reading_cost as f64;
        let doubtful = (intrusion / 2.0).hypot(counters.padded_late.load(Relaxed) as f64);
        (doubtful / counters.progress().work.max(1) as f64).min(1.0).hypot(self.unplaced_share())
    }

    /// The time in the kernel that neither a sample nor a wrapper has placed, as a fraction of all work.
    fn unplaced_share(&self) -> f64 {
        let counters = &self.shared().counters;
        let unplaced = counters.kernel_time.load(Relaxed).saturating_sub(counters.kernel_time_in_calls.load(Relaxed));
        (unplaced as f64 / counters.progress().work.max(SECOND) as f64).min(1.0)
    }
}
