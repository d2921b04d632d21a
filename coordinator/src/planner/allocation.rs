//! Shares the experiments out among targets, and tells when the leaders are known well enough.
//!
//! Gains here are points at the reference speedup.

use super::Candidate;
use super::evidence::{Belief, Beliefs, Evidence};
use causal_analysis::estimate::REFERENCE_SPEEDUP;
use causal_analysis::record::{Metric, Target};
use causal_analysis::report::Verdict;

/// A target with less load could gain under half a point...
const COLD_LOAD: f64 = 0.01;
/// ...but is still tried if it has this part of the hottest one's, as when the user chose a cold scope.
const COLD_SHARE: f64 = 0.05;
/// A line that a function stands for needs only this part of that load.
const COLD_LINE: f64 = 0.5;
/// Only this many of the hottest are considered, which bounds the cost of a step.
const MOST_CONTENDERS: usize = 256;
/// The results that a user acts on.
const LEADERS: usize = 3;
/// A leader's interval is believed after this many experiments.
const LEAST_EXPERIMENTS: usize = 4;

/// A target's weight is the sum of these. It could be the best:
const PROMISE_WEIGHT: f64 = 6.0;
/// It is hot, so the user will want to know about it even if it is worth nothing:
const HEAT_WEIGHT: f64 = 2.5;
/// It is one of so many hottest, and has no verdict though another target has one:
const HOTTEST: usize = 2;
const UNDECIDED_WEIGHT: f64 = 9.0;
/// It is first, second or third:
const PLACE_WEIGHTS: [f64; LEADERS] = [4.0, 1.5, 1.0];
/// It is a leader whose interval is wider than was asked for:
const IMPRECISE_WEIGHT: f64 = 6.0;
/// It may have been written off by an accident:
const LEAST_WEIGHT: f64 = 0.4;
/// It is one of so many hottest lines of a leading function:
const REFINED_LINES: usize = 4;
const REFINED_WEIGHT: f64 = 3.0;
/// Any other line that a function stands for keeps this part of its weight.
const WAITING_FACTOR: f64 = 0.02;

/// A leader with this many experiments and an interval within so many points, or such a part of its gain...
const WELL_KNOWN: (usize, f64, f64) = (32, 1.5, 0.06);
/// ...keeps this part of its weight, so that a long run goes on to the others.
const WELL_KNOWN_FACTOR: f64 = 0.15;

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
            belief.high().max(HIDDEN * hope / (belief.experiments as f64).powi(2)).clamp(0.0, self.ceiling(metric))
        })
    }
}

/// A contender's claim on the experiments.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub weight: f64,
    /// It is among the best, with a clear gain, so its curve is wanted.
    pub leading: bool,
}

/// The candidates that could matter, hottest first.
pub fn contenders(candidates: &[Candidate], has_latency: bool) -> Vec<Contender> {
    let hottest = candidates.iter().map(|candidate| candidate.load).fold(0.0, f64::max);
    let least = if has_latency { 0.0 } else { COLD_LOAD.min(COLD_SHARE * hottest) };
    let mut warm: Vec<&Candidate> = candidates
        .iter()
        .filter(|candidate| candidate.load >= least * if candidate.within.is_some() { COLD_LINE } else { 1.0 })
        .collect();
    let hotter = |a: &&Candidate, b: &&Candidate| b.load.total_cmp(&a.load).then_with(|| a.target.cmp(&b.target));
    if warm.len() > MOST_CONTENDERS {
        warm.select_nth_unstable_by(MOST_CONTENDERS, hotter);
        warm.truncate(MOST_CONTENDERS);
    }
    warm.sort_unstable_by(hotter);
    let heat = |load| if hottest > 0.0 { load / hottest } else { 1.0 };
    warm.into_iter()
        .map(|&Candidate { ref target, load, ref within, is_absent }| Contender {
            target: target.clone(),
            heat: heat(load),
            load,
            within: within.clone(),
            is_absent,
        })
        .collect()
}

/// Each contender's largest claim over the progress points.
pub fn shares(contenders: &[Contender], evidence: &Evidence, precision: Option<f64>) -> Vec<Share> {
    let mut shares = vec![Share::default(); contenders.len()];
    let nothing_known = [Beliefs::default()];
    let points = if evidence.points().is_empty() { &nothing_known } else { evidence.points() };
    for point in points {
        let beliefs = beliefs_about(contenders, point);
        let promises: Vec<f64> =
            contenders.iter().zip(&beliefs).map(|(c, belief)| c.promise(point.metric, *belief)).collect();
        let best = promises.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let weigh = |(contender, promise): (&Contender, &f64)| {
            let least = LEAST_WEIGHT * (contender.heat / COLD_SHARE).clamp(0.1, 1.0);
            PROMISE_WEIGHT * (promise / best).powi(2) + HEAT_WEIGHT * contender.heat.powi(2) + least
        };
        let mut weights: Vec<f64> = contenders.iter().zip(&promises).map(weigh).collect();
        for ((index, belief), place_weight) in
            leaders(contenders, &beliefs, point.metric).into_iter().zip(PLACE_WEIGHTS)
        {
            let imprecise = precision.is_some_and(|precision| !is_within(belief, precision));
            weights[index] += place_weight;
            if is_well_known(belief) {
                weights[index] *= WELL_KNOWN_FACTOR;
            }
            weights[index] += if imprecise { IMPRECISE_WEIGHT } else { 0.0 };
            shares[index].leading |= belief.low() > 0.0 && belief.verdict != Verdict::NoEffect;
        }
        let has_verdict = |belief: &Option<&Belief>, verdict| belief.is_some_and(|belief| belief.verdict == verdict);
        if beliefs.iter().any(|belief| has_verdict(belief, Verdict::WorthOptimising)) {
            let hottest = (0..contenders.len()).filter(|&index| contenders[index].within.is_none()).take(HOTTEST);
            for index in hottest.filter(|&index| has_verdict(&beliefs[index], Verdict::NotEnoughData)) {
                weights[index] += UNDECIDED_WEIGHT * contenders[index].heat;
            }
        }
        for (share, weight) in shares.iter_mut().zip(weights) {
            share.weight = share.weight.max(weight);
        }
    }
    refine(contenders, &mut shares);
    shares
}

/// Once there are leaders, gives their hottest lines a turn, and the hottest lines of all. The others wait.
fn refine(contenders: &[Contender], shares: &mut [Share]) {
    let leaders: Vec<_> =
        contenders.iter().zip(&*shares).filter(|(_, share)| share.leading).map(|(leader, _)| &leader.target).collect();
    let (mut refined, mut hottest) = (vec![0; leaders.len()], if leaders.is_empty() { 0 } else { REFINED_LINES });
    for (function, share) in
        contenders.iter().zip(shares).filter_map(|(line, share)| Some((line.within.as_ref()?, share)))
    {
        match leaders.iter().position(|&leader| leader == function).filter(|&leader| refined[leader] < REFINED_LINES) {
            Some(leader) => {
                refined[leader] += 1;
                // Leaders are in order of heat.
                share.weight = share.weight.max(REFINED_WEIGHT / (1 + leader) as f64);
            }
            None if hottest > 0 => (hottest, share.weight) = (hottest - 1, share.weight.max(REFINED_WEIGHT)),
            None => share.weight *= WAITING_FACTOR,
        }
    }
}

/// Whether the leaders are known to within `precision`, and no other contender may be better than the first.
pub fn is_precise(contenders: &[Contender], points: &[Beliefs], precision: f64) -> bool {
    let is_settled = |point: &Beliefs| {
        let beliefs = beliefs_about(contenders, point);
        let leaders = leaders(contenders, &beliefs, point.metric);
        let Some(assured) = leaders.iter().map(|(_, belief)| belief.low()).reduce(f64::max) else { return false };
        let is_no_threat = |(contender, belief): (&Contender, &Option<&Belief>)| {
            contender.within.is_some()
                || contender.promise(point.metric, *belief) <= assured.max(precision)
                || belief.is_some_and(|belief| is_within(belief, precision))
        };
        leaders.iter().all(|(_, belief)| is_within(belief, precision))
            && contenders.iter().zip(&beliefs).all(is_no_threat)
    };
    // A point that is paced, or fails its check, has no gain to sharpen.
    !points.is_empty() && points.iter().all(|point| point.is_withheld || is_settled(point))
}

fn is_well_known(belief: &Belief) -> bool {
    let (experiments, points, share) = WELL_KNOWN;
    belief.experiments >= experiments && is_within(belief, points.max(share * belief.quoted.gain))
}

fn is_within(belief: &Belief, precision: f64) -> bool {
    let quoted = belief.quoted;
    belief.experiments >= LEAST_EXPERIMENTS && (quoted.gain - quoted.low).max(quoted.high - quoted.gain) <= precision
}

fn beliefs_about<'a>(contenders: &[Contender], point: &'a Beliefs) -> Vec<Option<&'a Belief>> {
    contenders.iter().map(|contender| point.targets.get(&contender.target)).collect()
}

/// The best few, by index. Among equals, a well-measured target comes before a lucky one.
fn leaders<'a>(contenders: &[Contender], beliefs: &[Option<&'a Belief>], metric: Metric) -> Vec<(usize, &'a Belief)> {
    let mut known: Vec<(usize, &Belief)> =
        beliefs.iter().enumerate().filter_map(|(index, b)| Some((index, (*b)?))).collect();
    let merit = |&(index, belief): &(usize, &Belief)| {
        belief.low().midpoint(belief.gain()).min(contenders[index].ceiling(metric))
    };
    known.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
    known.truncate(LEADERS);
    known
}
