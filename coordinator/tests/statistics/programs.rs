//! The simulated programs. In each, the first line is the one of interest.

use crate::curves::{Line, Phase, Program};
use causal_analysis::record::Metric;

/// On the critical path.
pub fn critical(load: f64) -> Line {
    Line { load, saving: |removed| removed }
}

/// Off the critical path.
pub fn hidden(load: f64) -> Line {
    Line { load, saving: |_| 0.0 }
}

/// A steady program on a machine with 2% noise, 10% drift and a stall in one window of 30.
pub fn steady(lines: &[Line]) -> Program {
    Program {
        lines: lines.to_vec(),
        phases: vec![Phase { unit_ms: 3.0, lasts_ms: (1e9, 1e9) }],
        noise: 0.02,
        stall_chance: 1.0 / 30.0,
        engine_error: 0.0,
        paced: false,
        reports_work: true,
        metric: Metric::Throughput,
    }
}

/// With 20% noise that nothing explains.
pub fn noisy(lines: &[Line]) -> Program {
    Program { noise: 0.2, reports_work: false, ..steady(lines) }
}

/// Seventeen hot lines on two threads. The hottest is worth nothing.
pub fn haystack() -> Vec<Line> {
    let small = (0..13).map(|index| critical(0.025 + 0.0035 * f64::from(index)));
    [critical(0.28), hidden(0.38), hidden(0.22), critical(0.12)].into_iter().chain(small).collect()
}

/// Twelve hot lines, none of which matters.
pub fn futile() -> Vec<Line> {
    (1..=12).map(|index| hidden(0.8 / f64::from(index))).collect()
}

/// Two threads at a barrier: the slower pays up to a speedup of 30%.
pub fn knee() -> Vec<Line> {
    vec![Line { load: 1.0, saving: |removed| removed.min(0.3) }, hidden(0.7)]
}

/// A smooth curve that none of the fitted shapes matches.
pub fn rounded() -> Vec<Line> {
    vec![Line { load: 0.8, saving: |removed| 0.3 * (1.0 - (-removed / 0.3).exp()) }, critical(0.1), hidden(0.5)]
}

/// Speeding the first line up adds contention.
pub fn contended() -> Vec<Line> {
    vec![Line { load: 0.6, saving: |removed| -0.5 * removed }, critical(0.3)]
}

/// Two phases that last about as long, whose units differ fourfold.
pub fn phased(lines: &[Line], lasts_ms: (f64, f64)) -> Program {
    Program { phases: vec![Phase { unit_ms: 4.0, lasts_ms }, Phase { unit_ms: 1.0, lasts_ms }], ..steady(lines) }
}

/// A collector that stops all progress for 40 ms in about every 250.
pub fn bimodal() -> Program {
    let collecting = Phase { unit_ms: 40.0, lasts_ms: (40.0, 40.0) };
    Program { phases: vec![Phase { unit_ms: 1.0, lasts_ms: (100.0, 300.0) }, collecting], ..steady(&[critical(0.8)]) }
}
