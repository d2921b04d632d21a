//! The journal keeps what was finished, whatever happens to its writers.

use crate::support::*;
use causal_analysis::estimate::analyse;
use causal_analysis::journal::{JournalError, Writer};
use causal_analysis::read::{ReadError, read_paths};
use causal_analysis::record::{Experiment, PointWindow, Record, Run, Summary};
use causal_analysis::report::Verdict;
use serde_json::Value;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Barrier;
use std::{env, fs, thread};
use tempfile::TempDir;

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("experiments.journal");
    (folder, journal)
}

fn short_run(id: u64) -> Run {
    let mut run = run(id, &pipeline("/src/größe.c")[..1], 2e6);
    run.experiments.truncate(3);
    run
}

/// Later releases may add fields, but must give back each stored one as it was.
fn assert_keeps(stored: &Value, now: &Value) {
    match (stored, now) {
        (Value::Object(stored), Value::Object(_)) => stored.iter().for_each(|(key, old)| assert_keeps(old, &now[key])),
        (Value::Array(stored), Value::Array(now)) if stored.len() == now.len() => {
            stored.iter().zip(now).for_each(|(stored, now)| assert_keeps(stored, now));
        }
        _ => assert_eq!(stored, now),
    }
}

/// The fixtures stand for users' journals: never edit them.
#[test]
fn a_journal_of_every_version_opens_whole() {
    for version in 1..=causal_analysis::journal::VERSION {
        let path = fixture(&format!("version-{version}.journal"));
        let profile = read(&path);
        assert_eq!((profile.runs.len(), profile.notices.len()), (1, 0));
        let text = fs::read_to_string(path).unwrap();
        let stored = text.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_keeps(&Value::Array(stored), &serde_json::to_value(records(&profile.runs[0])).unwrap());
    }
}

#[test]
fn later_runs_add_to_earlier_ones() {
    let (_folder, journal) = scratch();
    let runs = [short_run(1), hostile_profile().runs.remove(0), short_run(3)];
    store(&journal, &runs[0]);
    store(&journal, &runs[2]);
    assert_eq!(read(&journal), profile_of([runs[0].clone(), runs[2].clone()]));
    let (_folder, journal) = scratch();
    store(&journal, &runs[1]);
    assert_eq!(read(&journal), profile_of([runs[1].clone()]));
}

#[test]
fn the_last_summary_wins() {
    let (_folder, journal) = scratch();
    let mut writer = Writer::open(&journal).unwrap();
    for elapsed_ns in [5, 9, 7] {
        writer.append(&Record::Summary(Summary { run: 1, elapsed_ns, ..Summary::default() })).unwrap();
    }
    assert_eq!(read(&journal).runs[0].summary.elapsed_ns, 7);
}

#[test]
fn runs_that_create_and_fill_one_journal_at_once_lose_nothing() {
    let (_folder, journal) = scratch();
    let runs: Vec<_> = (1..=6).map(|id| run(id, &pipeline("/src/app.c")[..2], 2e6)).collect();
    let start = Barrier::new(runs.len());
    thread::scope(|scope| {
        for run in &runs {
            scope.spawn(|| {
                start.wait();
                store(&journal, run);
            });
        }
    });
    assert_eq!(read(&journal), profile_of(runs));
}

#[test]
fn a_record_torn_at_any_byte_loses_only_itself_when_a_later_run_appends() {
    let (_folder, journal) = scratch();
    let (mut first, second) = (short_run(1), short_run(2));
    store(&journal, &first);
    let whole = fs::read(&journal).unwrap();
    let last_line = whole[..whole.len() - 1].iter().rposition(|&byte| byte == b'\n').unwrap() + 1;
    first.summary = Summary { run: 1, ..Summary::default() };
    for length in last_line + 1..whole.len() - 1 {
        fs::write(&journal, &whole[..length]).unwrap();
        assert_eq!(read(&journal).runs, [first.clone()]);
        store(&journal, &second);
        let profile = read(&journal);
        assert_eq!(profile.runs, [first.clone(), second.clone()]);
        assert!(matches!(&profile.notices[..], [notice] if notice.contains("experiments.journal:6:")), "{length}");
    }
}

#[test]
fn an_open_writer_starts_a_new_line_after_another_one_tears() {
    let (_folder, journal) = scratch();
    let mut writer = Writer::open(&journal).unwrap();
    fs::write(&journal, "{\"rocprofsys-causal-journal\":1}\n{\"experiment\":{\"ru").unwrap();
    writer.append(&Record::Experiment(Experiment::default())).unwrap();
    assert_eq!(read(&journal).runs[0].experiments.len(), 1);
}

#[test]
fn a_torn_header_or_an_empty_file_does_not_stop_the_next_run() {
    for start in ["", "{", "{\"rocprofsys-caus", "\0\0\0\0"] {
        let (_folder, journal) = scratch();
        fs::write(&journal, start).unwrap();
        assert_eq!(read(&journal).runs, []);
        store(&journal, &short_run(1));
        assert_eq!(read(&journal).runs, [short_run(1)]);
    }
}

/// A limit on file size stands in for a full disk: both let part of a write through and then fail.
#[test]
fn a_full_disk_is_an_error_and_spares_the_earlier_records() {
    const JOURNAL: &str = "CAUSAL_TEST_LIMITED_JOURNAL";
    let run = run(1, &pipeline("/src/app.c"), 2e6);
    if let Some(journal) = env::var_os(JOURNAL) {
        let mut writer = Writer::open(Path::new(&journal)).unwrap();
        let outcomes = records(&run).into_iter().map(|record| writer.append(&record));
        let (stored, error) = outcomes.enumerate().find_map(|(n, outcome)| Some((n, outcome.err()?))).unwrap();
        assert!(matches!(error, JournalError::Write { .. }) && error.to_string().contains("Free some space"));
        return println!("stored {stored} records");
    }
    let (_folder, journal) = scratch();
    let script = r#"trap '' XFSZ; ulimit -f 16; exec "$0" --nocapture journal::a_full_disk"#;
    let mut child = Command::new("sh");
    let output = child.args(["-c", script]).arg(env::current_exe().unwrap()).env(JOURNAL, &journal).output().unwrap();
    assert!(output.status.success(), "{output:?}");

    store(&journal, &short_run(2));
    let profile = read(&journal);
    let kept = profile.runs[0].experiments.len();
    assert!(String::from_utf8_lossy(&output.stdout).contains(&format!("stored {} records", kept + 1)));
    assert!(kept > 5 && profile.runs[0].experiments == run.experiments[..kept]);
    assert_eq!(profile.runs[1], short_run(2));
}

#[test]
fn only_the_user_can_read_a_journal() {
    let (folder, journal) = scratch();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let fresh = folder.path().join("causal/experiments.journal");
    Writer::open(&fresh).unwrap();
    assert_eq!((mode(&fresh), mode(fresh.parent().unwrap())), (0o600, 0o700));
    fs::write(&journal, "").unwrap();
    fs::set_permissions(&journal, fs::Permissions::from_mode(0o666)).unwrap();
    Writer::open(&journal).unwrap();
    assert_eq!(mode(&journal), 0o600);
}

#[test]
fn a_planted_link_or_pipe_is_refused() {
    let (folder, journal) = scratch();
    let victim = folder.path().join("victim");
    fs::write(&victim, "precious").unwrap();
    let plants: [&dyn Fn(); 4] = [
        &|| symlink(&victim, &journal).unwrap(),
        &|| symlink(folder.path().join("absent"), &journal).unwrap(),
        &|| fs::hard_link(&victim, &journal).unwrap(),
        &|| nix::unistd::mkfifo(&journal, nix::sys::stat::Mode::S_IRWXU).unwrap(),
    ];
    for plant in plants {
        plant();
        assert!(matches!(Writer::open(&journal), Err(JournalError::Unsafe { .. })));
        fs::remove_file(&journal).unwrap();
    }
    assert_eq!(fs::read_to_string(victim).unwrap(), "precious");
    assert!(!folder.path().join("absent").exists());
}

#[test]
fn a_journal_that_a_backup_has_linked_to_still_grows() {
    let (folder, journal) = scratch();
    store(&journal, &short_run(1));
    fs::hard_link(&journal, folder.path().join("backup")).unwrap();
    store(&journal, &short_run(2));
    assert_eq!(read(&journal).runs.len(), 2);
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let (_folder, journal) = scratch();
    let newer = "{\"rocprofsys-causal-journal\":99,\"more\":true}\n{\"hologram\":{}}\n";
    fs::write(&journal, newer).unwrap();
    assert!(matches!(Writer::open(&journal), Err(JournalError::Newer { found: 99, .. })));
    assert_eq!(fs::read_to_string(&journal).unwrap(), newer);

    fs::write(&journal, fs::read_to_string(fixture("version-1.journal")).unwrap() + newer).unwrap();
    let error = read_paths(&[journal]).unwrap_err();
    assert!(matches!(error, ReadError::Newer { line: 5, found: 99, .. }) && error.to_string().contains("upgrade"));
}

#[test]
fn an_undefined_steal_does_not_cost_the_experiment() {
    let (_folder, journal) = scratch();
    let experiment = Experiment { steal: f64::NAN, ..Experiment::default() };
    Writer::open(&journal).unwrap().append(&Record::Experiment(experiment)).unwrap();
    assert_eq!(read(&journal).runs[0].experiments, [Experiment::default()]);
}

#[test]
fn a_version_1_placebo_that_gains_its_pause_withholds_the_throughput_gain() {
    let verdict = |placebo_ns: u64| {
        let experiment = |(speedup, placebo, virtual_ns): (u8, bool, u64)| {
            let points = vec![PointWindow {
                name: "unit".into(),
                visits: 50,
                virtual_ns,
                real_ns: 100_000,
                ..Default::default()
            }];
            Experiment { run: 1, speedup, placebo, points, ..Experiment::default() }
        };
        let round = |jitter| {
            [(0, false, 100_000 + jitter), (50, false, 70_000), (0, false, 100_000), (25, true, placebo_ns + jitter)]
        };
        let (_folder, journal) = scratch();
        let experiments = [0, 300, 100, 200].into_iter().flat_map(round).map(experiment).collect();
        store(&journal, &Run { experiments, ..short_run(1) });
        let report = analyse(&read(&journal));
        (report.results[0].verdict, report.progress_points[0].placebo.map(|placebo| placebo.gain.round()))
    };
    assert_eq!([76_000, 97_000].map(verdict), [(Verdict::Paced, Some(24.0)), (Verdict::WorthOptimising, Some(3.0))]);
}
