//! Builds a [`Run`] from what other tools record: one duration per experiment, and counts.

use crate::record::{Experiment, Metric, PointStats, PointWindow, Run, Target, TargetKind, TargetStats};
use crate::words::split_location;
use std::collections::{BTreeMap, HashMap};

/// Coz and upstream both sample once a millisecond.
const SAMPLE_NS: u64 = 1_000_000;

/// A duration as it was recorded, unless subtracting the delays left nothing, or less than nothing.
pub(super) fn duration(recorded: i128) -> Option<u64> {
    i64::try_from(recorded).ok().filter(|&ns| ns > 0).map(i64::unsigned_abs)
}

/// A target whose kind only its name can tell.
pub(super) fn target_named(name: &str) -> Target {
    let kind = if split_location(name).is_some() { TargetKind::Line } else { TargetKind::Function };
    Target { kind, name: name.to_owned() }
}

pub(super) struct RunBuilder {
    run: Run,
    targets: HashMap<Target, TargetStats>,
    clock_ns: u64,
}

impl RunBuilder {
    pub(super) fn new(tool: &str, started_ns: u64) -> RunBuilder {
        let mut run = Run::default();
        run.start.imported_from = Some(tool.to_owned());
        run.start.started_unix_ns = started_ns;
        RunBuilder { run, targets: HashMap::new(), clock_ns: 0 }
    }

    /// Starts an experiment, to which the points that follow belong.
    pub(super) fn experiment(&mut self, target: Target, speedup: u8, duration_ns: u64, delay_ns: u64, samples: u64) {
        let delay_ns = delay_ns.min(u64::MAX - duration_ns);
        let real_ns = duration_ns + delay_ns;
        self.run.experiments.push(Experiment {
            target,
            speedup,
            start_ns: self.clock_ns,
            real_ns,
            delay_ns,
            selected_samples: samples,
            points: Vec::with_capacity(1),
            ..Experiment::default()
        });
        self.clock_ns = self.clock_ns.saturating_add(real_ns);
    }

    pub(super) fn throughput(&mut self, name: &str, visits: u64) {
        self.point(name, Metric::Throughput, visits, 0, 0.0);
    }

    /// `in_flight` is the number of open requests, taken to hold for the whole experiment.
    pub(super) fn latency(&mut self, name: &str, arrivals: u64, departures: u64, in_flight: f64) {
        self.point(name, Metric::Latency, arrivals, departures, in_flight);
    }

    fn point(&mut self, name: &str, metric: Metric, visits: u64, departures: u64, in_flight: f64) {
        let Some(experiment) = self.run.experiments.last_mut() else { return };
        let virtual_ns = experiment.real_ns - experiment.delay_ns;
        experiment.points.push(PointWindow {
            name: name.to_owned(),
            metric,
            visits,
            departures,
            virtual_ns,
            real_ns: experiment.real_ns,
            in_flight_ns: (in_flight * virtual_ns as f64) as u64,
            ..PointWindow::default()
        });
    }

    /// The totals of `target`, to be filled in.
    pub(super) fn stats(&mut self, target: Target) -> &mut TargetStats {
        self.targets.entry(target).or_insert_with_key(|target| {
            let location = split_location(&target.name).filter(|_| target.kind == TargetKind::Line);
            TargetStats {
                target: target.clone(),
                file: location.map(|(file, _)| file.to_owned()),
                line: location.map(|(_, line)| line),
                ..TargetStats::default()
            }
        })
    }

    pub(super) fn runtime(&mut self, elapsed_ns: u64) {
        self.run.summary.elapsed_ns = elapsed_ns;
    }

    /// `total_samples` is for formats in which one sample counts for several targets.
    pub(super) fn finish(mut self, total_samples: Option<u64>) -> Run {
        fold_idle_windows(&mut self.run.experiments);
        let summary = &mut self.run.summary;
        summary.finished = true;
        summary.elapsed_ns = summary.elapsed_ns.max(self.clock_ns);
        summary.targets = self.targets.into_values().collect();
        summary.targets.sort_by(|a, b| b.samples.cmp(&a.samples).then_with(|| a.target.cmp(&b.target)));
        let mut samples = 0u64;
        for stats in &mut summary.targets {
            stats.computing_ns = stats.samples.saturating_mul(SAMPLE_NS);
            samples = samples.saturating_add(stats.samples);
        }
        summary.health.samples = total_samples.unwrap_or(samples);
        summary.sampled_ns = summary.health.samples.saturating_mul(SAMPLE_NS);

        let mut visits = BTreeMap::<_, u64>::new();
        for point in self.run.experiments.iter().flat_map(|experiment| &experiment.points) {
            let total = visits.entry((&point.name, point.metric)).or_default();
            *total = total.saturating_add(point.visits);
        }
        summary.points = visits
            .into_iter()
            .map(|((name, metric), visits)| PointStats { name: name.clone(), metric, automatic: false, visits })
            .collect();
        self.run
    }
}

/// Adds each window without a visit to a like one that has some. Alone it gives no time per visit, but leaving it
/// out would drop exactly the slowest stretches.
fn fold_idle_windows(experiments: &mut [Experiment]) {
    let mut idle = HashMap::<_, Vec<PointWindow>>::new();
    let key =
        |target: &Target, speedup: u8, point: &PointWindow| (target.clone(), speedup, point.name.clone(), point.metric);
    for Experiment { target, speedup, points, .. } in &mut *experiments {
        for point in points.extract_if(.., |point| point.visits == 0) {
            idle.entry(key(target, *speedup, &point)).or_default().push(point);
        }
    }
    for Experiment { target, speedup, points, .. } in experiments {
        for point in points {
            if idle.is_empty() {
                return;
            }
            for other in idle.remove(&key(target, *speedup, point)).into_iter().flatten() {
                point.virtual_ns = point.virtual_ns.saturating_add(other.virtual_ns);
                point.real_ns = point.real_ns.saturating_add(other.real_ns);
                point.in_flight_ns = point.in_flight_ns.saturating_add(other.in_flight_ns);
            }
        }
    }
}
