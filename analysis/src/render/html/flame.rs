//! The tree of calls, as the page's script takes it to draw the flame graph and each target's neighbours.

use super::Failure;
use crate::record::{Target, TargetKind};
use crate::render::names::Names;
use crate::report::{CurvePoint, Report};
use crate::words::{self, kind, shorten};
use serde::Serialize;
use std::collections::HashMap;

/// The most nodes that a page holds. Several runs can add up to any number.
const MOST_NODES: usize = 6000;

#[derive(Serialize)]
struct Data {
    /// The name and kind of each.
    places: Vec<(String, &'static str)>,
    /// For each: its parent's index or -1, its place, and its total and own percent of all sampled time.
    nodes: Vec<(i64, usize, f64, f64)>,
    /// For each, if it was priced: its gain at the first progress point, that in words with its interval, and its tone.
    prices: Vec<Option<(f64, String, &'static str)>>,
}

fn describe(point: CurvePoint) -> (f64, String, &'static str) {
    let tone = match point {
        CurvePoint { low, .. } if low > 0.0 => "worth-optimising",
        CurvePoint { high, .. } if high < 0.0 => "harmful",
        CurvePoint { low, high, .. } if high - low < 4.0 => "no-effect",
        _ => "not-enough-data",
    };
    let words = format!("{} ({}) at {}%", words::gain(&point), words::interval(point.low, point.high), point.speedup);
    ((point.gain * 100.0).round() / 100.0, words, tone)
}

/// The tree, and the number by which the page knows each place in it.
pub(super) struct Flame<'a> {
    pub(super) json: Option<String>,
    places: HashMap<(TargetKind, &'a str), usize>,
}

impl<'a> Flame<'a> {
    pub(super) fn new(report: &'a Report, names: &Names) -> Result<Flame<'a>, Failure> {
        let all: f64 = report.calls.iter().filter(|call| call.parent.is_none()).map(|call| call.total_ns as f64).sum();
        let mut totals: Vec<u64> = report.calls.iter().map(|call| call.total_ns).collect();
        totals.sort_unstable_by(|a, b| b.cmp(a));
        let too_slight = totals.get(MOST_NODES).copied().unwrap_or(0);
        let percent = |ns: u64| (1e5 * ns as f64 / all).round() / 1e3;

        let (mut data, mut places) =
            (Data { places: Vec::new(), nodes: Vec::new(), prices: Vec::new() }, HashMap::new());
        let mut kept: Vec<Option<i64>> = Vec::new();
        for call in &report.calls {
            let parent = call.parent.map_or(Some(-1), |parent| kept[parent]).filter(|_| call.total_ns > too_slight);
            kept.push(parent.map(|_| data.nodes.len() as i64));
            let (Some(parent), Target { kind: sort, name }) = (parent, &call.target) else { continue };
            let place = *places.entry((*sort, name.as_str())).or_insert_with(|| {
                data.places.push((shorten(&names.target(*sort, name), 400).into_owned(), kind(*sort)));
                data.places.len() - 1
            });
            data.nodes.push((parent, place, percent(call.total_ns), percent(call.own_ns)));
            data.prices.push(call.headline.map(describe));
        }
        Ok(Flame { json: (!data.nodes.is_empty()).then(|| serde_json::to_string(&data)).transpose()?, places })
    }

    pub(super) fn place(&self, kind: TargetKind, name: &str) -> Option<usize> {
        self.places.get(&(kind, name)).copied()
    }
}
