//! The files beside the journal: right in other tools' terms, and never at the cost of their results.

use crate::browser::Browser;
use crate::support::*;
use causal_analysis::estimate::analyse;
use causal_analysis::export::{foreign_files, write_all};
use causal_analysis::record::{Experiment, Profile, TargetKind};
use causal_analysis::render::Format;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use tempfile::TempDir;

fn exported(profile: &Profile) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let outcome = write_all(folder.path(), "experiments", profile, &analyse(profile), false).unwrap();
    assert_eq!((outcome.written.len(), outcome.skipped.len()), (4, 0));
    folder
}

fn json_in(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("experiments.json")).unwrap()).unwrap()
}

/// A gain as upstream's tools work it out: pooled duration over pooled count, against the same target at 0%.
fn upstream_gain(document: &Value, line: u32, point: &str, speedup: u8) -> f64 {
    let records = document["rocprofsys"]["causal"]["records"].as_array().unwrap();
    let period = |speedup: u8| {
        let (mut duration, mut count) = (0.0, 0.0);
        for experiment in records.iter().flat_map(|record| record["experiments"].as_array().unwrap()) {
            let (selection, seen) = (&experiment["selection"], &experiment["progress_points"][0]);
            let chosen = selection["symbol_address"] == 0 && selection["info"]["line"] == line;
            if chosen && experiment["virtual_speedup"] == speedup && seen["name"] == point {
                duration += experiment["duration"].as_f64().unwrap();
                count += seen["delta"].as_f64().unwrap() + seen["arrival"].as_f64().unwrap();
            }
        }
        duration / count
    };
    100.0 * (1.0 - period(speedup) / period(0))
}

#[test]
fn upstreams_formula_gives_the_true_gains_for_every_target() {
    let document = json_in(exported(&profile()).path());
    for (line, point, truth) in [(7, "frame", 30.0), (12, "frame", 0.0), (25, "frame", -10.0), (7, "request", 15.0)] {
        let gain = upstream_gain(&document, line, point, 50);
        assert!((gain - truth).abs() < 1.0, "line {line} at {point}: {gain}");
    }
    let sample = &document["rocprofsys"]["causal"]["records"][0]["samples"][0];
    let line =
        json!([{ "file": "/src/app.c", "line": 7, "col": 0, "address": { "low": 0, "high": 0 }, "discriminator": 0 }]);
    assert_eq!((&sample["info"]["dfunc"], &sample["info"]["dwarf_info"]), (&json!("decode"), &line));
}

#[test]
fn the_coz_viewer_plots_the_true_gains_without_a_warning() {
    let viewer = fs::read_to_string("/usr/share/coz-profiler/viewer/js/profile.js").expect("install coz-profiler");
    let mut browser = Browser::start();
    browser.evaluate(&viewer);
    let text = Value::from(rendered(&profile(), Format::Coz));
    let plotted = browser.evaluate(&format!(
        "new Profile({text}, null, null, null, (title) => {{ throw title; }}).getSpeedupData(6)
            .map((line) => line.progress_points.map((point) => 100 * point.measurements[3].progress_speedup))"
    ));
    // The viewer draws a fall in latency below zero.
    let truths = [[30.0, -15.0], [0.0, 0.0], [16.0, -8.0], [-10.0, 5.0], [5.0, -2.5]];
    let plotted: [[f64; 2]; 5] = serde_json::from_value(plotted).unwrap();
    let close = plotted.as_flattened().iter().zip(truths.as_flattened()).all(|(got, truth)| (got - truth).abs() < 1.0);
    assert!(close, "{plotted:?}");
}

#[test]
fn each_export_alone_reads_back_with_the_same_gains_and_kinds() {
    let folder = exported(&profile());
    for name in ["experiments.json", "experiments.coz"] {
        let report = analyse(&read(&folder.path().join(name)));
        assert!((gain_at(finding(&report, "/src/app.c:7", "frame"), 50) - 30.0).abs() < 1.0);
        assert!((gain_at(finding(&report, "/src/app.c:7", "request"), 50) - 15.0).abs() < 1.0);
        assert_eq!(finding(&report, "blur<float>(float*, int)", "frame").kind, TargetKind::Kernel);
    }
    assert_eq!(read(folder.path()).runs.len(), 1);
}

#[test]
fn experiments_that_the_report_leaves_out_are_not_exported() {
    let spoil = |experiment: &Experiment, change: fn(&mut Experiment)| {
        let mut spoilt = experiment.clone();
        spoilt.points[0].virtual_ns /= 10;
        change(&mut spoilt);
        spoilt
    };
    let mut old_build = run(1, &[(line("/src/app.c", 7, "f", ""), 0.5, |_| 0.0)], 2e6);
    old_build.summary.binaries[0].build = "b0".into();
    let mut current = run(2, &pipeline("/src/app.c"), 2e6);
    let at_50 = current.experiments[1].clone();
    current.experiments[1].supersedes = true;
    current.experiments.insert(0, spoil(&at_50, |_| {}));
    current.experiments.push(spoil(&at_50, |experiment| experiment.steal = 0.4));
    current.experiments.push(Experiment { placebo: true, speedup: 50, ..current.experiments[1].clone() });
    let gain = upstream_gain(&json_in(exported(&profile_of([old_build, current])).path()), 7, "frame", 50);
    assert!((gain - 30.0).abs() < 1.0, "{gain}");
}

#[test]
fn end_to_end_runs_borrow_baselines_from_one_another() {
    let whole = run(1, &pipeline("/src/app.c"), 2e6);
    let runs = whole.experiments.iter().zip(1..).map(|(experiment, id)| {
        let mut run = whole.clone();
        (run.start.run, run.start.end_to_end, run.experiments) = (id, true, vec![experiment.clone()]);
        run
    });
    let gain = upstream_gain(&json_in(exported(&profile_of(runs)).path()), 25, "frame", 50);
    assert!((gain + 10.0).abs() < 1.0, "{gain}");
}

#[test]
fn our_exports_are_not_counted_beside_their_journal() {
    let profile = profile();
    let folder = exported(&profile);
    let files = ["journal", "json", "coz"].map(|extension| folder.path().join("experiments").with_extension(extension));
    store(&files[0], &profile.runs[0]);
    assert_eq!(read(folder.path()), profile);
    assert_eq!(causal_analysis::read::read_paths(&files).unwrap().runs, profile.runs);
}

#[test]
fn our_own_exports_are_replaced_and_leave_nothing_behind() {
    let folder = exported(&hostile_profile());
    assert!(foreign_files(folder.path(), "experiments").is_empty());
    let empty = Profile::default();
    for _ in 0..2 {
        let outcome = write_all(folder.path(), "experiments", &empty, &analyse(&empty), false).unwrap();
        assert_eq!(outcome.written.len(), 4);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 4);
}

#[test]
fn another_tools_results_stay_unless_told() {
    let folder = tempfile::tempdir().unwrap();
    let theirs = ["json", "coz", "html"].map(|extension| folder.path().join("experiments").with_extension(extension));
    let contents = [fs::read(fixture("small.json")).unwrap(), fs::read(fixture("small.coz")).unwrap(), b"<p>".into()];
    theirs.iter().zip(&contents).for_each(|(path, content)| fs::write(path, content).unwrap());
    let (profile, report) = (profile(), analyse(&profile()));
    assert_eq!(foreign_files(folder.path(), "experiments"), theirs);
    assert_eq!(write_all(folder.path(), "experiments", &profile, &report, false).unwrap().skipped, theirs);
    assert_eq!(theirs.each_ref().map(|path| fs::read(path).unwrap()), contents);
    assert_eq!(write_all(folder.path(), "experiments", &profile, &report, true).unwrap().written.len(), 4);
    assert!(foreign_files(folder.path(), "experiments").is_empty());
}

#[test]
fn an_export_that_upstream_added_to_is_theirs_and_only_their_run_is_new() {
    let profile = profile();
    let folder = exported(&profile);
    let [json, coz] = ["experiments.json", "experiments.coz"].map(|name| folder.path().join(name));
    store(&folder.path().join("experiments.journal"), &profile.runs[0]);

    // Upstream loads the JSON into its own types and writes it all again, which drops our mark.
    let mut document = json_in(folder.path());
    let records = document["rocprofsys"]["causal"]["records"].as_array_mut().unwrap();
    records[0].as_object_mut().unwrap().remove("exported_by").unwrap();
    let theirs: Value = serde_json::from_slice(&fs::read(fixture("small.json")).unwrap()).unwrap();
    records.push(theirs["rocprofsys"]["causal"]["records"][0].clone());
    fs::write(&json, document.to_string()).unwrap();
    fs::write(&coz, [fs::read(&coz).unwrap(), fs::read(fixture("small.coz")).unwrap()].concat()).unwrap();

    assert_eq!(foreign_files(folder.path(), "experiments"), [json, coz]);
    let tools: Vec<_> = read(folder.path()).runs.into_iter().map(|run| run.start.imported_from).collect();
    assert_eq!(tools, [None, Some("rocprof-sys-causal".into())]);
}

#[test]
fn a_planted_link_is_never_written_through() {
    let folder = tempfile::tempdir().unwrap();
    let (victim, link) = (folder.path().join("victim"), folder.path().join("experiments.html"));
    fs::write(&victim, "").unwrap();
    std::os::unix::fs::symlink(&victim, &link).unwrap();
    for overwrite in [false, true] {
        write_all(folder.path(), "experiments", &profile(), &analyse(&profile()), overwrite).unwrap();
        assert_eq!((link.is_symlink(), victim.metadata().unwrap().len()), (!overwrite, 0));
    }
}

#[test]
fn hostile_names_forge_no_coz_record() {
    let text = rendered(&hostile_profile(), Format::Coz);
    assert_eq!(text.lines().count(), rendered(&profile(), Format::Coz).lines().count());
    let profile = read_bytes(text).unwrap();
    assert!(
        profile.notices.is_empty() && profile.runs[0].experiments.iter().all(|e| e.target.name.starts_with("=cmd"))
    );
    // One label for both metrics would be pooled by the viewer.
    let points = &profile.runs[0].summary.points;
    assert_eq!(points[1].name, format!("{} (latency)", points[0].name));
}
