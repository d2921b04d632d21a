//! A progress point that has been looked up once, for runtimes whose end events carry an id and no label.

use super::marks::{Origin, begin_request, end_request, look_up, visit_point};
use crate::counts::labels::Metric;
use crate::run;
use crate::shared::MAX_POINTS;

/// A point of the run that this process has joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point(u16);

impl Point {
    /// The throughput point `label`. Nothing if it would not count.
    pub fn throughput(label: &[u8], origin: Origin) -> Option<Point> {
        look_up(label, Metric::Throughput, origin).map(|(_, index)| Point(index as u16))
    }

    /// The latency point `label`. Nothing if it would not count.
    pub fn latency(label: &[u8], origin: Origin) -> Option<Point> {
        look_up(label, Metric::Latency, origin).map(|(_, index)| Point(index as u16))
    }

    /// A number that stands for it, and is never 0.
    pub fn number(self) -> u16 {
        self.0 + 1
    }

    /// The point that has this [`number`](Self::number).
    pub fn from_number(number: u64) -> Option<Point> {
        (1..=MAX_POINTS as u64).contains(&number).then(|| Point(number as u16 - 1))
    }

    /// Counts one visit to a throughput point.
    pub fn visit(self) {
        run::shared().inspect(|shared| visit_point(shared, self.0.into()));
    }

    /// Begins a request at a latency point.
    pub fn begin(self) {
        run::shared().inspect(|shared| begin_request(shared, self.0.into()));
    }

    /// Ends a request at a latency point.
    pub fn end(self) {
        run::shared().inspect(|shared| end_request(shared, Some(self.0.into())));
    }
}
