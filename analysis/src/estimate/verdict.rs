//! Allows for the check in one target's curve, and gives it a verdict, advice in words and the bound that ranks it.

use super::REFERENCE_SPEEDUP;
use super::check::{Doubt, Trust};
use super::curve::{Curve, Lack};
use super::shape::Knee;
use crate::report::{Basis, CurvePoint, Finding, NextLimit, Shape, Verdict};
use crate::words::{self, count, percent};

/// At the reference speedup, a gain must be proved above this many points to be worth anything...
const WORTHWHILE: f64 = 1.0;
/// ...a loss must be proved beyond this many to be harmful...
const HARMFUL: f64 = 2.0;
/// ...and an interval within these limits shows no effect. The ranges overlap, so enough data always decide.
const NEGLIGIBLE: (f64, f64) = (-4.0, 2.0);
/// One window may be an accident, however far it stands out.
const LEAST_EXPERIMENTS: usize = 2;
/// It takes this many to prove a gain beyond the time removed. A few may have met a change of phase.
const LEAST_TO_EXCEED: usize = 4;
/// A target's load may be this many times what was measured, and this much more.
const ROOM: (f64, f64) = (1.2, 0.01);

/// What holds for all the targets of a progress point.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// What a gain is a fall in.
    pub measure: &'static str,
    pub trust: &'a Trust,
    /// The speedup at which they are compared.
    pub reference: f64,
    /// What no gain can pass.
    pub limit: Option<&'a NextLimit>,
}

impl Context<'_> {
    fn limited(&self, point: CurvePoint) -> CurvePoint {
        self.limit.map_or(point, |limit| limit.cap(point))
    }
}

/// Results are listed by this first.
pub fn precedence(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::WorthOptimising => 0,
        Verdict::SmallGain | Verdict::NotEnoughData => 1,
        Verdict::NoEffect => 2,
        Verdict::Harmful => 3,
        Verdict::Paced | Verdict::Withheld => 4,
    }
}

/// The finding, without the target's description, and the least gain to expect at the reference speedup.
pub fn conclude(curve: &Result<Curve, Lack>, context: &Context) -> (Finding, f64) {
    let bare = |verdict, advice: &str| {
        let (busy, basis) = curve.as_ref().map_or_else(|_| Default::default(), |curve| (curve.load, curve.basis));
        let busy = busy.map(|load| 100.0 * load);
        (Finding { verdict, advice: advice.to_owned(), busy, basis, ..Finding::default() }, f64::NEG_INFINITY)
    };
    let (doubt, curve) = match (context.trust, curve) {
        (Trust::Paced, _) => {
            return bare(
                Verdict::Paced,
                "Real time sets the program's pace, so making this faster adds no throughput.",
            );
        }
        (Trust::Failed(reason), _) => return bare(Verdict::Withheld, reason),
        (_, Err((verdict, advice))) => return bare(*verdict, advice),
        (Trust::Within(doubt), Ok(curve)) => (*doubt, curve),
    };
    let points = || curve.points.iter().map(|&point| context.limited(allowed_for(point, curve, doubt)));
    let (noise, headline) = (curve.headline(), context.limited(allowed_for(curve.headline(), curve, doubt)));
    let doubted = margin(noise, curve, doubt);
    let verdict = judge(&headline, widened(curve.strict, noise.gain, doubted), curve);
    let (shape, knee) = match shape_of(curve, verdict) {
        (_, knee) if verdict == Verdict::WorthOptimising && context.limit.is_some_and(|it| it.room() < noise.gain) => {
            let reached = knee.map_or(f64::from(noise.speedup), |knee| knee.speedup) * headline.gain / noise.gain;
            (Shape::Knee, Some(Knee { speedup: reached, later_slope: 0.0, at_most: false }))
        }
        own => own,
    };
    let reach = curve.load.filter(|&load| load > 0.0 && !headline.is_capped());
    let reach = reach.map(|load| (100.0 * headline.gain / (load * f64::from(headline.speedup))).clamp(0.0, 100.0));
    let mut advice = match verdict {
        Verdict::NotEnoughData => advise_more(curve, &headline, doubted),
        _ => advise(verdict, &headline, knee, context.measure),
    };
    if headline.is_capped() && verdict != Verdict::NoEffect && curve.experiments.1 > 0 {
        advice += " It measured more than its time allows, so the gain shown is an upper limit.";
    }
    if curve.phased && verdict == Verdict::WorthOptimising {
        advice += " It runs in phases; this is the gain over the whole run.";
    }
    let finding = Finding {
        verdict,
        advice,
        basis: curve.basis,
        curve: std::iter::once(CurvePoint::default()).chain(points()).collect(),
        noise: curve.points.iter().map(|&point| allowed_for(point, curve, Doubt::default())).collect(),
        headline: Some(headline),
        shape,
        knee: knee.map(|knee| knee.speedup),
        busy: curve.load.map(|load| 100.0 * load),
        reach,
        ..Finding::default()
    };
    // Gains are concave in the speedup, so scaling one down to the reference understates it. Scaling up would not.
    (finding, headline.low * (context.reference / f64::from(headline.speedup)).min(1.0))
}

/// The point to quote, unless no gain may be.
pub fn headline(curve: &Curve, context: &Context) -> Option<CurvePoint> {
    let Trust::Within(doubt) = context.trust else { return None };
    Some(context.limited(allowed_for(curve.headline(), curve, *doubt)))
}

/// An interval around `gain`, with an independent `margin` beside its own.
fn widened((low, high): (f64, f64), gain: f64, margin: f64) -> (f64, f64) {
    (gain - (gain - low).hypot(margin), gain + (high - gain).hypot(margin))
}

/// What the check leaves in doubt on each side of a point.
fn margin(point: CurvePoint, curve: &Curve, doubt: Doubt) -> f64 {
    curve.leverage * doubt.margin((point.gain / curve.leverage).min(100.0), point.speedup)
}

/// A point with what the check leaves in `doubt` on either side, and no higher than the target's time allows.
fn allowed_for(point: CurvePoint, curve: &Curve, doubt: Doubt) -> CurvePoint {
    let (low, high) = widened((point.low, point.high), point.gain, margin(point, curve, doubt));
    let high = if point.is_capped() { point.high } else { high.min(100.0) };
    // No gain exceeds the time removed. Where the measurements prove one that does, the load is wrong, or a convoy breaks up.
    let ceiling = most_load(curve).map(|load| load * f64::from(point.speedup) * (1.0 + doubt.whole));
    let ceiling = ceiling.filter(|&ceiling| ceiling >= point.low || curve.experiments.0 < LEAST_TO_EXCEED);
    let low = if ceiling.is_some_and(|ceiling| low > ceiling) { 0.0 } else { low };
    let capped = |value: f64| ceiling.map_or(value, |ceiling| value.min(ceiling));
    CurvePoint { gain: capped(point.gain), low, high: capped(high), ..point }
}

fn most_load(curve: &Curve) -> Option<f64> {
    curve.load.map(|load| ROOM.0.max(curve.most_reach) * load + ROOM.1)
}

/// A smaller speedup gains less, so less is asked of it.
fn threshold_scale(point: &CurvePoint) -> f64 {
    (f64::from(point.speedup) / f64::from(REFERENCE_SPEEDUP)).clamp(0.25, 1.0)
}

fn judge(headline: &CurvePoint, (least, most): (f64, f64), curve: &Curve) -> Verdict {
    let (scale, least) = (threshold_scale(headline), least.min(headline.low));
    let repeated = curve.experiments.0 >= LEAST_EXPERIMENTS;
    let is_cold = most_load(curve).is_some_and(|load| load * f64::from(headline.speedup) < NEGLIGIBLE.1 * scale);
    let is_harmless = repeated && headline.low > NEGLIGIBLE.0 * scale;
    if repeated && least > WORTHWHILE * scale {
        Verdict::WorthOptimising
    } else if repeated && most < -HARMFUL * scale {
        Verdict::Harmful
    } else if repeated && least > 0.0 && headline.high < -NEGLIGIBLE.0 * scale && curve.basis != Basis::Measured {
        Verdict::SmallGain
    } else if (is_harmless || is_cold) && headline.high < NEGLIGIBLE.1 * scale {
        Verdict::NoEffect
    } else {
        Verdict::NotEnoughData
    }
}

fn shape_of(curve: &Curve, verdict: Verdict) -> (Shape, Option<Knee>) {
    let [_, .., last] = &curve.points[..] else { return (Shape::Unknown, None) };
    match verdict {
        Verdict::WorthOptimising | Verdict::SmallGain => (curve.shape, curve.knee),
        Verdict::Harmful if last.high < -HARMFUL => (Shape::Falling, None),
        Verdict::NoEffect if last.low <= NEGLIGIBLE.1 => (Shape::Flat, None),
        _ => (Shape::Unknown, None),
    }
}

fn advise(verdict: Verdict, headline: &CurvePoint, knee: Option<Knee>, what: &str) -> String {
    let CurvePoint { speedup, gain, high, .. } = *headline;
    let cut = words::gain(headline);
    let removing = format!("Removing {speedup}% of its time");
    match (verdict, knee) {
        (Verdict::Harmful, _) => format!("{removing} raises {what} by {}: look for contention.", percent(-gain)),
        (Verdict::NoEffect, _) => format!("{removing} gains at most {}.", percent(high.max(0.0))),
        (_, None) => format!("{removing} cuts {what} by {cut}."),
        (_, Some(Knee { speedup: knee, later_slope, at_most })) => {
            let about = if at_most { "at most" } else { "about" };
            let past = match later_slope {
                ..-0.2 => "the gain shrinks again",
                0.2.. => "it pays less",
                _ => "something else limits you",
            };
            format!("{removing} cuts {what} by {cut}. Worth speeding up by {about} {knee:.0}%; past that, {past}.")
        }
    }
}

/// `doubted` is what the check leaves in doubt.
fn advise_more(curve: &Curve, headline: &CurvePoint, doubted: f64) -> String {
    let CurvePoint { speedup, low, high, .. } = *headline;
    let range = format!("Removing {speedup}% of its time gains between {} and {}", percent(low), percent(high));
    let (gain, noise) = (curve.headline().gain, (curve.strict.1 - curve.strict.0) / 2.0);
    if doubted > noise {
        return format!(
            "{range}. Most of that range is what the profiler's check of itself leaves open: a longer run on an idle machine may narrow it."
        );
    }
    if matches!(curve.basis, Basis::WorkedOut | Basis::Replayed) {
        return format!("{range}.");
    }
    // The noise at which the present estimate would earn a verdict. It falls with the root of the experiments.
    let scale = threshold_scale(headline);
    let needed = (headline.gain - WORTHWHILE * scale).max(-HARMFUL * scale - gain).max(NEGLIGIBLE.1 * scale);
    let more = round_up(curve.experiments.0 as f64 * ((noise / needed).powi(2).clamp(2.0, 1e6) - 1.0));
    format!("{range}. About {} should decide: run longer, or narrow the scope to it.", count(more, "more experiment"))
}

/// To one significant digit, since the figure is rough.
fn round_up(number: f64) -> usize {
    let unit = 10f64.powf(number.max(1.0).log10().floor());
    ((number / unit).ceil() * unit) as usize
}
