//! Other tools' files, as they really arrive, and folders of results.

use crate::support::*;
use causal_analysis::read::{ReadError, SIZE_LIMIT, read_paths};
use causal_analysis::record::{Metric, Profile, TargetKind};
use std::fs;

pub const SAMPLES: [&str; 4] = ["small.coz", "small.jsonl", "small.json", "version-1.journal"];

fn sample(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

/// Each window as its target, speedup, visits and virtual time.
fn windows(profile: &Profile) -> Vec<(&str, u8, u64, u64)> {
    let experiments = profile.runs.iter().flat_map(|run| &run.experiments);
    experiments.flat_map(|e| e.points.iter().map(|p| (&*e.target.name, e.speedup, p.visits, p.virtual_ns))).collect()
}

fn refusal(content: impl AsRef<[u8]>) -> String {
    let message = read_bytes(content).unwrap_err().to_string();
    message[message.find("profile:").unwrap()..].to_owned()
}

#[test]
fn a_coz_profile_gives_its_experiments_and_its_final_sample_counts() {
    let profile = read_bytes(sample("small.coz")).unwrap();
    let expected = [
        ("src/a.c:10", 0, 100, 1_000_000),
        ("src/a.c:10", 0, 50, 1_000_000),
        ("src/a.c:10", 35, 125, 800_000),
        ("operator==(A, B)", 100, 110, 700_000),
    ];
    assert_eq!((windows(&profile), profile.notices.len()), (expected.to_vec(), 0));
    let run = &profile.runs[0];
    let latency = &run.experiments[0].points[1];
    assert_eq!((latency.metric, latency.in_flight_ns), (Metric::Latency, 2_000_000));
    assert_eq!(run.experiments[2].target.kind, TargetKind::Function);
    let hot = &run.summary.targets[0];
    assert_eq!((hot.file.as_deref(), hot.line, hot.samples), (Some("src/a.c"), Some(10), 30));
    assert_eq!((run.summary.health.samples, run.summary.elapsed_ns), (40, 4_000_000));
}

#[test]
fn both_coz_formats_and_the_old_record_names_read_alike() {
    let expected = read_bytes(sample("small.coz")).unwrap();
    let old = sample("small.coz").replace("throughput-point\tname=unit", "progress-point\tname=unit\ttype=source");
    for text in [sample("small.jsonl"), sample("small.jsonl").replace("-point", "_point"), old + "shutdown\ttime=5\n"] {
        assert_eq!(read_bytes(text).unwrap(), expected);
    }
}

#[test]
fn upstream_and_omnitrace_name_lines_and_functions() {
    for (root, tool) in [("rocprofsys", "rocprof-sys-causal"), ("omnitrace", "omnitrace")] {
        let profile = read_bytes(sample("small.json").replace("rocprofsys", root)).unwrap();
        let expected =
            [("src/a.c:10", 0, 100, 1_000_000), ("src/a.c:10", 0, 50, 1_000_000), ("work()", 35, 125, 800_000)];
        assert_eq!(windows(&profile), expected);
        assert_eq!(profile.runs[0].start.imported_from.as_deref(), Some(tool));
        let hot: Vec<_> = profile.runs[0].summary.targets.iter().map(|t| (&*t.target.name, t.samples)).collect();
        assert_eq!(hot, [("work()", 40), ("src/a.c:10", 30), ("src/a.c:11", 10)]);
        assert!(profile.notices.iter().any(|notice| notice.contains("dropped 1 experiment ")));
    }
}

#[test]
fn durations_that_wrapped_are_dropped_with_their_points_and_counted() {
    let text = sample("small.coz").replace("=800000", "=18446744073705875774").replace("=700000", "=-5");
    let profile = read_bytes(text).unwrap();
    assert_eq!(windows(&profile).len(), 2);
    assert_eq!(profile.notices, ["profile: dropped 2 experiments whose duration was zero or had wrapped below zero."]);
}

#[test]
fn time_without_a_visit_still_counts_against_its_speedup() {
    let idle = "experiment\tselected=src/a.c:10\tspeedup=0.35\tduration=200000\nthroughput-point\tname=unit\tdelta=0\n";
    let profile = read_bytes(sample("small.coz") + idle).unwrap();
    assert_eq!(windows(&profile)[2], ("src/a.c:10", 35, 125, 1_000_000));
    assert_eq!(windows(&profile).len(), 4);
}

#[test]
fn line_endings_marks_and_blank_lines_change_nothing() {
    for name in SAMPLES {
        let text = sample(name);
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let variants: [Vec<u8>; 6] = [
            text.replace('\n', "\r").into(),
            text.replace('\n', "\r\n").into(),
            format!("\u{feff}{text}").into(),
            format!("\n\r\n{}  ", text.replace('\n', "\n\n \t\n")).into(),
            text.replace('\n', " \n").into(),
            utf16,
        ];
        for variant in variants {
            assert_eq!(read_bytes(variant).unwrap(), read_bytes(&text).unwrap(), "{name}");
        }
    }
}

#[test]
fn a_last_line_cut_anywhere_loses_only_itself() {
    for name in ["small.coz", "small.jsonl"] {
        let text = sample(name);
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let (whole, last) = (lines[..7].concat(), lines[7].trim_end());
        for length in 1..last.len() {
            let profile = read_bytes(whole.clone() + &last[..length]).unwrap();
            assert_eq!(profile.runs, read_bytes(&whole).unwrap().runs);
            assert!(profile.notices[0].starts_with("profile:8: "), "{:?}", profile.notices);
        }
    }
}

#[test]
fn a_run_that_starts_in_the_middle_of_a_torn_line_is_read() {
    for name in ["small.coz", "small.jsonl"] {
        let text = sample(name);
        let profile = read_bytes(format!("{}{text}", &text[..text.find("125").unwrap() + 2])).unwrap();
        assert_eq!((profile.runs.len(), windows(&profile).len()), (2, 6));
        assert!(profile.notices[0].starts_with("profile:8: "));
    }
}

#[test]
fn an_unknown_record_is_named_and_its_points_go_to_nobody() {
    let profile = read_bytes(sample("small.coz").replace("experiment\tselected=op", "experimnt\tselected=op")).unwrap();
    assert_eq!(windows(&profile).len(), 3);
    assert_eq!(profile.notices, ["profile:9: skipped this line: `experimnt` is no record of Coz."]);
    let flooded = read_bytes(sample("small.coz") + &"junk\n".repeat(1000)).unwrap();
    assert_eq!(flooded.notices[5..], ["profile: skipped 995 more unreadable lines."]);
}

#[test]
fn unreadable_input_names_the_file_the_line_and_the_cause() {
    let (coz, json) = (sample("small.coz"), sample("small.json"));
    let cases = [
        (coz.replace("0.35", "0,35"), "profile:7: `speedup` is `0,35`"),
        (coz.replace("0.35", "35"), "profile:7: `speedup` is 35, which is not a fraction"),
        (coz.replace("0.35", "NaN"), "profile:7: `speedup` is NaN"),
        (coz.replace("\tdelta=125", ""), "profile:8: this throughput-point record has no `delta=`"),
        (coz.replace('\t', " "), "profile:1: this startup record has no `time=` after a tab"),
        (sample("small.jsonl").replace(":125}", ":125"), "profile:8: EOF while parsing"),
        (json.replace(": 35,", ": 350,"), "profile:19: a speedup of 350% is impossible"),
        (json.replace("\"duration\": 800000,", ""), "profile:23: missing field `duration`"),
        (json[..700].to_owned(), "profile:14: the file was cut off"),
        (String::new(), "profile:1: there is nothing in this file"),
        ("\n{\"schema\": 1}".into(), "profile:2: this is a finished report"),
        ("\x7fELF\x02\x1b[2J".into(), "profile:1: no profile starts with `\\u{7f}ELF\\u{2}\\u{1b}[2J`"),
    ];
    for (content, expected) in cases {
        let message = refusal(content);
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn input_past_the_limit_is_refused_before_any_of_it_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let halves = ["a.coz", "b.coz"].map(|name| folder.path().join(name));
    for half in &halves {
        fs::File::create(half).unwrap().set_len(SIZE_LIMIT / 2 + 1).unwrap();
    }
    let error = read_paths(&halves).unwrap_err();
    assert!(matches!(error, ReadError::TooLarge { .. }) && error.to_string().contains("b.coz takes the input past"));
}

#[test]
fn a_folder_gives_every_run_below_it_once() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let places = [
        "causal/experiments.journal",
        "causal/experiments-node2.journal",
        "2026-01-05_10.30/causal/experiments-4711.journal",
        "2026-01-05_10.31/prefix/causal/experiments.journal",
    ];
    let runs: Vec<_> = (1..=4).map(|id| run(id, &pipeline("/src/app.c")[..1], 2e6)).collect();
    places.iter().zip(&runs).for_each(|(place, run)| store(&root.join(place), run));
    fs::copy(root.join(places[0]), root.join("causal/backup.journal")).unwrap();
    fs::write(root.join("metadata.json"), "{\"rocprofsys\": {\"metadata\": {}}}").unwrap();
    fs::write(root.join("causal/report.json"), "{\"schema\": 1}").unwrap();
    std::os::unix::fs::symlink(root, root.join("causal/loop")).unwrap();

    assert_eq!(read(root), profile_of(runs.clone()));
    assert_eq!(read(&root.join("causal")).runs, runs[..2]);
    assert_eq!(read_paths(&[root.join(places[1]), root.to_owned(), root.join("causal/.")]).unwrap().runs, runs);
}

#[test]
fn upstreams_two_files_of_one_run_count_once_and_different_runs_merge() {
    let folder = tempfile::tempdir().unwrap();
    let causal = folder.path().join("causal");
    fs::create_dir(&causal).unwrap();
    fs::write(causal.join("experiments.json"), sample("small.json")).unwrap();
    fs::write(causal.join("experiments.coz"), sample("small.coz")).unwrap();
    assert_eq!(read(folder.path()).runs, read(&fixture("small.json")).runs);

    fs::write(causal.join("profile.jsonl"), sample("small.jsonl").replace("1700", "1600")).unwrap();
    let tools: Vec<_> = read(folder.path()).runs.into_iter().map(|run| run.start.imported_from.unwrap()).collect();
    assert_eq!(tools, ["coz", "rocprof-sys-causal"]);
}

#[test]
fn a_missing_path_or_an_empty_folder_says_what_to_give() {
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(read_paths(&[folder.path().into()]), Err(ReadError::NoProfile { .. })));
    let error = read_paths(&[folder.path().join("absent")]).unwrap_err().to_string();
    assert!(error.contains("absent: No such file") && error.contains("output folder"), "{error}");
}
