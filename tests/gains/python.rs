//! Python programs, from the accuracy benchmark.

use crate::common::{line_of, repository, run};
use crate::{ABOUT_A_THIRD, Turn, assert_report, leads};

#[test]
fn a_loader_in_another_process_and_a_product_in_a_pool_are_found_with_no_options() {
    let (sandbox, script) = (Turn::without_spinners(), repository("benches/accuracy/cases/python.py"));
    let text = std::fs::read_to_string(&script).unwrap();
    for (variant, mark) in [("loader", "total += LARGE"), ("pool", "TARGET(pool)")] {
        let line = format!("python.py:{}", text.lines().position(|line| line.contains(mark)).unwrap() + 1);
        let profile = || {
            let mut profiler = sandbox.profiler();
            profiler.env("PYTHONPATH", repository("python/src")).env("PYTHONDONTWRITEBYTECODE", "1");
            run(profiler.env("CASE_VARIANT", variant).env("CASE_SECONDS", "5").arg("--").arg(&script)).success();
        };
        assert_report(&sandbox, profile, |report| {
            let gain = crate::gain_of(report, &line);
            if variant == "loader" { leads(report, &line, 30.0..62.0) } else { (12.0..45.0).contains(&gain) }
        });
    }
}

#[test]
fn a_sleep_keeps_its_length_though_the_gil_is_given_up_after_its_end_is_set() {
    let (sandbox, script) = (Turn::take(), repository("tests/programs/gains/nap.py"));
    let line = line_of("gains/nap.py", "time.sleep");
    let profile = || {
        let mut profiler = sandbox.profiler();
        profiler.env("PYTHONPATH", repository("python/src")).env("PYTHONDONTWRITEBYTECODE", "1");
        run(profiler.args(["--", "/usr/bin/python3"]).arg(&script)).success();
    };
    assert_report(&sandbox, profile, |report| leads(report, &line, ABOUT_A_THIRD));
}

#[test]
fn the_timers_of_a_busy_event_loop_limit_its_gain() {
    let (sandbox, script) = (Turn::take(), repository("benches/accuracy/cases/python.py"));
    for variant in ["busy-timers", "gevent"] {
        let profile = || {
            let mut profiler = sandbox.profiler();
            profiler.env("PYTHONPATH", repository("python/src")).env("PYTHONDONTWRITEBYTECODE", "1");
            run(profiler.env("CASE_VARIANT", variant).env("CASE_SECONDS", "3").arg("--").arg(&script)).success();
        };
        // With timers that run in real time, it is 49.
        let is_limited = |report: &serde_json::Value| {
            report["results"][0]["headline"]["gain"].as_f64().is_some_and(|gain| (-5.0..32.0).contains(&gain))
        };
        assert_report(&sandbox, profile, is_limited);
    }
}
