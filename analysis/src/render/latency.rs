//! How single requests fared, in words.

use super::names::Names;
use crate::report::{Endpoint, PointReport};
use crate::words::{self, count, duration};

/// What a percentile is of.
pub(super) fn summary(point: &PointReport) -> Option<String> {
    let latency = point.latency.as_ref()?;
    let from = match (point.stats.automatic, latency.sees_queue) {
        (false, _) => "begin to end",
        (true, true) => "their arrival on this host to their reply",
        (true, false) => "being read to their reply, since their time in the socket's queue could not be seen",
    };
    Some(format!(
        "The median is {}. {} were timed at native speed, from {from}. One or more were under way for {:.0}% of the time.",
        duration(latency.median_ns),
        count(point.stats.visits as usize, "request"),
        latency.load
    ))
}

/// For a percentile that has too few requests for a ranking.
pub(super) fn unranked(point: &PointReport) -> Option<String> {
    let latency = point.latency.as_ref()?;
    Some(format!(
        "The {} is about {}, and the median {}, over {}. It takes {} to rank targets for it: run longer, or give a lower --percentile.",
        words::measure(&point.stats.name, point.stats.metric),
        duration(latency.tail_ns),
        duration(latency.median_ns),
        count(point.stats.visits as usize, "request"),
        latency.needed?
    ))
}

/// A heading and a row for each kind of request, or nothing if all are alike.
pub(super) fn endpoint_rows(point: &PointReport, names: &Names) -> Vec<[String; 5]> {
    let Some(latency) = point.latency.as_ref().filter(|latency| !latency.endpoints.is_empty()) else {
        return Vec::new();
    };
    let row = |Endpoint { target, requests, median_ns, tail_ns, leader, headline }: &Endpoint| {
        let name = |target: &crate::record::Target| names.target(target.kind, &target.name);
        let best = leader
            .as_ref()
            .zip(*headline)
            .map(|(leader, point)| format!("{}, by {} at {}%", name(leader), words::gain(&point), point.speedup));
        let kind = target.as_ref().map_or("(other requests)".into(), name);
        [kind, requests.to_string(), duration(*median_ns), duration(*tail_ns), best.unwrap_or("-".into())]
    };
    let percentile = words::metric(point.stats.metric);
    let heading = ["Requests served by", "Count", "Median", &percentile, "Cut most by"].map(String::from);
    [heading].into_iter().chain(latency.endpoints.iter().map(row)).collect()
}
