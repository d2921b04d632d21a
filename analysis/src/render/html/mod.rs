//! One page that works offline. The template escapes every name; the script only sorts, switches and themes.

mod chart;
mod facts;
mod listing;

use super::Failure;
use super::curve::Axis;
use super::names::Names;
use super::section::{self, Section};
use crate::export::MARKUP_MARK;
use crate::record::Profile;
use crate::report::{Finding, Report, Verdict};
use crate::words::{self, count, interval, percent, printable};
use askama::Template;
use chart::Chart;
use listing::{Listing, Sources};

/// Limits that keep the page quick to open. It says when they cut something off.
const MOST_SECTIONS: usize = 40;
const MOST_ROWS: usize = 200;
const MOST_CARDS: usize = 24;
const CONTEXT_COLUMNS: usize = 30;

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Page {
    command: String,
    extent: String,
    panels: Vec<Panel>,
    more_panels: usize,
    tables: Vec<facts::Table>,
    health: Vec<facts::Reading>,
    warnings: Vec<String>,
}

/// One progress point.
struct Panel {
    name: String,
    metric: &'static str,
    title: String,
    measure: String,
    answer: String,
    details: Vec<String>,
    tone: String,
    rows: Vec<Row>,
    more_rows: usize,
    listings: Vec<Listing>,
}

/// One result: a row of the ranking and, for the leaders, a card with its curve.
struct Row {
    id: String,
    rank: usize,
    name: String,
    full_name: String,
    context: Option<String>,
    /// The context as it fits beside the name. A qualified function is told by its end, which clipping would lose.
    short_context: String,
    source: Option<String>,
    share: Option<Bar>,
    gain: Option<Gain>,
    verdict: &'static str,
    tone: String,
    order: u8,
    chart: Option<Chart>,
    has_card: bool,
    has_listing: bool,
    notes: String,
}

/// A percentage, drawn on the scale that both columns of a ranking share.
struct Bar {
    value: f64,
    text: String,
    length: String,
}

struct Gain {
    bar: Bar,
    speedup: u8,
    interval: String,
    /// Where the interval's whisker starts, and its length.
    whisker: (String, String),
}

pub(super) fn render(profile: &Profile, report: &Report) -> Result<Vec<u8>, Failure> {
    let names = Names::new(report);
    let sections = section::sections(report);
    let mut sources = Sources::default();
    let panels = (1..).zip(sections.iter().take(MOST_SECTIONS));
    let page = Page {
        command: words::shorten(&words::command_line(&report.command), 300).into_owned(),
        extent: section::extent(report),
        panels: panels.map(|(number, section)| panel(number, section, &names, &mut sources)).collect(),
        more_panels: sections.len().saturating_sub(MOST_SECTIONS),
        tables: facts::tables(profile, report, &names),
        health: facts::health(&report.health),
        warnings: report.health.warnings.iter().map(|warning| printable(warning).into_owned()).collect(),
    };
    Ok(page.render()?.into_bytes())
}

fn panel(number: usize, section: &Section, names: &Names, sources: &mut Sources) -> Panel {
    let findings = section.top(MOST_ROWS);
    let carded = section.top(MOST_CARDS);
    let axis = Axis::shared(findings.iter().map(|&(_, finding)| finding));
    let lengths = findings.iter().flat_map(|(_, finding)| {
        let gain = finding.headline.filter(|_| finding.verdict == Verdict::WorthOptimising);
        [finding.share, gain.map(|point| point.high)]
    });
    let scale = lengths.flatten().fold(10.0, f64::max).min(100.0);
    let mut rows: Vec<_> = findings
        .iter()
        .map(|&(rank, finding)| Row {
            id: format!("{number}-{rank}"),
            rank,
            has_card: carded.iter().any(|&(carded, _)| carded == rank),
            ..row(finding, names, axis, scale)
        })
        .collect();
    let listings = listing::annotate(rows.iter_mut().zip(findings.iter().map(|&(_, finding)| finding)), sources);
    let (answer, details) = section.conclusion(names);
    Panel {
        name: printable(section.name).into_owned(),
        metric: words::metric(section.metric),
        title: section.title(),
        measure: words::measure(section.name, section.metric),
        answer,
        details,
        tone: tone(section.leader().unwrap_or(section.findings[0]).verdict),
        more_rows: section.findings.len() - rows.len(),
        rows,
        listings,
    }
}

fn row(finding: &Finding, names: &Names, axis: Axis, scale: f64) -> Row {
    let length = |value: f64| if value > 0.0 { (100.0 * value / scale).min(100.0) } else { 0.0 };
    let bar = |value: f64| Bar { value, text: percent(value), length: format!("{:.1}", length(value)) };
    let advice = printable(&finding.advice).into_owned();
    let basis = format!("From {}.", count(finding.experiments, "experiment"));
    let notes: Vec<_> = [advice].into_iter().chain(section::time_split(finding)).chain([basis]).collect();
    let source = finding.source.as_deref().map(str::trim).filter(|source| !source.is_empty());
    let context = names.context(finding);
    Row {
        id: String::new(),
        rank: 0,
        name: names.of(finding),
        full_name: printable(&finding.target).into_owned(),
        short_context: words::shorten(context.as_deref().unwrap_or_default(), CONTEXT_COLUMNS).into_owned(),
        context,
        source: source.map(|source| printable(&source.replace('\t', " ")).into_owned()),
        share: finding.share.map(bar),
        gain: finding.headline.map(|point| Gain {
            bar: Bar { text: words::gain(&point), ..bar(point.gain) },
            speedup: point.speedup,
            interval: interval(point.low, point.high),
            whisker: (format!("{:.1}", length(point.low)), format!("{:.1}", length(point.high) - length(point.low))),
        }),
        verdict: words::verdict(finding.verdict),
        tone: tone(finding.verdict),
        order: finding.verdict as u8,
        chart: Chart::new(finding, axis),
        has_card: false,
        has_listing: false,
        notes: notes.join(" "),
    }
}

/// The CSS class that colours a verdict.
fn tone(verdict: Verdict) -> String {
    words::verdict(verdict).replace(' ', "-")
}
