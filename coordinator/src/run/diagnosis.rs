//! Says why a run has no usable result, and what to do about it.

use super::Run;
use causal_analysis::record::Summary;
use std::collections::HashSet;

impl Run<'_> {
    /// Warnings about explicit points that were reached too rarely to be measured, while others were not.
    pub(super) fn unmeasured_points(&self, summary: &Summary) -> Vec<String> {
        let windows = self.recorder.run.experiments.iter().flat_map(|experiment| &experiment.points);
        let measured: HashSet<_> = windows.map(|window| (&window.name, window.metric)).collect();
        let missed =
            summary.points.iter().filter(|point| !point.automatic && !measured.contains(&(&point.name, point.metric)));
        let warn = |point: &causal_analysis::record::PointStats| {
            format!(
                "The progress point \"{}\" was reached too rarely to be measured beside the busier ones. To measure it, remove those.",
                point.name
            )
        };
        missed.filter(|_| !measured.is_empty()).take(8).map(warn).collect()
    }

    pub(super) fn problems(&self, summary: &Summary) -> Vec<String> {
        let measured = || self.recorder.run.experiments.iter().filter(|experiment| !experiment.points.is_empty());
        if measured().any(|experiment| self.config.end_to_end || experiment.is_sped_up())
            || (measured().next().is_some()
                && !self.config.speedups.is_empty()
                && self.config.speedups.iter().all(|&speedup| speedup == 0))
        {
            return Vec::new();
        }
        if let Some(failure) = &self.recorder.failure {
            return vec![failure.clone()];
        }
        let obstacles = self.monitor.obstacles();
        if !obstacles.is_empty() {
            return obstacles;
        }
        if summary.health.processes == 0 {
            return vec![
                "No process joined the run. A static or setuid program cannot load the profiler, and one started with a cleared environment is not told to: link it dynamically, drop the setuid bit, and let LD_PRELOAD and ROCPROFSYS_CAUSAL_RUN through.".into(),
            ];
        }
        let mut problems: Vec<_> = self.progress_problem(summary).into_iter().collect();
        let is_unexplained = problems.is_empty();
        if !is_unexplained
            && summary.points.is_empty()
            && self.catalogue.modules.values().all(|loaded| loaded.binary.is_none())
        {
            problems.push(
                "If the program is behind a wrapper, it may not have joined the run: a static or setuid one cannot, nor can one that is started without LD_PRELOAD and ROCPROFSYS_CAUSAL_RUN.".into(),
            );
        }
        if summary.targets.is_empty() && (summary.health.samples >= 20 || is_unexplained) {
            problems.extend(self.scope_problems(summary));
        }
        if problems.is_empty() {
            problems.push(self.timing_problem(summary));
        }
        problems
    }

    fn progress_problem(&self, summary: &Summary) -> Option<String> {
        if self.config.end_to_end {
            return None;
        }
        let seconds = summary.elapsed_ns as f64 / 1e9;
        let Some(busiest) = summary.points.iter().max_by_key(|point| point.visits) else {
            let units: Vec<_> = self
                .catalogue
                .likely_units()
                .iter()
                .map(|name| format!("--progress '{}'", name.replace('\'', r"'\''")))
                .collect();
            let hint = if units.is_empty() { String::new() } else { format!(" (likely: {})", units.join(", ")) };
            let unfound = self.counted.warnings().iter().map(|warning| format!(" {warning}")).collect::<String>();
            return Some(format!(
                "No progress point was reached. Put ROCPROFSYS_CAUSAL_PROGRESS where a unit of work ends, count visits to a function or line with --progress{hint}, or time whole runs with -e -n 20.{unfound}"
            ));
        };
        if self.monitor.first_visit.is_none() {
            return Some(format!(
                "Requests began at \"{}\" but none ended. Give ROCPROFSYS_CAUSAL_END the same label as ROCPROFSYS_CAUSAL_BEGIN.",
                busiest.name
            ));
        }
        (busiest.visits < 30).then(|| {
            format!(
                "Too few progress visits: \"{}\" had {} in {seconds:.2} s, and an answer needs some hundreds. Run longer, move the point into a busier loop, or time whole runs with -e -n 20.",
                busiest.name, busiest.visits
            )
        })
    }

    fn scope_problems(&self, summary: &Summary) -> Vec<String> {
        let (scope, modules) = (&self.catalogue.scope, &self.catalogue.modules);
        if !scope.includes_host() {
            return vec![
                "No kernel in scope ran on a device through HIP, CUDA or OpenCL. Check --kernel-scope and --kernel-exclude, or drop -m kernel to try host code.".into(),
            ];
        }
        if summary.health.samples < 20 {
            return Vec::new();
        }
        let mut explanations: Vec<_> =
            modules.values().filter_map(|loaded| Some(loaded.binary.as_ref()?.explain_no_match(scope))).collect();
        explanations.sort_unstable();
        if !explanations.is_empty() {
            return explanations;
        }
        let narrowed = scope.has_binary_patterns() || !self.config.scope.binary_exclude.is_empty();
        let mut names: Vec<_> = modules
            .values()
            .filter(|loaded| narrowed || loaded.is_executable)
            .map(|loaded| loaded.path.to_string_lossy())
            .collect();
        names.sort_unstable();
        names.truncate(12);
        let names = names.join(", ");
        vec![if narrowed {
            format!("The binary scope matched nothing that ran. Change -B or -BE; these ran: {names}.")
        } else {
            format!(
                "No executable of this run has debug info or marks progress ({names}). Rebuild with -g, or name a binary or library with -B."
            )
        }]
    }

    fn timing_problem(&self, summary: &Summary) -> String {
        let seconds = summary.elapsed_ns as f64 / 1e9;
        if self.config.end_to_end && self.link.cut_short.load(std::sync::atomic::Ordering::Relaxed) {
            "The run was cut short, so its length says nothing and was not recorded. Let it finish.".into()
        } else if self.config.end_to_end {
            format!("The run was too short to sample ({seconds:.3} s). Give the program more work.")
        } else if self.config.wait.as_secs_f64() >= seconds {
            format!("The program ended after {seconds:.2} s, before the wait of -w was over. Wait less, or run longer.")
        } else if self.monitor.gate().1 > 0 {
            "The program kept experiments paused, or paused them during every one. Leave profiling resumed for a second or more at a time.".into()
        } else {
            format!(
                "The run was too short for an experiment and its baseline ({seconds:.2} s). Run longer, repeat it with -n, or time whole runs with -e -n 20."
            )
        }
    }
}
