//! One page that works offline. The template escapes every name; the scripts add only text nodes.

mod chart;
mod facts;
mod flame;
mod listing;

use super::Failure;
use super::curve::{Axis, outline};
use super::names::Names;
use super::section::{self, Section};
use crate::marks::MARKUP_MARK;
use crate::record::{Profile, TargetKind};
use crate::report::{Basis, Finding, Report, Verdict};
use crate::words::{self, count, interval, percent, printable};
use askama::Template;
use chart::{Chart, Scale};
use flame::Flame;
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
    /// Why the count of experiments is less than the runs' own, if it is.
    uncounted: Option<String>,
    problems: Vec<String>,
    next_command: Option<String>,
    /// Where the time went, with its share, if there is no result.
    hot: Vec<(String, String)>,
    coverage: Option<String>,
    flame: Option<String>,
    panels: Vec<Panel>,
    more_panels: usize,
    tables: Vec<facts::Table>,
    health: Vec<facts::Reading>,
    warnings: Vec<String>,
}

/// One progress point.
struct Panel {
    name: String,
    metric: String,
    title: String,
    measure: String,
    answer: String,
    details: Vec<String>,
    choice: Option<String>,
    /// With their heading first.
    endpoints: Vec<[String; 5]>,
    /// Each with its tone.
    limits: Vec<([String; 4], String)>,
    /// The ends of the scale of the bars, and of that of the curves with the speedup that they reach.
    bars: (String, String),
    curves: (String, String, u8),
    /// Where 0 lies on a bar.
    origin: String,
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
    /// Its kind, unless it is a line or function.
    badge: Option<&'static str>,
    /// Its number in the flame graph, and that of the line which launched it.
    place: Option<usize>,
    launch: Option<usize>,
    share: Option<Bar>,
    own: Option<String>,
    gain: Option<Gain>,
    verdict: &'static str,
    /// Where its gain comes from and what share reaches the result, if it was priced.
    basis: Option<String>,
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
    span: Span,
}

struct Gain {
    bar: Bar,
    speedup: u8,
    interval: String,
    whisker: Span,
}

/// A stretch of a bar, in percent of its width, and the classes that mark the ends at which it was cut off.
struct Span {
    start: String,
    length: String,
    clipped: String,
}

impl Span {
    fn new(axis: Axis, from: f64, to: f64) -> Span {
        let (low, high) = (from.min(to), from.max(to));
        let ends = [(low < axis.low, "below"), (high > axis.high, "above")];
        Span {
            start: format!("{:.1}", 100.0 * axis.fraction(low)),
            length: format!("{:.1}", 100.0 * (axis.fraction(high) - axis.fraction(low))),
            clipped: ends.iter().filter(|(is_cut, _)| *is_cut).map(|(_, class)| *class).collect::<Vec<_>>().join(" "),
        }
    }
}

pub(super) fn render(profile: &Profile, report: &Report) -> Result<Vec<u8>, Failure> {
    let names = Names::new(report);
    let sections = section::sections(report);
    let mut sources = Sources::default();
    let panels = (1..).zip(sections.iter().take(MOST_SECTIONS));
    let flame = Flame::new(report, &names)?;
    let made: usize = profile.runs.iter().map(|run| run.experiments.len()).sum();
    let uncounted = (made > report.experiments).then(|| {
        format!(
            "The runs made {}, and the results use {}. The others saw too few visits, lost time to the hypervisor, gave way to longer ones, or are of runs that were left out.",
            count(made, "experiment"),
            report.experiments
        )
    });
    let hot = section::hot_places(report, &names).into_iter().take(12).map(|(name, share)| (name, percent(share)));
    let page = Page {
        uncounted,
        problems: report.problems.iter().map(|problem| printable(problem).into_owned()).collect(),
        next_command: report.next_command.clone(),
        hot: hot.filter(|_| sections.is_empty()).collect(),
        coverage: section::balance(report)
            .into_iter()
            .chain(section::coverage(report))
            .reduce(|first, second| format!("{first} {second}")),
        command: words::shorten(&words::command_line(&report.command), 300).into_owned(),
        extent: section::extent(report),
        panels: panels.map(|(number, section)| panel(number, section, &names, &flame, &mut sources)).collect(),
        flame: flame.json,
        more_panels: sections.len().saturating_sub(MOST_SECTIONS),
        tables: facts::tables(profile, report, &names),
        health: facts::health(report),
        warnings: report.health.warnings.iter().map(|warning| printable(warning).into_owned()).collect(),
    };
    Ok(page.render()?.into_bytes())
}

fn panel(number: usize, section: &Section, names: &Names, flame: &Flame, sources: &mut Sources) -> Panel {
    let findings = section.top(MOST_ROWS);
    let carded = section.top(MOST_CARDS);
    let all = || findings.iter().map(|&(_, finding)| finding);
    let reach = all().filter_map(|finding| Some(outline(finding).last()?.speedup)).max().unwrap_or(100);
    let scale = Scale { axis: Axis::shared(all()), reach };
    let bars = Axis::shared_with(all(), all().filter_map(|finding| finding.share));
    let mut rows: Vec<_> = findings
        .iter()
        .map(|&(rank, finding)| Row {
            id: format!("{number}-{rank}"),
            rank,
            has_card: carded.iter().any(|&(carded, _)| carded == rank),
            place: flame.place(finding.kind, &finding.target),
            launch: finding.launched_from.as_ref().and_then(|line| flame.place(TargetKind::Line, line)),
            ..row(finding, names, scale, bars)
        })
        .collect();
    let listings = listing::annotate(rows.iter_mut().zip(findings.iter().map(|&(_, finding)| finding)), sources);
    let (answer, details) = section.conclusion(names);
    Panel {
        name: printable(section.name).into_owned(),
        metric: words::metric(section.metric),
        title: section.title(),
        measure: section.measure(),
        answer,
        details,
        choice: section.choice(),
        endpoints: section.point.map(|point| super::latency::endpoint_rows(point, names)).unwrap_or_default(),
        limits: section.limit_rows().into_iter().zip(section.limits.iter().map(|limit| tone(limit.verdict))).collect(),
        bars: (format!("{:.0}%", bars.low), format!("{:.0}%", bars.high)),
        curves: (format!("{:.0}%", scale.axis.low), format!("{:.0}%", scale.axis.high), reach),
        origin: format!("{:.1}", 100.0 * bars.fraction(0.0)),
        tone: tone(section.leader().unwrap_or(section.findings[0]).verdict),
        more_rows: section.findings.len() - rows.len(),
        rows,
        listings,
    }
}

fn row(finding: &Finding, names: &Names, scale: Scale, bars: Axis) -> Row {
    let bar = |value: f64| Bar { value, text: percent(value), span: Span::new(bars, 0.0, value) };
    let advice = printable(&finding.advice).into_owned();
    let notes: Vec<_> = [advice].into_iter().chain(section::splits(finding)).chain([section::basis(finding)]).collect();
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
        badge: matches!(finding.kind, TargetKind::Kernel | TargetKind::Group).then(|| words::kind(finding.kind)),
        place: None,
        launch: None,
        share: finding.share.map(bar),
        own: finding.own_share.filter(|_| finding.kind != TargetKind::Group).map(percent),
        gain: finding.headline.map(|point| Gain {
            bar: Bar { text: words::gain(&point), ..bar(point.gain) },
            speedup: point.speedup,
            interval: interval(point.low, point.high),
            whisker: Span::new(bars, point.low, point.high),
        }),
        verdict: words::verdict(finding.verdict),
        basis: finding.headline.filter(|_| finding.basis != Basis::Measured).map(|_| {
            let reach = finding.reach.map(|reach| format!(", reach {reach:.0}%"));
            words::basis(finding.basis).replace('-', " ") + &reach.unwrap_or_default()
        }),
        tone: tone(finding.verdict),
        order: finding.verdict as u8,
        chart: Chart::new(finding, scale),
        has_card: false,
        has_listing: false,
        notes: notes.join(" "),
    }
}

/// The CSS class that colours a verdict.
fn tone(verdict: Verdict) -> String {
    words::verdict(verdict).replace(' ', "-")
}
