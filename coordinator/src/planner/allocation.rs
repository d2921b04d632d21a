//! Shares the experiments out among regions and targets, and tells when the leaders are known well enough.
//!
//! Gains here are points at the reference speedup.

use super::Candidate;
use super::evidence::{Belief, Beliefs};
use causal_analysis::estimate::REFERENCE_SPEEDUP;
use causal_analysis::record::{Metric, Target, TargetKind};
use causal_analysis::report::{Basis, Verdict};

/// A candidate with less load could gain under half a point...
const COLD_LOAD: f64 = 0.01;
/// ...but is still tried if it has this part of the hottest one's, as when the user chose a cold scope.
const COLD_SHARE: f64 = 0.05;
/// Only this many of the hottest are considered, which bounds the cost of a step.
const MOST_CONTENDERS: usize = 256;
/// The results that a user acts on.
pub const LEADERS: usize = 3;
/// A leader's interval is believed after this many experiments.
const LEAST_EXPERIMENTS: usize = 4;
/// Beside the one that may gain most, a contender has this much weight for being the hottest: a hot line that is worth nothing is an answer too.
const HEAT_WEIGHT: f64 = 0.4;
/// A contender that waits for its turn keeps this part of its weight.
pub const WAITING: f64 = 0.02;

/// A candidate that could matter.
pub struct Contender {
    pub target: Target,
    /// Its load over the hottest one's.
    heat: f64,
    load: f64,
    within: Option<Target>,
    pub is_absent: bool,
}

impl Contender {
    pub fn is_region(&self) -> bool {
        self.target.kind == TargetKind::Region
    }

    /// The most that it could gain. Load sets no such limit on latency.
    fn ceiling(&self, metric: Metric) -> f64 {
        let share = if metric == Metric::Throughput { self.load.min(1.0) } else { 1.0 };
        share * f64::from(REFERENCE_SPEEDUP)
    }

    /// The most that it might gain, by what is known.
    fn promise(&self, metric: Metric, belief: Option<&Belief>) -> f64 {
        /// A stall can hide any gain, so this part of the ceiling stays possible, divided by the experiments squared.
        const HIDDEN: f64 = 0.5;
        // Hotter code is the better bet for latency too.
        let hope =
            if metric == Metric::Throughput { self.ceiling(metric) } else { self.ceiling(metric) * self.heat.sqrt() };
        belief.map_or(hope, |belief| {
            let hidden =
                if belief.basis == Basis::Measured { HIDDEN / (belief.experiments as f64).powi(2) } else { 0.0 };
            belief.high().max(hidden * hope).clamp(0.0, self.ceiling(metric))
        })
    }
}

/// A contender's claim on the experiments.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub weight: f64,
    /// Its curve is wanted: it leads with a clear gain, or is a region that gains or probably loses.
    pub leading: bool,
}

/// The candidates that could matter, hottest first.
pub fn contenders(candidates: &[Candidate], has_latency: bool) -> Vec<Contender> {
    let hottest = |are_regions: bool| {
        let alike = candidates.iter().filter(|it| (it.target.kind == TargetKind::Region) == are_regions);
        alike.map(|candidate| candidate.load).fold(f64::MIN_POSITIVE, f64::max)
    };
    let hottest = [false, true].map(hottest);
    let contender = |&Candidate { ref target, load, ref within, is_absent }| Contender {
        heat: load / hottest[usize::from(target.kind == TargetKind::Region)],
        target: target.clone(),
        load,
        within: within.clone(),
        is_absent,
    };
    let is_warm = |it: &Contender| {
        // A region that small is known better by the limit that its load sets than by a few windows.
        let cold_load = if it.is_region() { COLD_SHARE } else { COLD_LOAD };
        has_latency || it.load >= cold_load || it.heat >= COLD_SHARE || it.heat == 0.0
    };
    let mut warm: Vec<_> = candidates.iter().map(contender).filter(is_warm).collect();
    warm.sort_unstable_by(|a, b| b.load.total_cmp(&a.load).then_with(|| a.target.cmp(&b.target)));
    warm.truncate(MOST_CONTENDERS);
    warm
}

/// Each contender's largest claim over the progress points.
pub fn shares(contenders: &[Contender], points: &[Beliefs], precision: Option<f64>) -> Vec<Share> {
    let mut shares = vec![Share::default(); contenders.len()];
    let nothing_known = [Beliefs::default()];
    let has_regions = contenders.iter().any(Contender::is_region);
    for point in if points.is_empty() { &nothing_known } else { points } {
        let beliefs = beliefs_about(contenders, point);
        let promises: Vec<f64> =
            contenders.iter().zip(&beliefs).map(|(c, belief)| c.promise(point.metric, *belief)).collect();
        let best = promises.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let leaders = leaders(contenders, &beliefs, point.metric);
        let gains = |index: usize| beliefs[index].is_some_and(|it| it.low() > 0.0 && it.verdict != Verdict::NoEffect);
        for (index, (contender, share)) in contenders.iter().zip(&mut shares).enumerate() {
            let (place, promise) = (leaders.iter().position(|&leader| leader == index), promises[index] / best);
            let own = (promise * promise).max(HEAT_WEIGHT * contender.heat).max(WAITING);
            let is_imprecise = precision.zip(beliefs[index]).is_some_and(|(most, belief)| !is_within(belief, most));
            let as_leader = place.map_or(0.0, |place| 1.0 / (1 + place) as f64 + f64::from(is_imprecise));
            let is_within_leader = |function: &Target| leaders.iter().any(|&it| contenders[it].target == *function);
            let weight = match contender.target.kind {
                TargetKind::Region => promise.max(HEAT_WEIGHT * contender.heat),
                // Its regions price it. Its own experiments confirm that, which they can do only if it may gain much.
                TargetKind::Line | TargetKind::Function | TargetKind::Kernel if has_regions => match beliefs[index] {
                    Some(belief) if belief.basis == Basis::Split => promise,
                    Some(_) => as_leader * promise.max(HEAT_WEIGHT) * HEAT_WEIGHT,
                    None if point.lacks_prices && contender.within.is_none() => own,
                    None => 0.0,
                },
                _ if contender.within.as_ref().is_some_and(|function| !is_within_leader(function)) => WAITING * own,
                _ => own + as_leader,
            };
            share.weight = share.weight.max(weight);
            let loses = contender.is_region() && beliefs[index].is_some_and(|it| it.gain() + it.high() < 0.0);
            share.leading |= loses || (gains(index) && (place.is_some() || contender.is_region()));
        }
    }
    shares
}

/// Whether each leader is known to within the `precision` for its gain, and no other contender may be better than the first.
pub fn is_precise(contenders: &[Contender], points: &[Beliefs], precision: impl Fn(f64) -> f64) -> bool {
    let is_known = |belief: &Belief| is_within(belief, precision(belief.gain()));
    let is_settled = |point: &Beliefs| {
        let beliefs = beliefs_about(contenders, point);
        let leaders = leaders(contenders, &beliefs, point.metric).into_iter().filter_map(|index| beliefs[index]);
        let leaders: Vec<_> = leaders.collect();
        let Some(assured) = leaders.iter().map(|belief| belief.low()).reduce(f64::max) else { return false };
        let is_no_threat = |(contender, belief): (&Contender, &Option<&Belief>)| {
            contender.within.is_some()
                || contender.promise(point.metric, *belief) <= assured.max(precision(assured))
                || belief.is_some_and(|it| is_known(it) || it.in_load_generator || contender.is_region())
        };
        leaders.into_iter().all(is_known) && contenders.iter().zip(&beliefs).all(is_no_threat)
    };
    // A point that is paced, or fails its check, has no gain to sharpen.
    !points.is_empty() && points.iter().all(|point| point.is_withheld || is_settled(point))
}

fn is_within(belief: &Belief, precision: f64) -> bool {
    belief.experiments >= LEAST_EXPERIMENTS && belief.noise() <= precision
}

fn beliefs_about<'a>(contenders: &[Contender], point: &'a Beliefs) -> Vec<Option<&'a Belief>> {
    contenders.iter().map(|contender| point.targets.get(&contender.target)).collect()
}

/// The indices of the best few targets. Among equals, a well-measured one comes before a lucky one. But a price that has not been
/// confirmed counts for the most that it may be.
fn leaders(contenders: &[Contender], beliefs: &[Option<&Belief>], metric: Metric) -> Vec<usize> {
    let merit = |index: usize| {
        let belief = beliefs[index].filter(|it| !it.in_load_generator && !contenders[index].is_region())?;
        let merit = if belief.basis == Basis::WorkedOut { belief.high() } else { belief.low().midpoint(belief.gain()) };
        Some((index, merit.min(contenders[index].ceiling(metric))))
    };
    let mut known: Vec<_> = (0..contenders.len()).filter_map(merit).collect();
    known.sort_by(|a, b| b.1.total_cmp(&a.1));
    known.into_iter().take(LEADERS).map(|(index, _)| index).collect()
}
