//! Judges the instrument on the program at hand. With nothing sped up, slow motion must take exactly `k` times as long
//! as native speed. What is left over widens every interval, and too much of it withholds the gains.

use super::math::{TAIL, critical_value};
use super::ratio::{self, Cell, Measure, Sample, UNKNOWN_ERROR};
use super::stalls::Paired;
use super::windows::{Point, Sums, Treatment};
use crate::record::{Health, Metric};
use crate::report::Check;

/// An error of the instrument that is proved, and likely to be beyond this many percent, leaves no gain worth quoting.
const MOST_ERROR: f64 = 15.0;
/// A smaller shortfall is no sign of pacing.
const LEAST_SHORTFALL: f64 = 4.0;
/// The chance that noise alone shows that much. It is small because the check is read again and again.
const FALSE_ALARM: f64 = 0.002;
/// Without any idleness, a program is paced only if slow motion had at most this part of its effect.
const UNMOVED: f64 = 0.1;
/// Threads that the profiler cannot slow may take this much of a core.
const MOST_UNSLOWED: f64 = 0.1;
/// On real programs, the check's error deviates by this fraction...
const USUAL_ERROR: f64 = 0.08;
/// ...and a gain can be off by this part of itself however well the check went.
const UNSEEN: f64 = 0.06;

/// The one allowance for the instrument: the fraction by which it may misjudge any part of the time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Doubt {
    /// All of it.
    pub whole: f64,
    /// The part that the check has measured.
    pub seen: f64,
}

impl Doubt {
    /// Where nothing but this `error` is known against a figure.
    pub fn with_error(error: f64) -> Doubt {
        Doubt { whole: UNSEEN.hypot(error), seen: error }
    }

    /// How far the truth may be from a gain. An error in code that limits the program on only one side of the comparison does not
    /// shrink with the gain, hence the floor.
    pub fn margin(self, gain: f64, speedup: u8) -> f64 {
        (self.whole * gain).hypot(self.seen * f64::from(speedup) / 2.0)
    }
}

/// What an error is likely to be that was measured with this standard `error`, and how well that is known. A noisy check says little.
fn likely(measured: f64, error: f64) -> (f64, f64) {
    let usual = USUAL_ERROR.powi(2).max(measured * measured - error * error);
    let weight = usual / (usual + error * error);
    (weight * measured, weight.sqrt() * error)
}

/// The part of the baselines' level by a measure that is slow motion's own doing. One that is within the allowance may have any cause.
pub fn excess(by: Measure, paired: &Paired) -> f64 {
    let excess = measure(by, paired).map(|(cell, _)| likely(cell.gain / 100.0, cell.error / 100.0).0);
    excess.filter(|&excess| excess > UNSEEN).map_or(0.0, |excess| excess.min(0.5))
}

/// How far a progress point's gains can be trusted.
#[derive(Clone, Debug, PartialEq)]
pub enum Trust {
    /// They may be off by this much, which is nothing for a profile that had no check.
    Within(Doubt),
    /// The clock, or a stranger, sets the rate of visits.
    Paced,
    /// The instrument does not work here, for the reason and with the remedy given.
    Failed(String),
}

impl Trust {
    /// None at all, if the runs gave a reason to withhold their gains.
    pub fn unless_withheld(self, health: &Health) -> Trust {
        health.withheld.first().cloned().map_or(self, Trust::Failed)
    }
}

/// What the checks show.
pub struct Judgement {
    pub trust: Trust,
    pub check: Option<Check>,
    /// How many times longer the profiler's own cost made them.
    pub lengthening: f64,
}

impl Judgement {
    /// Whether a part of the time was not slowed, as when clients outside the run set the pace.
    pub fn falls_short(&self) -> bool {
        !matches!(self.trust, Trust::Within(_)) && self.check.is_some_and(|check| check.measured < check.slowdown)
    }
}

/// The gain that the checks show against the baselines, with its degrees of freedom.
fn measure(measure: Measure, paired: &Paired) -> Option<(Cell, f64)> {
    let sample = Sample { contrasts: paired.contrasts.get(&Treatment::Check)?, to_whole_run: false };
    let measured = ratio::measure(measure, &[sample], &paired.baselines).remove(0);
    Some((*measured.cells.iter().max_by_key(|cell| cell.experiments)?, measured.freedom))
}

pub fn judge(
    point: &Point,
    paired: &Paired,
    &Health { unslowed, inflatable, start_up, following, .. }: &Health,
) -> Judgement {
    let Some(slowdown) = point.slowdown else {
        return Judgement { trust: Trust::Within(Doubt::default()), check: None, lengthening: 1.0 };
    };
    let Some((cell, freedom)) = measure(Measure::COST_PER_VISIT, paired) else {
        let doubt = Doubt { whole: UNKNOWN_ERROR / 100.0, seen: UNKNOWN_ERROR / 100.0 };
        return Judgement { trust: Trust::Within(doubt), check: None, lengthening: 1.0 };
    };
    let checks = &paired.contrasts[&Treatment::Check];
    let (native, slowed) = checks.iter().fold(Default::default(), |(native, slowed): (Sums, Sums), contrast| {
        (native + contrast.window.sums, slowed + contrast.base)
    });
    // The native cost over the virtual one, and what it takes to prove it off 1 either way.
    let (ratio, error) = (1.0 - cell.gain / 100.0, cell.error / 100.0);
    let work = if point.is_whole_run() { slowed.visits } else { slowed.work_ns };
    let (excuse, unresolved) = own_cost_in_checks(ratio, start_up + following, work / slowed.virtual_ns);
    let (ratio, error) = (ratio / excuse, error / excuse);
    let reach = |tail| (critical_value(tail, freedom) * error / ratio.max(1.0)).exp();
    let (measured, margin) = (slowdown / ratio.max(f64::EPSILON), reach(TAIL));
    let (size, spread) = likely(ratio - 1.0, error);
    let (seen, excess_work) = (size.hypot(spread) + unresolved, excess_work(point, paired));
    let doubt = Doubt { whole: UNSEEN.hypot(seen).hypot(excess_work / 100.0).hypot(inflatable / 2.0), seen };
    let check = Check {
        slowdown,
        measured,
        low: measured / margin,
        high: measured * margin,
        doubt: 100.0 * doubt.whole,
        excess_work,
        inflatable: 100.0 * inflatable,
        experiments: cell.experiments,
    };

    let is_idle_enough = native.idle_ns / native.real_ns > (1.0 - 1.0 / ratio) / 2.0;
    let is_unmoved = measured - 1.0 < UNMOVED * (slowdown - 1.0);
    let falls_short = ratio / reach(FALSE_ALARM) > 1.0 + LEAST_SHORTFALL / 100.0;
    let has_failed = 100.0 * size.abs() > MOST_ERROR && ratio.max(ratio.recip()) > reach(FALSE_ALARM);
    let found = format!("Slow motion should have made it {slowdown:.2} times slower, and made it {measured:.2}");
    let trust = if point.metric == Metric::Throughput && falls_short && (is_idle_enough || is_unmoved) {
        Trust::Paced
    } else if unslowed > MOST_UNSLOWED {
        Trust::Failed(format!(
            "Threads that the profiler cannot reach took {:.0}% of a core. Unless profiling stopped in their process, they come from a raw clone or from dlmopen: start them with pthread_create, or load their library with dlopen.",
            100.0 * unslowed
        ))
    } else if has_failed {
        let cause = if ratio > 1.0 { cause_of_shortfall(point) } else { cause_of_excess(point) };
        Trust::Failed(format!("{found}. {cause}"))
    } else {
        Trust::Within(doubt)
    };
    Judgement { trust, check: Some(check), lengthening: excuse }
}

/// By what factor the profiler's own cost, in new programs and at launches on a device, explains a `ratio` above 1, and the doubt that this leaves.
///
/// A check has no padding to hide that cost in. It lengthens the work in proportion if those threads set the pace, and
/// not at all if they do not. A ratio between the two is in doubt by its distance from the nearer.
fn own_cost_in_checks(ratio: f64, cost: f64, work_per_time: f64) -> (f64, f64) {
    let most = 1.0 + cost * work_per_time.min(1.0);
    let excuse = ratio.min(most).max(1.0);
    (excuse, (most / excuse).min(excuse) - 1.0)
}

/// The percent by which work per time is higher in the baselines than in the checks, as far as that is beyond its standard error.
///
/// Slow motion takes no work away, so a shortfall says only that the ticks of the checks took a spin for work.
fn excess_work(point: &Point, paired: &Paired) -> f64 {
    let shows_work = paired.baselines.iter().flatten().map(|it| it.sums).sum::<Sums>().shows_work();
    let busier = measure(Measure::TIME_PER_WORK, paired).filter(|_| point.metric == Metric::Throughput && shows_work);
    busier.map_or(0.0, |(cell, _)| (-cell.gain - cell.error).max(0.0))
}

fn cause_of_shortfall(point: &Point) -> &'static str {
    match point.metric {
        Metric::Throughput => {
            "Part of its time cannot be slowed: probably a process outside the run, work that ends by the clock, or a wait or convoy that the profiler does not see. Start every process under the profiler, and give the program a fixed amount of work."
        }
        Metric::Latency | Metric::Tail(_) => {
            "Part of a request's time cannot be slowed: probably a process outside the run, or marks of coz.h that lie close to other calls. Start every process under the profiler, and mark requests with ROCPROFSYS_CAUSAL_BEGIN and END."
        }
    }
}

fn cause_of_excess(point: &Point) -> &'static str {
    match point.metric {
        Metric::Throughput => {
            "It behaves otherwise when slowed: probably a client outside the run, threads that spin unseen or fall into a convoy, or other programs on its cores or in its caches. Start every process under the profiler, on an idle machine, with perf events allowed; or try a gentler --slowdown."
        }
        Metric::Latency | Metric::Tail(_) => {
            "Requests probably arrive at a rate that was not slowed, and queue. Start the client under the profiler too, or try a gentler --slowdown."
        }
    }
}

pub fn warning(name: &str, trust: &Trust) -> Option<String> {
    match trust {
        Trust::Within(_) => None,
        Trust::Paced => Some(format!(
            "'{name}' is paced by real time (a frame deadline, a fixed-rate client, a fixed running time): slowing the \
             program down did not slow it as much. No throughput gain is quoted. Remove the limit, or mark the work \
             with a begin and an end to measure its latency."
        )),
        Trust::Failed(reason) => {
            Some(format!("No gain is quoted for '{name}', because the profiler failed its own check. {reason}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_own_cost_excuses_no_more_of_a_slow_check_than_it_can_have_caused() {
        let left = |ratio: f64, start_up, work_per_time| ratio / own_cost_in_checks(ratio, start_up, work_per_time).0;
        assert_eq!([left(1.5, 0.5, 1.0), left(1.25, 0.5, 4.0), left(0.8, 0.5, 1.0)], [1.0, 1.0, 0.8]);
        assert_eq!([left(2.25, 0.5, 4.0), left(1.5, 0.0, 1.0), left(2.5, 1.0, 0.25)], [1.5, 1.5, 2.0]);
        assert_eq!([1.0, 1.25, 1.6, 2.0].map(|ratio| own_cost_in_checks(ratio, 1.0, 1.0).1), [0.0, 0.25, 0.25, 0.0]);
    }
}
