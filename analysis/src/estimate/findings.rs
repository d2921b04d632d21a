//! Turns what was measured at one progress point into findings: for regions, for the targets that were tried, and for all others.

use super::curve::{Curve, Lack, Standard};
use super::gains::Gains;
use super::labels;
use super::prices::Prices;
use super::response::Response;
use super::totals::Totals;
use super::verdict::{self, Context};
use crate::record::{Target, TargetKind};
use crate::report::{CurvePoint, Finding, Limit, Verdict};
use std::cmp::Reverse;
use std::collections::HashSet;

/// What one progress point comes to.
#[derive(Default)]
pub struct Findings {
    /// Each with the least gain that the data vouch for at the reference speedup.
    pub targets: Vec<(Finding, f64)>,
    pub limits: Vec<Limit>,
    /// The price of each node of the tree of calls; empty if nothing is priced.
    pub paths: Vec<Option<CurvePoint>>,
}

/// Without `prices_all`, only the targets that were tried get a finding.
pub fn conclude(
    measured: &[(&Target, &Gains)],
    totals: &Totals,
    (standard, context): (&mut Standard, &Context),
    prices_all: bool,
) -> Findings {
    let with_curve = |&(target, gains)| (target, gains, Curve::measured(gains, standard));
    let (regions, mut tried): (Vec<_>, Vec<_>) =
        measured.iter().map(with_curve).partition(|(target, ..): &(&Target, _, _)| target.kind == TargetKind::Region);
    let respond = |(_, gains, curve): &(&Target, &Gains, Result<Curve, Lack>), taken, standard: &mut Standard| {
        curve.clone().map(|curve| Response::of(gains, curve, taken, standard))
    };
    let slope = |region| respond(region, 0.0, standard).map_or(0.0, |response| response.first_slope().low().max(0.0));
    let slopes: Vec<f64> = regions.iter().map(slope).collect();
    let all: f64 = slopes.iter().sum();
    let respond_beside =
        |(region, own): (&(&Target, _, _), f64)| (region.0.name.clone(), respond(region, all - own, standard));
    let responses = regions.iter().zip(slopes).map(respond_beside).collect();
    let mut prices = Prices::of(totals, responses, standard.reference as u8);
    if let Some(prices) = &mut prices {
        tried.sort_by_key(|(target, ..)| Reverse(totals.stats_of(target).map(|stats| stats.time_ns())));
        for own in &tried {
            respond(own, 0.0, standard).into_iter().for_each(|response| prices.split_off(own.0, response));
        }
    }

    let is_generators = |target: &Target| prices.is_some() && totals.is_in_load_generator(target);
    let conclude = |target: &Target, curve: &Result<Curve, Lack>, gains: Option<&Gains>| {
        let waits = totals.subject(target).is_some_and(|stats| stats.waiting_ns > stats.computing_ns);
        let limit = context.limit.filter(|limit| !(limit.is_disk && waits));
        let (finding, bound) = verdict::conclude(curve, &Context { limit, ..*context });
        let finding = Finding {
            target: target.name.clone(),
            kind: target.kind,
            experiments: gains.map_or(0, |gains| gains.experiments),
            busy: finding.busy.map(|busy| busy * totals.most_load()),
            in_load_generator: is_generators(target) || totals.generators.contains(&target.name),
            ..finding
        };
        (totals.describe(target, finding), bound)
    };

    let mut findings = Findings::default();
    let mut labels =
        labels::labels(&totals.regions, &regions.iter().map(|it| &*it.0.name).collect(), &totals.calls.nodes);
    let uses_device = totals.regions.iter().any(|region| region.device_work.is_some());
    for (target, gains, curve) in &regions {
        let Some(label) = labels.remove(&*target.name) else { continue };
        let finding = Finding { target: label, ..conclude(target, curve, Some(gains)).0 };
        let region = totals.regions.iter().find(|region| region.stats.target == **target);
        let part = region.filter(|_| uses_device).map(labels::part);
        findings.limits.push(Limit { region: target.name.clone(), part, finding });
    }
    let mut done = HashSet::new();
    for (target, gains, curve) in tried {
        let curve = match (&prices, curve) {
            (Some(prices), Ok(own)) => Ok(prices.confirm(target, own)),
            (Some(_), Err((Verdict::NotEnoughData, _))) if totals.has_regions(target) => continue,
            (_, curve) => curve,
        };
        let (finding, bound) = conclude(target, &curve, Some(gains));
        if target.kind == TargetKind::Kernel && prices.is_some() && !uses_device {
            findings.limits.push(Limit { region: target.name.clone(), part: None, finding: finding.clone() });
        }
        findings.targets.push((finding, bound));
        done.insert(target);
    }
    let Some(prices) = prices.as_ref().filter(|_| prices_all) else { return findings };
    for stats in totals.targets.iter().filter(|stats| !done.contains(&stats.target)) {
        let Some(curve) = prices.work_out(prices.target(stats)) else { continue };
        let (finding, bound) = conclude(&stats.target, &curve, None);
        findings.targets.push((Finding { only_calls: stats.only_calls || stats.is_driver(), ..finding }, bound));
    }
    let price = |node| verdict::headline(&prices.work_out(prices.path(&node))?.ok()?, context);
    findings.paths = (0..totals.calls.nodes.len()).map(price).collect();
    findings
}
