//! Says why a run has no usable result, and what to do about it.

use super::hosts::Hosts;
use super::recorder::Recorder;
use crate::config::Config;
use crate::host::Local;
use crate::schedule::Restraint;
use causal_analysis::record::{Experiment, Metric, Summary};
use causal_analysis::words::duration;
use causal_engine::{MILLISECOND, Nanos};
use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

/// A shorter run that gave nothing may only have been unlucky.
const LONG_ENOUGH: Nanos = 200 * MILLISECOND;

/// A run that has ended.
pub(super) struct Diagnosis<'r, 'a> {
    pub config: &'r Config,
    pub hosts: &'r Hosts<'a>,
    pub local: &'r Local<'a>,
    pub recorder: &'r Recorder,
    pub restraint: Option<Restraint>,
}

impl Diagnosis<'_, '_> {
    /// Warnings about explicit points that were reached too rarely to be measured, while others were not.
    fn unmeasured_points(&self, summary: &Summary) -> Vec<String> {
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

    /// Fills in why the run has no usable result, and what to try next. It has one if it `adds_up` with earlier runs.
    pub fn complete(&self, summary: &mut Summary, adds_up: bool) {
        let unmeasured = self.unmeasured_points(summary);
        summary.health.warnings.extend(unmeasured);
        let measured = || self.recorder.run.experiments.iter().filter(|experiment| is_measured(experiment, summary));
        let wants_only_baselines =
            !self.config.speedups.is_empty() && self.config.speedups.iter().all(|&speedup| speedup == 0);
        let has_result = measured()
            .any(|experiment| self.config.end_to_end || wants_only_baselines || experiment.is_sped_up())
            || adds_up
            || (summary.health.has_clients && !self.recorder.run.traces.is_empty());
        summary.left_running = self.local.left_running(has_result);
        if has_result && self.hosts.meeting_problem().is_none() {
            summary.health.warnings.extend(survivor_problem(summary).into_iter().chain(self.load_problem()));
            return;
        }
        // Any experiments are of the job's start-up alone, and its requests are those of the ranks that are missing.
        let has_evidence = !self.recorder.run.experiments.is_empty() || !self.recorder.run.traces.is_empty();
        if has_evidence && self.hosts.meeting_problem().is_some() {
            let reason = "Some of the job's ranks were outside a run. Once all can join, discard that with --reset.";
            summary.health.withheld.push(reason.into());
        }
        let death = self.local.link.cut_short.get().cloned().flatten();
        summary.problems = death.into_iter().chain(survivor_problem(summary)).chain(self.problems(summary)).collect();
        summary.next_options = self.next_options(summary).filter(|_| self.config.standby.is_none());
    }

    /// Whether a repeat of the run would fail in the same way.
    pub fn is_hopeless(&self, summary: &Summary) -> bool {
        let adds_up = self.config.end_to_end
            || (self.local.progress.is_some()
                && self.recorder.run.experiments.iter().any(|experiment| is_measured(experiment, summary)));
        let is_stuck = summary.health.processes == 0
            || self.is_scope_empty(summary)
            || (!adds_up && summary.elapsed_ns >= LONG_ENOUGH);
        !summary.problems.is_empty() && is_stuck
    }

    fn is_scope_empty(&self, summary: &Summary) -> bool {
        let has_candidates = summary.targets.iter().any(|stats| !stats.only_calls);
        summary.health.samples >= 20 && (!has_candidates || !self.local.catalogue.missing_members().is_empty())
    }

    fn next_options(&self, summary: &Summary) -> Option<Vec<String>> {
        let with = |more: &[&str]| {
            Some(self.config.options.iter().cloned().chain(more.iter().map(|&word| word.into())).collect())
        };
        let has_died = self.local.link.cut_short.get().is_some_and(Option::is_some);
        if has_died
            || !summary.left_running.is_empty()
            || summary.health.processes == 0
            || self.recorder.failure.is_some()
            || self.restraint.is_some()
            || !self.local.monitor.obstacles().is_empty()
            || self.hosts.meeting_problem().or(self.choice_problem()).or(self.hosts.build_problems().next()).is_some()
        {
            None
        } else if self.is_scope_empty(summary) {
            (!self.config.options.is_empty()).then(Vec::new)
        } else if self.config.end_to_end {
            None
        } else if self.config.wait.as_nanos() >= summary.elapsed_ns.into() {
            with(&["-w", "0"])
        } else if self.local.progress.is_some() && summary.elapsed_ns < 2 * LONG_ENOUGH {
            with(&["-n", &(10_000_000_000 / summary.elapsed_ns.max(1)).next_multiple_of(10).clamp(20, 500).to_string()])
        } else if let Some(unit) = self
            .local
            .catalogue
            .likely_units()
            .first()
            .filter(|_| summary.points.is_empty() && self.config.places.is_empty())
        {
            with(&["--progress", unit])
        } else {
            with(&["-e", "-n", "20"])
        }
    }

    fn problems(&self, summary: &Summary) -> Vec<String> {
        if let Some(failure) = &self.recorder.failure {
            return vec![failure.clone()];
        }
        let mut obstacles = self.local.monitor.obstacles();
        obstacles.extend(self.hosts.meeting_problem().filter(|_| summary.health.processes > 0));
        obstacles.extend(self.hosts.build_problems().chain(self.choice_problem()).chain(self.load_problem()));
        if !obstacles.is_empty() {
            return obstacles;
        }
        if summary.health.processes == 0 {
            return vec![
                "No process joined the run. A static or setuid program cannot load the profiler, and one started with a cleared environment is not told to: link it dynamically, drop the setuid bit, and let LD_PRELOAD and ROCPROFSYS_CAUSAL_RUN through.".into(),
            ];
        }
        // Such a command did little but start its daemon.
        if !summary.left_running.is_empty() && summary.elapsed_ns < LONG_ENOUGH {
            return Vec::new();
        }
        let mut problems: Vec<_> = self.progress_problem(summary).into_iter().collect();
        let is_unexplained = problems.is_empty();
        // A tick or two can find the wrapper itself.
        let ticks: u64 = summary.regions.iter().filter(|it| !it.waits).map(|it| it.stats.samples).sum();
        let saw_no_work = summary.targets.is_empty() || ticks <= 2;
        let may_have_missed = summary.left_running.is_empty() && (self.config.program.is_none() || saw_no_work);
        if !is_unexplained && summary.health.samples < 20 && may_have_missed {
            problems.push(
                "If the program is behind a wrapper, it may not have joined the run: a static or setuid one cannot, nor can one that is started without LD_PRELOAD and ROCPROFSYS_CAUSAL_RUN.".into(),
            );
        }
        if self.is_scope_empty(summary) || (summary.targets.is_empty() && is_unexplained) {
            problems.extend(self.scope_problems(summary));
        }
        if problems.is_empty() {
            problems.push(self.timing_problem(summary));
        }
        problems
    }

    fn load_problem(&self) -> Option<String> {
        let cause = match self.restraint? {
            Restraint::NoHeadroom(load) => {
                format!("keep it busy for {:.0}% of the time, which leaves no headroom for slow motion", 100.0 * load)
            }
            Restraint::Backlog => "began to queue up in slow motion".into(),
        };
        Some(format!(
            "For some or all of the run the program was only sampled, because clients outside the run {cause}. For experiments, lighten the load, or start the clients under the profiler too."
        ))
    }

    fn choice_problem(&self) -> Option<String> {
        let size = self.local.link.shared.job.size();
        let chosen = self.config.ranks.as_ref().filter(|ranks| ranks.missing(size).count() == u64::from(size))?;
        Some(match size {
            0 => "--ranks was given, and no process was a rank of a parallel job. Leave it out.".into(),
            _ => format!("--ranks {chosen} names none of the job's ranks, which are 0 to {}.", size - 1),
        })
    }

    fn progress_problem(&self, summary: &Summary) -> Option<String> {
        if self.config.end_to_end {
            return None;
        }
        let seconds = summary.elapsed_ns as f64 / 1e9;
        let or_repeat = if_repeatable(summary, ", or time whole runs with -e -n 20");
        if self.local.progress.is_some() {
            let computing = summary.points.first().map_or(0, |point| point.visits);
            return (computing < summary.virtual_ns / 20 || summary.health.samples == 0).then(|| {
                format!(
                    "No progress point was reached, and the program computed for only {} of its {}, which is too little to stand for progress. If it is a server, put it under load. If it is short or mostly waits, give it more work{or_repeat}.",
                    duration(computing as f64),
                    duration(summary.elapsed_ns as f64)
                )
            });
        }
        let Some(busiest) = summary.points.iter().max_by_key(|point| point.visits) else {
            let units: Vec<_> = self
                .local
                .catalogue
                .likely_units()
                .iter()
                .map(|name| format!("--progress '{}'", name.replace('\'', r"'\''")))
                .collect();
            let hint = if units.is_empty() { String::new() } else { format!(" (likely: {})", units.join(", ")) };
            let unfound = self
                .local
                .counted
                .warnings(&self.local.link.shared)
                .iter()
                .map(|warning| format!(" {warning}"))
                .collect::<String>();
            return Some(format!(
                "No progress point was reached. Put ROCPROFSYS_CAUSAL_PROGRESS where a unit of work ends, count visits to a function or line with --progress{hint}{or_repeat}.{unfound}"
            ));
        };
        if busiest.metric == Metric::Latency && self.local.monitor.first_visit.is_none() {
            return Some(format!(
                "Requests began at \"{}\" but none ended. Give ROCPROFSYS_CAUSAL_END the same label as ROCPROFSYS_CAUSAL_BEGIN.",
                busiest.name
            ));
        }
        (busiest.visits < 30).then(|| {
            format!(
                "Too few progress visits: \"{}\" had {} in {seconds:.2} s, and an answer needs some hundreds. Run longer, move the point into a busier loop{or_repeat}.",
                busiest.name, busiest.visits
            )
        })
    }

    fn scope_problems(&self, summary: &Summary) -> Vec<String> {
        let (scope, modules) = (&self.local.catalogue.scope, &self.local.catalogue.modules);
        if !scope.includes_host() {
            return vec![
                "No kernel in scope ran on a device through HIP, CUDA or OpenCL. Check --kernel-scope and --kernel-exclude, or drop -m kernel to try host code.".into(),
            ];
        }
        if summary.health.samples < 20 {
            return Vec::new();
        }
        let explain = |word: &&str| {
            let near = self.local.catalogue.near_misses(word).join(", ");
            format!(
                "--together {word}: no line, function or kernel of that name was sampled in scope. Nearest: {near}."
            )
        };
        let mut explanations: Vec<_> = self.local.catalogue.missing_members().iter().map(explain).collect();
        if explanations.is_empty() {
            explanations.extend(self.local.catalogue.explain_no_python());
            let sampled = modules.values().filter(|loaded| loaded.is_sampled);
            explanations.extend(sampled.filter_map(|loaded| Some(loaded.binary.as_ref()?.explain_no_match(scope))));
        }
        explanations.sort_unstable();
        explanations.truncate(6);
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
                "The time of this run ({names}) was all in generated code or in the system's libraries. Name a library with -B."
            )
        }]
    }

    fn timing_problem(&self, summary: &Summary) -> String {
        let seconds = summary.elapsed_ns as f64 / 1e9;
        if self.config.end_to_end && self.local.link.cut_short.get().is_some() {
            "The run was cut short, so its length says nothing and was not recorded. Let it finish.".into()
        } else if self.config.end_to_end {
            format!("The run was too short to sample ({seconds:.3} s). Give the program more work.")
        } else if self.config.wait.as_secs_f64() >= seconds {
            format!("The program ended after {seconds:.2} s, before the wait of -w was over. Wait less, or run longer.")
        } else if summary.unwatched_ns > 0 {
            format!(
                "The profiler was stopped, or busy reading debug info, for much of the run ({seconds:.2} s). Run longer{}.",
                if_repeatable(summary, ", or repeat it with -n")
            )
        } else if self.local.link.shared.counters.pauses.load(Relaxed) > 0 {
            "The program kept experiments paused, or paused them during every one. Leave profiling resumed for a second or more at a time.".into()
        } else {
            format!(
                "The run was too short for an experiment and its baseline ({seconds:.2} s). Run longer{}.",
                if_repeatable(summary, ", repeat it with -n, or time whole runs with -e -n 20")
            )
        }
    }
}

fn survivor_problem(summary: &Summary) -> Option<String> {
    (!summary.left_running.is_empty()).then(|| {
        format!(
            "The command ended and left {} running, as a daemon or in the background. A run ends with its command, so what ran on was not profiled. To profile it, keep it in the foreground or `wait` for it; or start the command with `rocprofsys-causal standby`, and `attach` to the daemon.",
            summary.left_running.join(", ")
        )
    })
}

/// Advice to repeat the command, unless each repeat would leave more processes running.
fn if_repeatable<'a>(summary: &Summary, advice: &'a str) -> &'a str {
    if summary.left_running.is_empty() { advice } else { "" }
}

/// Whether an experiment has a window of a point that counts.
fn is_measured(experiment: &Experiment, summary: &Summary) -> bool {
    experiment.points.iter().any(|window| summary.points.iter().any(|point| point.name == window.name))
}
