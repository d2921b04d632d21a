//! Works out any target's curve from its samples and the regions' responses, and sets that against its own experiments.

use super::curve::{Curve, Lack};
use super::response::{Price, Response, Share};
use super::shape::Knee;
use super::totals::Totals;
use crate::record::{ByRegion, Target, TargetStats};
use crate::report::{Basis, CurvePoint, Shape, Verdict};
use std::collections::HashMap;

/// A region, as one progress point responds to it.
struct Known {
    /// Its sampled time, and the time that one sample stands for.
    time: f64,
    weight: f64,
    /// Its time over wall time, where that limits its gain.
    load: Option<f64>,
    /// Absent if it was not tried.
    response: Option<Result<Response, Lack>>,
}

/// A target that proved to matter more or less than the regions that it is in, and so is a region of its own.
struct Split<'a> {
    response: Response,
    stats: &'a TargetStats,
    time: f64,
    /// What was worked out for it less what was measured, for each point of speedup.
    excess: f64,
    /// For each node of the tree of calls, the time that it has in common with this one.
    common: Vec<ByRegion>,
}

/// What is to be priced.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    by_region: &'a ByRegion,
    /// Its outermost nodes in the tree of calls.
    nodes: &'a [usize],
    /// The time that one of its own samples stands for.
    weight: f64,
    /// The part of the samples that it was in scope for.
    in_scope: f64,
}

/// One term of a price.
enum Term<'a> {
    /// A share of a region that was tried, with what its [splits](Split) add to the slope of its rest. If
    /// one of those gains more in several regions than each does alone, the region's own slope says little.
    Priced { response: &'a Response, share: Share, correction: f64, is_tied: bool },
    /// A share of one that was not, which gains at most its load.
    Bounded { share: Share, load: f64 },
}

pub struct Prices<'a> {
    totals: &'a Totals,
    regions: HashMap<&'a str, Known>,
    splits: Vec<Split<'a>>,
    /// The part of the program's time that no region is found to hold up alone. Code that several run may.
    unexplained: f64,
    /// Those of each curve, and the one to quote.
    speedups: Vec<u8>,
    reference: u8,
}

fn weight_of(stats: &TargetStats) -> f64 {
    stats.squares as f64 * 1e6 / stats.time_ns().max(1) as f64
}

fn time_in(by_region: &ByRegion, region: &str) -> f64 {
    by_region.get(region).map_or(0.0, |&ns| ns as f64)
}

/// Whether nearly all of the time is in one region.
fn is_in_one(by_region: &ByRegion) -> bool {
    let times = || by_region.values().map(|&ns| ns as f64);
    times().fold(0.0, f64::max) >= 0.9 * times().sum::<f64>()
}

impl Split<'_> {
    fn overlaps(&self, subject: Subject) -> bool {
        subject.nodes.iter().any(|&node| !self.common[node].is_empty())
    }

    /// One that spans several regions may only show that their gains do not add up, so its part in one is better priced by that.
    fn is_coarser_than(&self, subject: Subject) -> bool {
        is_in_one(subject.by_region) && !is_in_one(&self.stats.by_region) && self.overlaps(subject)
    }
}

impl<'a> Prices<'a> {
    /// Nothing unless a region has been measured.
    pub fn of(
        totals: &'a Totals,
        mut responses: HashMap<String, Result<Response, Lack>>,
        reference: u8,
    ) -> Option<Prices<'a>> {
        let curves = || responses.values().flatten().map(|response| &response.curve);
        let greatest = curves().filter_map(|curve| curve.points.last()).map(|point| point.speedup).max();
        let mut speedups = vec![reference / 5, reference / 2, reference, greatest.unwrap_or(0).max(reference)];
        speedups.retain(|&speedup| speedup > 0);
        speedups.dedup();

        let all = || totals.regions.iter().map(|region| (region.stats.target.name.as_str(), &region.stats));
        let load_of = |name: &str| responses.get(name)?.as_ref().ok()?.curve.load;
        let largest = all().find_map(|(name, stats)| Some(load_of(name)? / stats.active_ns.max(1) as f64));
        let loads: Vec<_> = all().map(|(name, it)| load_of(name).or(Some(largest? * it.active_ns as f64))).collect();
        let know = |((name, stats), load): ((&'a str, &TargetStats), _)| {
            let (time, weight) = (time_in(&stats.by_region, name), weight_of(stats));
            (time > 0.0).then(|| (name, Known { time, weight, load, response: responses.remove(name) }))
        };
        let regions: HashMap<_, _> = all().zip(loads).filter_map(know).collect();
        let slope = |known: &Known| match &known.response {
            Some(Ok(response)) => response.first_slope().high().max(0.0),
            _ => known.load.unwrap_or(0.0),
        };
        let unexplained = (1.0 - regions.values().map(slope).sum::<f64>()).max(0.0);
        let is_measured = regions.values().any(|known| known.response.is_some());
        is_measured.then_some(Prices { totals, regions, splits: Vec::new(), unexplained, speedups, reference })
    }

    pub fn target(&self, stats: &'a TargetStats) -> Subject<'a> {
        let (nodes, in_scope) = (self.totals.calls.outermost(&stats.target), self.totals.in_scope(&stats.target));
        Subject { by_region: &stats.by_region, nodes, weight: weight_of(stats), in_scope }
    }

    /// The path that leads to a node of the tree of calls.
    pub fn path<'b>(&'b self, node: &'b usize) -> Subject<'b> {
        let by_region = &self.totals.calls.nodes[*node].by_region;
        Subject { by_region, nodes: std::slice::from_ref(node), weight: 0.0, in_scope: 1.0 }
    }

    /// Makes a region of a target whose own experiments contradict its price, unless it overlaps one that has become one.
    pub fn split_off(&mut self, target: &Target, response: Response) {
        let Some(stats) = self.totals.stats_of(target) else { return };
        let (subject, measured) = (self.target(stats), response.curve.headline());
        let is_covered = self.splits.iter().any(|split| split.overlaps(subject));
        let Some(Ok(terms)) = self.terms(subject).filter(|_| !is_covered) else { return };
        let priced = self.price(&terms, measured.speedup);
        if contradicts(&measured, priced) {
            self.splits.push(Split {
                response,
                stats,
                time: stats.by_region.values().map(|&ns| ns as f64).sum(),
                excess: (priced.gain - measured.gain) / f64::from(measured.speedup),
                common: self.totals.calls.in_common_with(target),
            });
        }
    }

    /// Nothing if it has no time in a region. It shares the lack of one that has much of it.
    fn terms(&self, subject: Subject) -> Option<Result<Vec<Term<'_>>, Lack>> {
        let all: f64 = subject.by_region.values().map(|&ns| ns as f64).sum();
        let (mut terms, mut in_splits) = (Vec::new(), vec![(0.0, 0.0f64); self.splits.len()]);
        for (name, &time) in subject.by_region {
            let Some(region) = self.regions.get(name.as_str()) else { continue };
            let (time, weight) = (time as f64 / subject.in_scope, subject.weight.max(region.weight));
            let in_tree = |times: &dyn Fn(usize) -> f64| subject.nodes.iter().map(|&node| times(node)).sum::<f64>();
            let listed = in_tree(&|node| time_in(&self.totals.calls.nodes[node].by_region, name)).max(1.0);
            let (mut rest, mut regions_rest, mut excess, mut is_tied) = (time, region.time, 0.0, false);
            for (split, sum) in
                self.splits.iter().zip(&mut in_splits).filter(|(split, _)| !split.is_coarser_than(subject))
            {
                let (common, own) = (
                    time * in_tree(&|node| time_in(&split.common[node], name)) / listed,
                    time_in(&split.stats.by_region, name),
                );
                (*sum, rest, regions_rest) = ((sum.0 + common, sum.1.max(weight)), rest - common, regions_rest - own);
                excess += split.excess * own / split.time;
                is_tied |= own > 0.0 && split.excess < 0.0 && !is_in_one(&split.stats.by_region);
            }
            let share = Share::sampled(rest.max(0.0), region.time, weight);
            match (&region.response, region.load) {
                _ if rest < 1.0 => {}
                (Some(Ok(response)), _) => {
                    let correction = excess * region.time / regions_rest.max(rest);
                    terms.push(Term::Priced { response, share, correction, is_tied });
                }
                (Some(Err(lack)), _) if 2.0 * time > all => return Some(Err(*lack)),
                (_, Some(load)) => terms.push(Term::Bounded { share, load }),
                (Some(Err(lack)), None) if 20.0 * time > all => return Some(Err(*lack)),
                (None, None) if 20.0 * time > all => {
                    return Some(Err((Verdict::NotEnoughData, "It runs in a region that was not tried: run longer.")));
                }
                (_, None) => {}
            }
        }
        for (split, (time, weight)) in self.splits.iter().zip(in_splits).filter(|(_, (time, _))| *time >= 1.0) {
            let (response, share) = (&split.response, Share::sampled(time, split.time, weight));
            terms.push(Term::Priced { response, share, correction: 0.0, is_tied: false });
        }
        (!terms.is_empty()).then_some(Ok(terms))
    }

    fn price(&self, terms: &[Term], speedup: u8) -> Price {
        let speedup = f64::from(speedup);
        let price = terms.iter().map(|term| term.price(speedup)).fold(Price::default(), Price::and);
        // Of two regions that wait for each other, neither gains alone.
        let mut shares: Vec<f64> = terms.iter().filter_map(Term::priced).map(|(_, share)| share.usual).collect();
        shares.sort_by(|first, second| second.total_cmp(first));
        let high = price.high() + self.unexplained * shares.get(1).unwrap_or(&0.0) * speedup;
        // Two that each break up a convoy do not gain twice.
        let most = terms.iter().map(|term| term.price(speedup).gain).fold(speedup, f64::max);
        Price::within(price.gain.min(most), price.low().min(most - price.below), high.min(most + price.above))
    }

    pub fn work_out(&self, subject: Subject) -> Option<Result<Curve, Lack>> {
        Some(self.terms(subject)?.map(|terms| self.curve(&terms, &self.speedups)))
    }

    fn curve(&self, terms: &[Term], speedups: &[u8]) -> Curve {
        let point = |&speedup: &u8| {
            let price = self.price(terms, speedup);
            let (gain, low, high) = (price.gain, price.low(), price.high());
            CurvePoint { speedup, gain, low, high, measured: gain, experiments: 0 }
        };
        let points: Vec<_> = speedups.iter().map(point).collect();
        let quoted = points.iter().rposition(|point| point.speedup <= self.reference).unwrap_or(0);
        let CurvePoint { gain, low, high, speedup, .. } = points[quoted];
        let weightiest = terms.iter().max_by(|first, second| first.load().total_cmp(&second.load()));
        let main = weightiest.and_then(Term::priced);
        let strictness = main.map_or(1.0, |(response, _)| response.strictness);
        // A gain that its region has proved is no fluke of the target's samples.
        let least = if low > 0.0 && main.is_some_and(|(response, _)| response.curve.strict.0 > 0.0) {
            low * (low / gain).powf(strictness - 1.0)
        } else {
            gain - strictness * (gain - low)
        };
        let knee = main.and_then(|(response, share)| {
            let knee = response.curve.knee.filter(|knee| knee.speedup < share.usual * f64::from(speedup))?;
            Some(Knee { speedup: knee.speedup / share.usual, ..knee })
        });
        let has_loads = self.regions.values().all(|region| region.load.is_some());
        Curve {
            quoted,
            points,
            strict: (least, gain + strictness * (high - gain)),
            load: has_loads.then(|| terms.iter().map(Term::load).sum()),
            most_reach: main.map_or(1.0, |(response, _)| response.curve.most_reach),
            leverage: terms.iter().map(|term| term.share().usual).fold(f64::MIN_POSITIVE, f64::max),
            experiments: (main.map_or(0, |(response, _)| response.curve.experiments.0), 0),
            shape: match main.map(|(response, _)| response.curve.shape) {
                Some(Shape::Knee) if knee.is_none() => Shape::Linear,
                shape => shape.unwrap_or_default(),
            },
            knee,
            basis: Basis::WorkedOut,
            phased: false,
        }
    }

    /// A target's own curve, with what its price adds unless the two disagree.
    pub fn confirm(&self, target: &Target, own: Curve) -> Curve {
        let terms = self.totals.stats_of(target).and_then(|stats| self.terms(self.target(stats))?.ok());
        let Some(terms) = terms else { return own };
        let measured = own.headline();
        let is_split = self.splits.iter().any(|split| split.stats.target == *target);
        if is_split || contradicts(&measured, self.price(&terms, measured.speedup)) {
            return Curve { basis: Basis::Split, ..own };
        }
        let mut speedups: Vec<u8> = own.points.iter().map(|point| point.speedup).chain(self.speedups.clone()).collect();
        speedups.sort_unstable();
        speedups.dedup();
        let mut curve = self.curve(&terms, &speedups);
        let (before, priced) = (curve.headline(), self.price(&terms, measured.speedup));
        // The two are weighed where the target was measured best, and the whole curve moves in proportion.
        let trust = (priced.high() - priced.low()).powi(2);
        let trust = trust / (trust + (measured.high - measured.low).powi(2)).max(f64::MIN_POSITIVE);
        for point in &mut curve.points {
            let scale = f64::from(point.speedup) / f64::from(measured.speedup);
            let side = |own: f64, other: f64| ((1.0 - trust) * own).hypot(trust * scale * other);
            let gain = point.gain + trust * scale * (measured.gain - priced.gain);
            let low = gain - side(point.gain - point.low, measured.gain - measured.low);
            let high = gain + side(point.high - point.gain, measured.high - measured.gain);
            let tried = own.points.iter().find(|tried| tried.speedup == point.speedup);
            let (measured, experiments) = tried.map_or((gain, 0), |tried| (tried.measured, tried.experiments));
            *point = CurvePoint { gain, low, high, measured, experiments, ..*point };
        }
        let after = curve.headline();
        let ratio = |strict: f64, usual: f64, gain: f64| ((strict - gain) / (usual - gain)).max(1.0);
        let strictness = |pick: fn((f64, f64)) -> f64| {
            let of_price = ratio(pick(curve.strict), pick((before.low, before.high)), before.gain);
            of_price + trust * (ratio(pick(own.strict), pick((measured.low, measured.high)), measured.gain) - of_price)
        };
        let strict = (
            after.gain - strictness(|ends| ends.0) * (after.gain - after.low),
            after.gain + strictness(|ends| ends.1) * (after.high - after.gain),
        );
        let experiments = (curve.experiments.0 + own.experiments.0, own.experiments.0);
        let leverage = curve.leverage + trust * (1.0 - curve.leverage);
        Curve { strict, experiments, leverage, basis: Basis::Confirmed, phased: own.phased, ..curve }
    }
}

/// Whether two intervals have nothing in common.
fn contradicts(measured: &CurvePoint, priced: Price) -> bool {
    measured.experiments > 1 && (measured.low > priced.high() || measured.high < priced.low())
}

impl Term<'_> {
    fn priced(&self) -> Option<(&Response, Share)> {
        match *self {
            Term::Priced { response, share, .. } => Some((response, share)),
            Term::Bounded { .. } => None,
        }
    }

    fn share(&self) -> Share {
        let (Term::Priced { share, .. } | Term::Bounded { share, .. }) = self;
        *share
    }

    /// The target's time in it, over wall time.
    fn load(&self) -> f64 {
        match *self {
            Term::Priced { response, share, .. } => share.usual * response.curve.load.unwrap_or(1.0),
            Term::Bounded { share, load } => share.usual * load,
        }
    }

    fn price(&self, speedup: f64) -> Price {
        match *self {
            Term::Bounded { share, load } => {
                let most = share.ceiling(load, speedup);
                Price { gain: most, below: most, above: 0.0 }
            }
            Term::Priced { response, share, correction, is_tied } => {
                let (price, most) = (response.price(share, speedup), self.load().min(1.0) * speedup);
                // What a split-off target does not gain, the rest of its region does. That may be uneven too, so both figures stay in.
                let shift =
                    (correction * share.usual * speedup).min((most - price.gain).max(0.0)).max(-price.gain.max(0.0));
                let high = (price.high() + shift.max(0.0)).max(if is_tied { most } else { f64::MIN });
                Price::within(price.gain + shift, price.low() + shift.min(0.0), high)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Region, Run, Summary, TargetKind};

    #[test]
    fn a_helper_of_regions_that_have_no_price_keeps_its_row() {
        let stats = |kind, name: &str, times: &[(&str, u64)]| TargetStats {
            target: Target { kind, name: name.into() },
            computing_ns: times.iter().map(|it| it.1).sum(),
            by_region: times.iter().map(|&(region, ns)| (region.into(), ns)).collect(),
            ..TargetStats::default()
        };
        let times = [("a", 300), ("b", 700)];
        let region = |it: (&str, u64)| Region { stats: stats(TargetKind::Region, it.0, &[it]), ..Region::default() };
        let targets = vec![stats(TargetKind::Function, "helper", &times)];
        let summary = Summary { targets, regions: times.map(region).into(), ..Summary::default() };
        let run = Run { summary, ..Run::default() };
        let totals = Totals::of(&[&run]);
        for (withheld, verdict) in [(&["a", "b"][..], Verdict::Withheld), (&["b"], Verdict::NotEnoughData)] {
            let responses = withheld.iter().map(|&name| (name.into(), Err((Verdict::Withheld, "")))).collect();
            let prices = Prices::of(&totals, responses, 50).unwrap();
            let outcome = prices.work_out(prices.target(&totals.targets[0]));
            assert_eq!(outcome.and_then(Result::err).map(|lack| lack.0), Some(verdict));
        }
    }
}
