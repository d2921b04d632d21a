//! Profiles of an imaginary program whose true gains are known.

use causal_analysis::estimate::analyse;
use causal_analysis::journal::Writer;
use causal_analysis::read::{ReadError, read_paths};
use causal_analysis::record::*;
use causal_analysis::render::{Format, Style, render};
use causal_analysis::report::{Finding, Report};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::path::{Path, PathBuf};

/// A name that tries every trick on every format.
pub const HOSTILE: &str = "=cmd|'/c'!A1;=2</script><script>window.owned=1</script><img src=x onerror=owned=1>\"&\
                           \x1b[31m\x1b]0;t\x07\u{9b}2J\u{202e}\r\nexperiment\tselected=forged\0\u{ffff}]]>-->";

/// A target, its share of the time, and the fraction gained at a speedup from 0 to 1.
pub type Truth = (TargetStats, f64, fn(f64) -> f64);

pub fn line(file: &str, line: u32, function: &str, source: &str) -> TargetStats {
    TargetStats {
        target: Target { kind: TargetKind::Line, name: format!("{file}:{line}") },
        function: Some(function.into()),
        file: Some(file.into()),
        line: Some(line),
        source: Some(source.into()),
        ..TargetStats::default()
    }
}

/// A pipeline whose hottest line does not matter.
pub fn pipeline(file: &str) -> Vec<Truth> {
    let kernel = TargetStats {
        target: Target { kind: TargetKind::Kernel, name: "blur<float>(float*, int)".into() },
        launched_from: Some(format!("{file}:30")),
        host_wait_ns: 1_250_000_000,
        ..TargetStats::default()
    };
    let waits = TargetStats { waiting_ns: 1, ..line(file, 21, "store", "fsync(log);") };
    vec![
        (line(file, 7, "decode", "checksum = crc32(block, size);"), 0.25, |s| 0.6 * s),
        (line(file, 12, "prefetch", "warm(cache, next);"), 0.45, |_| 0.0),
        (waits, 0.15, |s| 0.4 * s.min(0.4)),
        (line(file, 25, "claim", "while (!try_lock(&queue)) ++spins;"), 0.10, |s| -0.2 * s),
        (kernel, 0.05, |s| 0.1 * s),
    ]
}

/// One run in which every speedup of every target lies between two baselines.
pub fn run(id: u64, truths: &[Truth], unit_ns: f64) -> Run {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(id);
    let mut experiments = Vec::new();
    let mut add = |target: &Target, speedup: u8, gain: f64| {
        let virtual_ns = (unit_ns * 50.0 * (1.0 - gain) * random.random_range(0.99..1.01)) as u64;
        let real_ns = virtual_ns.max(unit_ns as u64 * 50);
        let frame = PointWindow { name: "frame".into(), visits: 50, virtual_ns, real_ns, ..PointWindow::default() };
        let request = PointWindow {
            name: "request".into(),
            metric: Metric::Latency,
            departures: 50,
            // Not a whole number of requests in flight, and half the gain.
            in_flight_ns: (unit_ns * 50.0 * 2.5 * (1.0 - gain / 2.0) * random.random_range(0.99..1.01)) as u64,
            ..frame.clone()
        };
        let annotations = [("queue".into(), (experiments.len() % 7).into()), ("phase".into(), "steady".into())].into();
        experiments.push(Experiment {
            run: id,
            target: target.clone(),
            speedup,
            start_ns: experiments.len() as u64 * unit_ns as u64 * 70,
            real_ns,
            delay_ns: real_ns - virtual_ns,
            points: vec![PointWindow { annotations, ..frame }, request],
            ..Experiment::default()
        });
    };
    for speedup in [50, 20, 80, 40, 100].repeat(4) {
        for (stats, _, gain) in truths {
            add(&truths[0].0.target, 0, 0.0);
            add(&stats.target, speedup, gain(f64::from(speedup) / 100.0));
        }
    }
    let visits = experiments.len() as u64 * 50;
    let sampled_ns = visits * unit_ns as u64;
    let totals = |(stats, share, _): &Truth| {
        let ns = (share * sampled_ns as f64) as u64;
        let waiting_ns = if stats.waiting_ns > 0 { ns / 4 * 3 } else { 0 };
        TargetStats { samples: ns / 1_000_000, computing_ns: ns - waiting_ns, waiting_ns, ..stats.clone() }
    };
    let point = |name: &str, metric| PointStats { name: name.into(), metric, automatic: false, visits };
    let hit = HitCount { file: "io.c".into(), function: "flush".into(), line: 9, hits: 4242, ..HitCount::default() };
    let summary = Summary {
        run: id,
        elapsed_ns: sampled_ns,
        finished: true,
        binaries: vec![Binary { path: "/bin/pipeline".into(), build: "b1".into() }],
        targets: truths.iter().map(totals).collect(),
        sampled_ns,
        points: vec![point("frame", Metric::Throughput), point("request", Metric::Latency)],
        hit_counts: vec![hit],
        names: [("thread 412".into(), "decoder".into())].into(),
        health: Health {
            backend: "perf".into(),
            sampling_period_ns: 1_000_000,
            sample_cost_ns: 35_000,
            processes: 1,
            threads: 3,
            samples: sampled_ns / 1_000_000,
            lost_samples: 17,
            steal: 0.012,
            ..Health::default()
        },
        ..Summary::default()
    };
    let command = vec!["./pipeline".into(), "--frames".into(), "9000".into()];
    let start = RunStart { run: id, started_unix_ns: (1 << 60) + (id << 40), command, ..RunStart::default() };
    Run { start, experiments, summary, ..Run::default() }
}

pub fn profile_of(runs: impl IntoIterator<Item = Run>) -> Profile {
    Profile { runs: runs.into_iter().collect(), ..Profile::default() }
}

pub fn profile() -> Profile {
    profile_of([run(1, &pipeline("/src/app.c"), 2e6)])
}

/// Gives a profile of the pipeline its calls: `main` calls `serve`, which calls the function of each line.
pub fn called(mut profile: Profile) -> Profile {
    let summary = &mut profile.runs[0].summary;
    let calls = &mut summary.calls;
    let mut add = |parent: usize, kind, name: &str, total_ns, own_ns| {
        calls.places.push(Target { kind, name: name.into() });
        calls.nodes.push((parent, calls.nodes.len(), total_ns, own_ns));
        calls.nodes.len()
    };
    let outer = |parent, name| add(parent, TargetKind::Function, name, summary.sampled_ns, 0);
    let serve = ["pipeline", "main", "serve"].into_iter().fold(0, outer);
    for stats in &summary.targets {
        let time = stats.time_ns();
        let caller = match &stats.launched_from {
            Some(line) => add(serve, TargetKind::Line, line, time, 0),
            None => add(serve, TargetKind::Function, stats.function.as_ref().unwrap(), time, 0),
        };
        let place = add(caller, stats.target.kind, &stats.target.name, time, time / 5 * 4);
        add(place, TargetKind::Function, &format!("under {}", stats.line.unwrap_or(0)), time / 5, time / 5);
    }
    profile
}

/// A profile with [`HOSTILE`] wherever a program or a file can put text.
pub fn hostile_profile() -> Profile {
    let text = || HOSTILE.to_owned();
    let mut truths = pipeline(HOSTILE);
    for (stats, ..) in &mut truths {
        (stats.function, stats.source) = (Some(text()), Some(text()));
    }
    truths[4].0.target.name = text();
    let mut run = run(1, &truths, 2e6);
    for point in run.experiments.iter_mut().flat_map(|experiment| &mut experiment.points) {
        (point.name, point.annotations) = (text(), [(text(), text().into())].into());
    }
    run.summary.points.iter_mut().for_each(|point| point.name = text());
    run.summary.hit_counts = vec![HitCount { file: text(), function: text(), source: text(), ..HitCount::default() }];
    run.summary.names = [(text(), text())].into();
    (run.summary.health.backend, run.summary.health.warnings) = (text(), vec![text()]);
    (run.start.command, run.start.host) = (vec![text()], text());
    profile_of([run])
}

pub fn records(run: &Run) -> Vec<Record> {
    run.records().collect()
}

pub fn store(journal: &Path, run: &Run) {
    let mut writer = Writer::open(journal).unwrap();
    records(run).iter().for_each(|record| writer.append(record).unwrap());
}

/// What a file or folder holds, wherever it lies.
pub fn read(path: &Path) -> Profile {
    Profile { paths: Vec::new(), ..read_paths(&[path.to_owned()]).unwrap() }
}

/// Reads `content` as a file called `profile`, in a folder whose name is taken out of the notices.
pub fn read_bytes(content: impl AsRef<[u8]>) -> Result<Profile, ReadError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("profile");
    std::fs::write(&path, content).unwrap();
    let mut profile = read_paths(std::slice::from_ref(&path))?;
    profile.notices.iter_mut().for_each(|notice| *notice = notice.replace(path.to_str().unwrap(), "profile"));
    Ok(Profile { paths: Vec::new(), ..profile })
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn rendered(profile: &Profile, format: Format) -> String {
    String::from_utf8(render(profile, &analyse(profile), format, &Style::default()).unwrap()).unwrap()
}

pub fn finding<'a>(report: &'a Report, target: &str, point: &str) -> &'a Finding {
    let found = report.results.iter().find(|finding| finding.target == target && finding.progress_point == point);
    found.unwrap_or_else(|| panic!("no result for {target} at {point}"))
}

pub fn gain_at(finding: &Finding, speedup: u8) -> f64 {
    finding.curve.iter().find(|point| point.speedup == speedup).unwrap().gain
}
