//! Python programs, from the accuracy benchmark.

use crate::common::{Sandbox, repository, run};
use crate::{assert_report, leads};

#[test]
fn a_loader_in_another_process_and_a_product_in_a_pool_are_found_with_no_options() {
    let (sandbox, script) = (Sandbox::new(), repository("benches/accuracy/cases/python.py"));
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
