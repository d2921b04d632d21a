//! The ranking for a terminal, with "hot" beside "matters".

use super::Style;
use super::curve::{between, outline};
use super::names::Names;
use super::section::{self, Section};
use super::terminal::{Ink, Terminal, left, widest};
use crate::report::{Finding, Report, Verdict};
use crate::words::{self, count, interval, percent, printable};

/// Progress points that get a table each, unless everything is asked for.
const SECTIONS: usize = 4;
/// Cells in a small curve, from no speedup to 100%.
const CURVE_CELLS: usize = 10;
/// With fewer columns left for it, a name gets a line to itself.
const NARROWEST_NAME: usize = 18;

pub(super) fn render(report: &Report, style: &Style) -> String {
    let mut out = Terminal::new(style);
    let names = Names::new(report);
    let limit = if style.top == 0 { usize::MAX } else { style.top };
    let extent = section::extent(report);
    let command = words::command_line(&report.command);
    let command = words::shorten(&command, out.width.saturating_sub(extent.len() + 20));
    let of = if command.is_empty() { "" } else { " of " };
    out.line(0, Ink::BOLD, &format!("Causal profile{of}{command}: {extent}"));

    let sections = section::sections(report);
    let shown = if style.top == 0 { sections.len() } else { sections.len().min(SECTIONS) };
    for section in &sections[..shown] {
        out.blank();
        ranking(&mut out, section, &names, style.top);
    }
    if shown < sections.len() {
        out.blank();
        let rest = count(sections.len() - shown, "more progress point");
        out.paragraph(0, Ink::FAINT, &format!("{rest}: see --top 0, or the HTML report."));
    }
    if sections.is_empty() {
        out.blank();
        out.paragraph(0, Ink::PLAIN, "No results: no target has both a sped-up experiment and a baseline.");
        let hot = section::untried(report).into_iter().map(|(stats, share)| {
            (format!("{:>6}", percent(share)), names.target(stats.target.kind, &stats.target.name))
        });
        list(&mut out, "Where the time went", hot.collect(), limit);
    }
    from_the_program(&mut out, report, limit);
    health(&mut out, report);
    out.finish()
}

fn ranking(out: &mut Terminal, section: &Section, names: &Names, top: usize) {
    out.line(0, Ink::BOLD, &section.title());
    let (answer, details) = section.conclusion(names);
    out.paragraph(0, Ink::PLAIN, &format!("{answer} {}", details.join(" ")));
    out.blank();

    let rows = section.top(top);
    let targets: Vec<_> = rows.iter().map(|(_, finding)| names.of(finding)).collect();
    let gains: Vec<_> = rows.iter().map(|(_, finding)| gain(finding)).collect();
    let gain_title = "Matters (95% interval)";
    let rank_width = rows.last().map_or(1, |(rank, _)| rank.to_string().len()).max(2);
    let gain_width = widest(gains.iter().map(String::as_str).chain([gain_title]));
    let verdict_width = widest(rows.iter().map(|(_, finding)| words::verdict(finding.verdict)).chain(["Verdict"]));
    let indent = rank_width + 2;
    let figures = indent + 8 + gain_width + 2 + verdict_width;
    let curve_width = if figures + CURVE_CELLS + 2 <= out.width { CURVE_CELLS + 2 } else { 0 };
    let room = out.width.saturating_sub(figures + curve_width + 2);
    let name_width = widest(targets.iter().map(String::as_str).chain(["Target"]));
    let beside = (name_width <= room || room >= NARROWEST_NAME).then_some(name_width.min(room));
    let name_cell = |name: &str| beside.map(|columns| left(name, columns)).unwrap_or_default();
    let curve_cell = |curve: &str| if curve_width > 0 { left(curve, CURVE_CELLS) } else { String::new() };

    let (name, gain, curve) = (name_cell("Target"), left(gain_title, gain_width), curve_cell("0 to 100%"));
    out.row(&[(Ink::FAINT, &format!("{:>rank_width$}  {name}   Hot  {gain}{curve}Verdict", "#"))]);
    let scale = curve_scale(rows.iter().map(|&(_, finding)| finding));
    for (((rank, finding), target), gain) in rows.iter().zip(&targets).zip(&gains) {
        let ink = Ink::of(finding.verdict);
        let mut rank = format!("{rank:>rank_width$}  ");
        if beside.is_none() {
            out.row(&[(Ink::PLAIN, &rank), (Ink::BOLD, &words::shorten(target, out.width - indent))]);
            rank = " ".repeat(indent);
        }
        out.row(&[
            (Ink::PLAIN, &rank),
            (Ink::BOLD, &name_cell(target)),
            (Ink::WARM, &format!("{:>6}  ", finding.share.map_or("-".to_owned(), percent))),
            (ink, &left(gain, gain_width)),
            (ink, &curve_cell(&small_curve(finding, scale))),
            (ink, words::verdict(finding.verdict)),
        ]);
        notes(out, finding, names, indent, section.leader() == Some(finding));
    }
    if rows.len() < section.findings.len() {
        let rest = count(section.findings.len() - rows.len(), "more target");
        out.line(indent, Ink::FAINT, &format!("{rest}: see --top 0."));
    }
}

fn gain(finding: &Finding) -> String {
    match finding.headline {
        Some(p) => format!("{:>6} ({}) at {}%", percent(p.gain), interval(p.low, p.high), p.speedup),
        None => format!("{:>6}", "-"),
    }
}

fn notes(out: &mut Terminal, finding: &Finding, names: &Names, indent: usize, is_leader: bool) {
    let source = finding.source.as_ref().map(|source| printable(&source.trim().replace('\t', " ")).into_owned());
    let room = out.width - indent;
    match (names.context(finding), source.filter(|source| !source.is_empty())) {
        (Some(context), Some(source)) => {
            let context = words::shorten(&context, (room * 2 / 3).max(room.saturating_sub(source.len() + 2)));
            let source = words::shorten(&source, room.saturating_sub(widest([&*context]) + 2));
            out.row(&[(Ink::PLAIN, &" ".repeat(indent)), (Ink::FAINT, &format!("{context}: ")), (Ink::PLAIN, &source)]);
        }
        (Some(only), None) | (None, Some(only)) => out.line(indent, Ink::FAINT, &only),
        (None, None) => {}
    }
    let advice = section::caveats(finding).filter(|_| !is_leader);
    let sentences: Vec<_> = advice.into_iter().chain(section::time_split(finding)).collect();
    out.paragraph(indent, Ink::FAINT, &sentences.join(" "));
}

/// The lowest and highest gain that the small curves span, the same for all so that they compare.
fn curve_scale<'a>(findings: impl Iterator<Item = &'a Finding>) -> (f64, f64) {
    let decided = findings.filter(|finding| matches!(finding.verdict, Verdict::WorthOptimising | Verdict::Harmful));
    let gains = decided.flat_map(outline).map(|point| point.gain);
    gains.fold((0.0, 10.0), |(low, high), gain| (gain.min(low), gain.max(high)))
}

fn small_curve(finding: &Finding, (low, high): (f64, f64)) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let outline = outline(finding);
    let bar = |cell: usize| {
        let [gain, ..] = between(&outline, (100 * cell / CURVE_CELLS) as f64)?;
        Some(BARS[(((gain - low) / (high - low)).clamp(0.0, 1.0) * 7.0).round() as usize])
    };
    (1..=CURVE_CELLS).map_while(bar).collect()
}

fn from_the_program(out: &mut Terminal, report: &Report, limit: usize) {
    let annotations = report.progress_points.iter().flat_map(|point| {
        let label = |key: &str| format!("{}: {}", printable(&point.stats.name), printable(key));
        point.annotations.iter().map(move |(key, value)| (label(key), words::annotation(value)))
    });
    list(out, "Latest annotations", annotations.collect(), limit);
    let hits = section::busiest_places(report);
    let width = hits.first().map_or(0, |place| place.hits.to_string().len());
    let hits = hits.iter().map(|place| {
        let description = format!("{} {} {}", section::place(place), place.function, place.source.trim());
        (format!("{:>width$}", place.hits), printable(&description).into_owned())
    });
    list(out, "Hit counts", hits.collect(), limit);
    let names = report.names.iter().map(|(what, name)| (printable(what).into_owned(), printable(name).into_owned()));
    list(out, "Names", names.collect(), limit);
}

fn list(out: &mut Terminal, title: &str, rows: Vec<(String, String)>, limit: usize) {
    if rows.is_empty() {
        return;
    }
    out.blank();
    out.line(0, Ink::BOLD, title);
    let columns = widest(rows.iter().take(limit).map(|(key, _)| key.as_str())).min(out.width / 2);
    for (key, value) in rows.iter().take(limit) {
        out.row(&[
            (Ink::PLAIN, "  "),
            (Ink::PLAIN, &left(key, columns)),
            (Ink::PLAIN, &words::shorten(value, out.width - columns - 4)),
        ]);
    }
    if rows.len() > limit {
        out.line(2, Ink::FAINT, &format!("{} more: see --top 0.", rows.len() - limit));
    }
}

fn health(out: &mut Terminal, report: &Report) {
    let health = &report.health;
    let mut notes = Vec::new();
    if report.results.iter().any(|finding| finding.headline.is_some()) {
        notes.push(
            "Hot: share of samples. Matters: the gain if the target's own time fell by the % after \"at\".".into(),
        );
    }
    if !health.backend.is_empty() {
        let (backend, stolen) = (printable(&health.backend), percent(100.0 * health.steal));
        let samples = format!("{} samples, {} lost", health.samples, health.lost_samples);
        notes.push(format!("Health: {backend} backend, {samples}, {stolen} of CPU time stolen."));
    }
    if !notes.is_empty() || !health.warnings.is_empty() {
        out.blank();
    }
    for note in notes {
        out.paragraph(0, Ink::FAINT, &note);
    }
    for warning in &health.warnings {
        out.paragraph(0, Ink::WARM, &format!("Warning: {}", printable(warning)));
    }
}
