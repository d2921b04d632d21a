//! Reads the placebos. Pausing everything speeds nothing up, so a gain then means that real time sets the pace.

use super::math::{TAIL, critical_value};
use super::ratio::{self, Measure, Sample};
use super::stalls::Paired;
use super::windows::{Point, Treatment};
use crate::record::Metric;
use crate::report::CurvePoint;

/// The false gain, in points, that a healthy program may show.
const HEALTHY: f64 = 4.0;
/// The chance that noise alone proves a program paced. It is small because doubt brings more placebos and more looks.
const FALSE_ALARM: f64 = 0.0005;
/// A paced program shows at least this part of the pause as a gain: all of it, unless it runs out of slack.
const PACED_SHARE: f64 = 0.25;

/// What the placebos show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Nothing is amiss, or no placebo was run.
    Free,
    /// It looks paced, but the evidence is thin.
    Doubtful,
    /// The placebos clearly moved it, though not as pacing would.
    Disturbed,
    /// Real time sets the rate of visits.
    Paced,
}

/// The conclusion, and the false gain in the rate of visits.
pub fn judge(metric: Metric, paired: &Paired) -> (Pace, Option<CurvePoint>) {
    let Some(contrasts) = paired.contrasts.get(&Treatment::Placebo) else { return (Pace::Free, None) };
    let sample = Sample { contrasts, to_whole_run: false };
    let measured = ratio::measure(Measure::TIME_PER_VISIT, &[sample], &paired.baselines).remove(0);
    let Some(cell) = measured.cells.iter().max_by_key(|cell| cell.experiments) else { return (Pace::Free, None) };

    let margin = |tail| critical_value(tail, measured.freedom) * cell.error;
    let certain = cell.experiments >= 2 && cell.gain.abs() - margin(FALSE_ALARM) > HEALTHY;
    let large = cell.gain > PACED_SHARE * f64::from(cell.speedup);
    let (low, high) = (cell.gain - margin(TAIL), cell.gain + margin(TAIL));
    let pace = match (certain, large) {
        (true, true) => Pace::Paced,
        (true, false) => Pace::Disturbed,
        (false, true) if low > HEALTHY && metric == Metric::Throughput => Pace::Doubtful,
        _ => Pace::Free,
    };
    let (speedup, gain, experiments) = (cell.speedup, cell.gain, cell.experiments);
    (pace, Some(CurvePoint { speedup, gain, low, high, measured: gain, experiments }))
}

pub fn warning(point: &Point, pace: Pace, placebo: Option<CurvePoint>) -> Option<String> {
    let (name, gain) = (point.name, placebo?.gain);
    Some(match (pace, point.metric) {
        (Pace::Free, _) => return None,
        (Pace::Paced, Metric::Throughput) => format!(
            "'{name}' is paced by real time (a frame deadline, a fixed-rate client), or has a wait that was misread: \
             a placebo that speeds nothing up shows a gain of {gain:.0}%. No throughput gain is quoted. Remove the \
             rate limit, or mark the work with a begin and an end to measure its latency."
        ),
        (Pace::Paced, Metric::Latency) => format!(
            "Requests to '{name}' arrive at a fixed rate that experiments do not slow, so latency gains miss the \
             shorter queue. Run the client under the profiler too."
        ),
        (Pace::Doubtful, _) => format!(
            "'{name}' may be paced by real time: a placebo that speeds nothing up shows a gain of {gain:.0}%. Run for \
             longer to settle it."
        ),
        (Pace::Disturbed, _) => format!(
            "A placebo that speeds nothing up shows a gain of {gain:.0}% in the rate of '{name}', so its results may \
             be off by about as much. Part of the program follows real time, or has a wait that was misread."
        ),
    })
}
