//! The results as CSV: one row per point of each curve.

use super::Failure;
use super::section::sections;
use crate::report::{CurvePoint, Finding, Report};
use crate::words::{self, printable};
use csv::{QuoteStyle, WriterBuilder};

const COLUMNS: [&str; 26] = [
    "rank",
    "target",
    "kind",
    "progress_point",
    "metric",
    "verdict",
    "speedup",
    "gain",
    "low",
    "high",
    "measured",
    "experiments",
    "knee",
    "share",
    "waiting_share",
    "function",
    "file",
    "line",
    "source",
    "launched_from",
    "host_wait_ns",
    "own_share",
    "problem",
    "basis",
    "reach",
    "only_calls",
];

pub(super) fn render(report: &Report) -> Result<Vec<u8>, Failure> {
    // With all text quoted, a spreadsheet that splits at semicolons cannot find a formula inside a cell either.
    let mut table = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(header());
    for section in sections(report) {
        for (rank, finding) in (1..).zip(section.findings.into_iter().chain(section.callers)) {
            let without_a_curve = finding.curve.is_empty().then_some(None);
            for point in finding.curve.iter().map(Some).chain(without_a_curve) {
                table.write_record(row(rank, finding, point))?;
            }
        }
    }
    for problem in report.problems.iter().filter(|_| report.results.is_empty()) {
        table.write_record(COLUMNS.map(|column| if column == "problem" { text(problem) } else { String::new() }))?;
    }
    Ok(table.into_inner().map_err(|error| error.into_error())?)
}

fn header() -> Vec<u8> {
    (COLUMNS.join(",") + "\n").into_bytes()
}

fn row(rank: usize, finding: &Finding, point: Option<&CurvePoint>) -> [String; COLUMNS.len()] {
    let number = |value: Option<f64>| value.filter(|v| v.is_finite()).map(|v| format!("{v:.2}")).unwrap_or_default();
    let whole = |value: Option<u64>| value.map(|value| value.to_string()).unwrap_or_default();
    let optional = |value: &Option<String>| value.as_deref().map(text).unwrap_or_default();
    [
        rank.to_string(),
        text(&finding.target),
        words::kind(finding.kind).to_owned(),
        text(&finding.progress_point),
        words::metric(finding.metric),
        words::verdict(finding.verdict).replace(' ', "-"),
        whole(point.map(|point| point.speedup.into())),
        number(point.map(|point| point.gain)),
        number(point.map(|point| point.low)),
        number(point.map(|point| point.high)),
        number(point.map(|point| point.measured)),
        point.map_or(finding.experiments, |point| point.experiments).to_string(),
        number(finding.knee),
        number(finding.share),
        number(finding.waiting_share),
        optional(&finding.function),
        optional(&finding.file),
        whole(finding.line.map(u64::from)),
        optional(&finding.source),
        optional(&finding.launched_from),
        whole(finding.host_wait_ns),
        number(finding.own_share),
        String::new(),
        words::basis(finding.basis).to_owned(),
        number(finding.reach),
        finding.only_calls.to_string(),
    ]
}

/// A cell that no spreadsheet evaluates. Source lines such as `++count;` need this as much as hostile names do.
fn text(value: &str) -> String {
    let value = printable(value);
    let is_formula = value.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{value}") } else { value.into_owned() }
}
