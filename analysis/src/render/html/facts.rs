//! The parts of the page that hold for every progress point: the run's health, and what the program told us.

use crate::record::Profile;
use crate::render::names::Names;
use crate::render::section;
use crate::report::Report;
use crate::words::{self, duration, percent, printable, shorten};
use std::collections::HashSet;

const MOST_ROWS: usize = 200;

pub(super) struct Table {
    pub(super) title: &'static str,
    pub(super) columns: &'static [&'static str],
    pub(super) rows: Vec<Vec<String>>,
    pub(super) total: usize,
    pub(super) open: bool,
}

pub(super) struct Reading {
    pub(super) label: &'static str,
    pub(super) value: String,
    pub(super) note: String,
    /// It is large enough to move a result.
    pub(super) doubtful: bool,
}

fn table<const N: usize>(
    title: &'static str,
    columns: &'static [&'static str; N],
    mut rows: impl Iterator<Item = [String; N]>,
) -> Table {
    let cells = |row: [String; N]| row.iter().map(|cell| shorten(&printable(cell), 400).into_owned()).collect();
    let shown: Vec<_> = rows.by_ref().take(MOST_ROWS).map(cells).collect();
    Table { title, columns, total: shown.len() + rows.count(), open: shown.len() <= 12, rows: shown }
}

pub(super) fn tables(profile: &Profile, report: &Report, names: &Names) -> Vec<Table> {
    let untried = section::untried(report).into_iter().map(|(stats, share)| {
        let name = names.target(stats.target.kind, &stats.target.name);
        let own = if stats.own_ns > 0 {
            percent(100.0 * stats.own_ns as f64 / report.sampled_ns as f64)
        } else {
            String::new()
        };
        [
            name,
            percent(share),
            own,
            stats.function.clone().unwrap_or_default(),
            stats.source.clone().unwrap_or_default(),
        ]
    });
    let points = report.progress_points.iter().map(|point| {
        let origin = match (point.stats.automatic, point.stats.inferred()) {
            (false, _) => "the program",
            (true, None) => "a runtime",
            (true, Some(_)) => "the profiler",
        };
        let baseline = point.baseline_ns.map(duration).unwrap_or_default();
        let paced = if point.paced { ", paced by real time" } else { "" };
        let metric = words::metric(point.stats.metric);
        let check =
            point.check.map(|check| format!("{:.2}× for {:.2}×", check.measured, check.slowdown)).unwrap_or_default();
        [point.stats.name.clone(), metric, point.stats.visits.to_string(), baseline + paced, check, origin.to_owned()]
    });
    let annotations = report.progress_points.iter().flat_map(|point| {
        point.annotations.iter().map(|(key, value)| [point.stats.name.clone(), key.clone(), words::annotation(value)])
    });
    let hits = section::busiest_places(report)
        .into_iter()
        .map(|place| [section::place(place), place.hits.to_string(), place.function.clone(), place.source.clone()]);
    let given = report.names.iter().map(|(what, name)| [what.clone(), name.clone()]);
    let ranks = report.ranks.iter().flat_map(|ranks| {
        let remark = |rank| if ranks.awaited.contains(&rank) { "the others wait for it" } else { "" };
        ranks.work_ns.iter().map(move |&(rank, ns)| [rank.to_string(), duration(ns as f64), remark(rank).to_owned()])
    });
    let left_out: HashSet<_> = report.left_out.iter().flat_map(|left_out| &left_out.runs).collect();
    let runs = (1..).zip(&profile.runs).map(|(number, run)| {
        let command = match &run.start.imported_from {
            Some(tool) => format!("recorded by {tool}"),
            None => words::command_line(&run.start.command),
        };
        let length = duration(run.summary.elapsed_ns as f64) + if run.summary.finished { "" } else { ", unfinished" };
        let remark = if left_out.contains(&number) { "left out" } else { "" };
        [number.to_string(), command, run.start.host.clone(), length, run.experiments.len().to_string(), remark.into()]
    });
    let mut tables = vec![
        table("Hot, but not tried", &["Target", "Hot", "Own", "Function", "Source"], untried),
        table("Progress points", &["Name", "Metric", "Visits", "Baseline", "Slowed by", "Marked by"], points),
        table("Ranks", &["Rank", "Worked for", "Remark"], ranks),
        table("Latest annotations", &["Progress point", "Name", "Value"], annotations),
        table("Hit counts", &["Place", "Hits", "Function", "Source"], hits),
        table("Names", &["Thread, stream or device", "Name"], given),
        table("Runs on record", &["Run", "Command", "Host", "Length", "Experiments", "Remark"], runs),
    ];
    tables.retain(|table| table.total > 0);
    tables
}

/// Nothing for another tool's profile, which records none of this. Without results, nothing can be doubtful.
pub(super) fn health(Report { health, results, .. }: &Report) -> Vec<Reading> {
    if health.backend.is_empty() {
        return Vec::new();
    }
    let part = |part: u64, whole: f64| if part == 0 { 0.0 } else { 100.0 * part as f64 / whole };
    let lost = part(health.lost_samples, health.samples as f64 + health.lost_samples as f64);
    let guessed = part(health.guessed_waits, health.waits.max(health.guessed_waits) as f64);
    let (period, cost) = (duration(health.sampling_period_ns as f64), duration(health.sample_cost_ns as f64));
    let processes = format!("in {} process{}", health.processes, if health.processes == 1 { "" } else { "es" });
    let reading =
        |label, value, note, doubtful| Reading { label, value, note, doubtful: doubtful && !results.is_empty() };
    vec![
        reading("Backend", printable(&health.backend).into_owned(), format!("every {period}"), false),
        reading("Samples", health.samples.to_string(), format!("costing {cost} each"), false),
        reading("Lost samples", percent(lost), format!("{} in all", health.lost_samples), lost >= 1.0),
        reading("Stolen time", percent(100.0 * health.steal), "by the hypervisor".into(), health.steal >= 0.05),
        reading("Guessed waits", percent(guessed), format!("of {} waits", health.waits), guessed >= 25.0),
        reading("Threads", health.threads.to_string(), processes, false),
    ]
}
