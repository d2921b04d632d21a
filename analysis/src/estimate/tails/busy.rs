//! A server's busy time per reply. Removing time from it takes no experiment to price.

use super::stream::Stream;
use super::{Outcome, SPEEDUPS, finding};
use crate::estimate::REFERENCE_SPEEDUP;
use crate::estimate::check::{Doubt, Trust};
use crate::estimate::curve::Curve;
use crate::estimate::response::Share;
use crate::estimate::totals::Totals;
use crate::estimate::verdict::Context;
use crate::record::{Inferred, Metric, PointStats};
use crate::report::{Basis, CurvePoint, PointReport, Shape};

pub fn conclude(stream: &Stream, totals: &Totals) -> Option<Outcome> {
    let all = Some(stream.busy.iter().sum::<f64>()).filter(|&all| all > 0.0 && stream.samples > 0.0)?;
    let trust = Trust::Within(Doubt::with_error(0.0));
    let context =
        Context { measure: "busy time per reply", trust: &trust, reference: REFERENCE_SPEEDUP.into(), limit: None };
    let price = |(target, time)| {
        let share = Share::sampled(time, all, all / stream.samples);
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
            experiments: (stream.samples as usize, 0),
            shape: Shape::Linear,
            basis: Basis::WorkedOut,
            ..Curve::default()
        };
        finding(target, curve, &context, totals)
    };
    let places = stream.places.iter().copied().zip(stream.by_place(&stream.busy));
    let findings = places.filter(|&(target, time)| time > 0.0 && totals.stats_of(target).is_some()).map(price);
    let (name, visits) = (Inferred::Replies.name().into(), stream.requests.len() as u64);
    let report = PointReport {
        stats: PointStats { name, metric: Metric::Throughput, automatic: true, visits },
        baseline_ns: Some(all / visits as f64),
        busy_time_only: true,
        is_capacity: true,
        ..PointReport::default()
    };
    Some((report, findings.collect()))
}
