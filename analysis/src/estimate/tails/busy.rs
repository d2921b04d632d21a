//! A server's busy time per reply. Removing time from it takes no experiment to price.

use super::stream::Stream;
use super::{Outcome, SPEEDUPS, finding};
use crate::estimate::REFERENCE_SPEEDUP;
use crate::estimate::check::{Doubt, Trust};
use crate::estimate::curve::Curve;
use crate::estimate::math::batched_variance;
use crate::estimate::response::Share;
use crate::estimate::totals::Totals;
use crate::estimate::verdict::Context;
use crate::record::requests::total;
use crate::record::{Inferred, Metric, PointStats, Target, TargetStats};
use crate::report::{Basis, CurvePoint, PointReport, Shape};

/// The run's own samples are used where they are so many times the traces'.
const MORE_SAMPLES: f64 = 4.0;

/// Each target's part of the busy time. Few of a fast server's requests are traced, so there it is that in the regions which reply.
fn shares<'a>(stream: &Stream<'a>, all: f64, totals: &'a Totals) -> Vec<(&'a Target, Share)> {
    let replying = || totals.regions.iter().filter(|region| region.makes_progress).map(|region| &region.stats);
    let time_of = |stats: &TargetStats| {
        replying().filter_map(|it| stats.by_region.get(&it.target.name)).map(|&ns| ns as f64).sum::<f64>()
    };
    let (time, samples) =
        replying().fold((0.0, 0.0), |sum, stats| (sum.0 + time_of(stats), sum.1 + stats.samples as f64));
    let (times, all, samples): (Vec<_>, _, _) = match samples > MORE_SAMPLES * stream.samples && time > 0.0 {
        true => (totals.targets.iter().map(|stats| (&stats.target, time_of(stats))).collect(), time, samples),
        false => (stream.places.iter().copied().zip(stream.by_place(&stream.busy)).collect(), all, stream.samples),
    };
    let listed = times.into_iter().filter(|&(target, time)| time > 0.0 && totals.stats_of(target).is_some());
    listed.map(|(target, time)| (target, Share::sampled(time, all, all / samples.max(1.0)))).collect()
}

/// The standard error of the time per reply, as a part of it.
fn relative_error(stream: &Stream) -> Option<f64> {
    const BATCHES: usize = 10;
    let times = stream.requests.iter().map(|it| it.request.cpu as f64 + total(&it.request.held) as f64);
    let (all, count) = (times.clone().sum::<f64>(), stream.requests.len());
    let residuals: Vec<_> = times.map(|time| time - all / count as f64).collect();
    (count >= BATCHES && all > 0.0).then(|| batched_variance(&residuals, BATCHES).sqrt() / all)
}

pub fn conclude<'a>(stream: &Stream<'a>, totals: &'a Totals) -> Option<Outcome> {
    let all = Some(stream.busy.iter().sum::<f64>()).filter(|&all| all > 0.0)?;
    let trust = Trust::Within(Doubt::with_error(stream.sending_share())).unless_withheld(&totals.health);
    let context =
        Context { measure: "busy time per reply", trust: &trust, reference: REFERENCE_SPEEDUP.into(), limit: None };
    let price = |(target, share): (&Target, Share)| {
        let point = |speedup: u8| {
            let [gain, low, high] = [share.usual, share.least, share.most].map(|share| share * f64::from(speedup));
            CurvePoint { speedup, gain, low, high, measured: gain, experiments: 0 }
        };
        let CurvePoint { low, high, .. } = point(REFERENCE_SPEEDUP);
        let curve = Curve {
            points: SPEEDUPS.map(point).into(),
            quoted: SPEEDUPS.len() - 1,
            strict: (low, high),
            leverage: share.usual,
            experiments: (stream.requests.len(), 0),
            shape: Shape::Linear,
            basis: Basis::WorkedOut,
            ..Curve::default()
        };
        finding(target, curve, &context, totals)
    };
    let findings = shares(stream, all, totals).into_iter().map(price);
    let (name, visits) = (Inferred::Replies.name().into(), stream.requests.len() as u64);
    let report = PointReport {
        stats: PointStats { name, metric: Metric::Throughput, automatic: true, visits },
        baseline_ns: Some(all / visits as f64),
        baseline_error_ns: relative_error(stream).map(|error| error * all / visits as f64),
        busy_time_only: true,
        is_capacity: true,
        ..PointReport::default()
    };
    Some((report, findings.collect()))
}
