//! What the profiler costs a program, beside a native run and Coz.
//!
//! `cargo bench --bench overhead -- --help` lists the options, and `benches/README.md` gives the method.

mod rig;
mod sqlite;
#[path = "../support/mod.rs"]
mod support;

use anyhow::{Result, ensure};
use rig::Tool::{AfterExperiments, Coz, Native, Ours, PySpy, Standby};
use rig::{Rig, Rounds, Setup};
use support::tools::Workshop;
use support::{Common, option, print_header, print_row};

/// A cost that grows no more than this over a tenfold load counts as flat.
const FLAT: f64 = 1.25;

type Group = fn(&mut Rig) -> Result<Vec<Row>>;

const GROUPS: [(&str, Group); 13] = [
    ("unprofiled", unprofiled),
    ("progress", progress),
    ("mutex", mutex),
    ("clock", clock),
    ("launch", launch),
    ("sqlite", sqlite),
    ("go", go),
    ("loop", cpu_loop),
    ("python", python),
    ("standby", standby),
    ("start-up", start_up),
    ("memory", memory),
    ("scaling", scaling),
];

struct Row {
    measure: String,
    /// Native, ours and Coz's, in `unit`. NaN where there is none.
    figures: [f64; 3],
    unit: &'static str,
    /// What the target is about, and how that is written.
    result: (f64, &'static str),
    limit: f64,
}

impl Row {
    fn cells(&self, notes: &[String]) -> Vec<String> {
        let shown = |value: f64, unit: &str| match value.abs() {
            size if size.is_nan() => String::new(),
            100.0.. => format!("{value:.0}{unit}"),
            10.0.. => format!("{value:.1}{unit}"),
            _ => format!("{value:.2}{unit}"),
        };
        let (result, unit) = self.result;
        let verdict = if result.is_nan() {
            "not measured"
        } else if result <= self.limit {
            "yes"
        } else {
            "**no**"
        };
        let figures = self.figures.map(|figure| shown(figure, &format!(" {}", self.unit)));
        let rest = [shown(result, unit), format!("at most {}{unit}", self.limit), verdict.into(), notes.join("; ")];
        [&[self.measure.clone()][..], &figures, &rest].concat()
    }
}

fn everywhere(words: &str) -> [Setup; 3] {
    [Native, Ours, Coz].map(|tool| (tool, words.into()))
}

fn events(kind: &str, threads: u32, labels: u32, seconds: f64) -> String {
    format!("events {kind} {threads} {labels} {seconds}")
}

fn against_native(measure: &str, all: &[Rounds; 3], name: &str, (scale, unit): (f64, &'static str), limit: f64) -> Row {
    let result = (all[1].ratio(name, &all[0], name), "× native");
    Row { measure: measure.into(), figures: all.each_ref().map(|it| it.get(name) * scale), unit, result, limit }
}

fn against_coz(measure: &str, all: &[Rounds; 3], name: &str, unit: &'static str, limit: f64) -> Row {
    let result = (all[1].ratio(name, &all[2], name), "× Coz");
    Row { measure: measure.into(), figures: all.each_ref().map(|it| it.get(name)), unit, result, limit }
}

fn unprofiled(rig: &mut Rig) -> Result<Vec<Row>> {
    let [call, point] =
        rig.measure(["call", "progress"].map(|kind| (Native, events(kind, 1, 1, rig.seconds / 4.0))))?;
    Ok(vec![Row {
        measure: "Progress point with no profiler (native: an empty library call)".into(),
        figures: [call.get("event_ns"), point.get("event_ns"), f64::NAN],
        unit: "ns",
        result: (point.ratio("event_ns", &call, "event_ns"), "× native"),
        limit: 1.2,
    }])
}

fn progress(rig: &mut Rig) -> Result<Vec<Row>> {
    let row = |(threads, measure, limit)| {
        let all = rig.measure(everywhere(&events("progress", threads, 1, rig.seconds / 2.0)))?;
        Ok(against_coz(measure, &all, "event_ns", "ns", limit))
    };
    [(1, "Progress point, one thread", 1.0), (2, "Progress point, two threads", 0.5)].into_iter().map(row).collect()
}

fn mutex(rig: &mut Rig) -> Result<Vec<Row>> {
    let all = rig.measure(everywhere(&events("mutex", 1, 1, rig.seconds / 2.0)))?;
    Ok(vec![against_native("Uncontended lock and unlock, beside a second thread", &all, "event_ns", (1.0, "ns"), 1.5)])
}

fn clock(rig: &mut Rig) -> Result<Vec<Row>> {
    let words = events("clock", 1, 1, rig.seconds / 2.0);
    let [native, behind, standby] =
        rig.measure([Native, AfterExperiments, Standby].map(|tool| (tool, words.clone())))?;
    let row = |(measure, ours, limit): (&str, Rounds, _)| {
        let figures = [native.get("event_ns"), ours.get("event_ns"), f64::NAN];
        let more = (ours.ratio("event_ns", &native, "event_ns") - 1.0) * figures[0];
        Row { measure: measure.into(), figures, unit: "ns", result: (more, " ns more"), limit }
    };
    Ok([("Reading the clock, once it is behind", behind, 15.0), ("On standby: reading the clock", standby, 1.0)]
        .map(row)
        .into())
}

fn launch(rig: &mut Rig) -> Result<Vec<Row>> {
    let [native, ours, standby] = rig.measure([Native, Ours, Standby].map(|tool| (tool, "launches".into())))?;
    let row = |(measure, ours, limit): (&str, Rounds, _)| {
        let figures = [native.get("event_ns") / 1e3, ours.get("event_ns") / 1e3, f64::NAN];
        let more = (ours.ratio("event_ns", &native, "event_ns") - 1.0) * figures[0];
        Row { measure: measure.into(), figures, unit: "µs", result: (more, " µs more"), limit }
    };
    Ok([("A launch on a busy stream, simulated", ours, 2.0), ("On standby: the same", standby, 0.1)].map(row).into())
}

fn sqlite(rig: &mut Rig) -> Result<Vec<Row>> {
    let all = rig.measure(everywhere("database"))?;
    Ok(vec![against_native("SQLite transaction, two threads", &all, "cost", (1e6, "µs"), 1.25)])
}

fn go(rig: &mut Rig) -> Result<Vec<Row>> {
    let [native, ours] = rig.measure([Native, Ours].map(|tool| (tool, "trees".into())))?;
    let all = [native, ours, Rounds::default()];
    Ok(vec![against_native("Go, allocating in two goroutines", &all, "cost", (1e6, "µs"), 1.11)])
}

fn cpu_loop(rig: &mut Rig) -> Result<Vec<Row>> {
    let all = rig.measure(everywhere("loop"))?;
    let baseline = Row {
        measure: "CPU loop, as reported".into(),
        figures: [all[0].get("cost") * 1e6, all[1].get("baseline") * 1e6, f64::NAN],
        unit: "µs",
        result: ((all[1].ratio("baseline", &all[0], "cost") - 1.0).abs() * 100.0, "% off"),
        limit: 1.5,
    };
    Ok(vec![against_native("CPU loop", &all, "cost", (1e6, "µs"), 1.05), baseline])
}

fn python(rig: &mut Rig) -> Result<Vec<Row>> {
    let [native, ours, spied] = rig.measure([Native, Ours, PySpy].map(|tool| (tool, "loop.py".into())))?;
    rig.notes.push(format!("py-spy at 250 samples a second: {:.2}× native", spied.ratio("cost", &native, "cost")));
    Ok(vec![against_native("Pure-Python loop", &[native, ours, Rounds::default()], "cost", (1e6, "µs"), 1.05)])
}

fn standby(rig: &mut Rig) -> Result<Vec<Row>> {
    let programs = [
        ("On standby: CPU loop", "loop".into(), "cost", (1e6, "µs")),
        ("On standby: SQLite transaction, two threads", "database".into(), "cost", (1e6, "µs")),
        ("On standby: a byte through a socket", events("socket", 1, 1, rig.seconds), "event_ns", (1.0, "ns")),
    ];
    let row = |(measure, words, name, unit): (_, String, _, _)| {
        let [native, ours] = rig.measure([Native, Standby].map(|tool| (tool, words.clone())))?;
        let row = against_native(measure, &[native, ours, Rounds::default()], name, unit, 1.0);
        Ok(Row { result: (100.0 * (row.result.0 - 1.0), "% more"), ..row })
    };
    programs.into_iter().map(row).collect()
}

fn start_up(rig: &mut Rig) -> Result<Vec<Row>> {
    let all = rig.measure(everywhere("large"))?;
    let megabytes = |rounds: &Rounds, names: &[&str]| names.iter().map(|name| rounds.get(name) / 1024.0).sum::<f64>();
    let [_, ours, coz] = all.each_ref().map(|rounds| megabytes(rounds, &["peak_kilobytes", "parent_kilobytes"]));
    let peak = Row {
        measure: "Peak memory of that program and its launcher".into(),
        figures: [megabytes(&all[0], &["peak_kilobytes"]), ours, coz],
        unit: "MB",
        result: (ours / coz, "× Coz"),
        limit: 0.25,
    };
    Ok(vec![against_coz("Delay before main, 16 MB of debug info", &all, "delay_ms", "ms", 0.1), peak])
}

fn memory(rig: &mut Rig) -> Result<Vec<Row>> {
    const MORE_THREADS: u32 = 100;
    let mut resident = |threads, length: f64| -> Result<_> {
        Ok(rig
            .measure(everywhere(&events("mutex", threads, 1, rig.seconds * length)))?
            .map(|rounds| rounds.get("kilobytes")))
    };
    let (few, many) = (resident(1, 0.5)?, resident(1 + MORE_THREADS, 0.5)?);
    let each = [0, 1, 2].map(|tool| (many[tool] - few[tool]) / f64::from(MORE_THREADS));
    // The shared rings become resident as they fill.
    let few = resident(2, 4.0)?.map(|kilobytes| kilobytes / 1024.0);
    Ok(vec![
        Row {
            measure: "Program's memory".into(),
            figures: few,
            unit: "MB",
            result: (few[1] - few[0], " MB added"),
            limit: 8.0,
        },
        Row {
            measure: "Memory a thread".into(),
            figures: each,
            unit: "KB",
            result: (each[1] - each[0], " KB added"),
            limit: 64.0,
        },
    ])
}

fn scaling(rig: &mut Rig) -> Result<Vec<Row>> {
    let (short, long) = (rig.seconds / 4.0, rig.seconds * 2.5);
    let event = ("event", "event_ns");
    let loads: [(_, _, _, &[_]); 3] = [
        (
            "10 to 100 threads",
            // In a short run, the handoffs that start 100 threads would raise the sampling rate throughout.
            events("mutex", 10, 1, long),
            events("mutex", 100, 1, long),
            &[event, ("thread start", "thread_us")],
        ),
        ("10 to 100 progress points", events("labels", 1, 10, short), events("labels", 1, 100, short), &[event]),
        ("10× the run length", events("mutex", 1, 1, short), events("mutex", 1, 1, long), &[event]),
    ];
    let mut rows = Vec::new();
    for (load, small, large, costs) in loads {
        let setups = [(Native, small.clone()), (Native, large.clone()), (Ours, small), (Ours, large)];
        let [native_small, native_large, small, large] = rig.measure(setups)?;
        for (cost, name) in costs {
            let (native, ours) = (native_large.ratio(name, &native_small, name), large.ratio(name, &small, name));
            let measure = format!("Growth from {load}: {cost}");
            rows.push(Row {
                measure,
                figures: [native, ours, f64::NAN],
                unit: "times",
                result: (ours, " times"),
                limit: FLAT,
            });
        }
    }
    Ok(rows)
}

fn main() -> Result<()> {
    let names = GROUPS.map(|(name, _)| name).join(", ");
    let matches = clap::Command::new("cargo bench --bench overhead --")
        .about(format!("Measures what the profiler costs. The names are {names}."))
        .args(Common::arguments())
        .args([
            option("rounds", "N", "Runs of each setup")
                .value_parser(clap::value_parser!(u32).range(1..))
                .default_value("3"),
            option("seconds", "S", "The length of the longer runs")
                .value_parser(support::positive)
                .default_value("1.5"),
        ])
        .get_matches();
    let common = Common::new(&matches);
    let groups: Vec<_> = GROUPS.into_iter().filter(|(name, _)| common.selects(name)).collect();
    ensure!(!groups.is_empty(), "no measurement has such a name; they are {names}");
    support::install_packages(&[])?;
    let mut rig = Rig {
        workshop: Workshop::new(&common, None)?,
        common,
        rounds: matches.get_one("rounds").copied().unwrap_or(1),
        seconds: matches.get_one("seconds").copied().unwrap_or(1.0),
        notes: Vec::new(),
    };

    println!("{}; medians of {} interleaved rounds, at 0% speedup.\n", support::machine(), rig.rounds);
    print_header(&["Measure", "Native", "Ours", "Coz", "Result", "Target", "Met", "Notes"]);
    for (_, measure) in groups {
        let rows = measure(&mut rig)?;
        let notes = std::mem::take(&mut rig.notes);
        rows.iter().for_each(|row| print_row(&row.cells(&notes)));
    }
    Ok(())
}
