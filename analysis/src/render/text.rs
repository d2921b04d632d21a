//! The ranking for a terminal, with "hot" beside "matters".

use super::Style;
use super::curve::{between, outline};
use super::latency;
use super::names::Names;
use super::section::{self, Section};
use super::terminal::{Ink, Terminal, left, widest};
use crate::report::{Basis, Finding, Report, Verdict};
use crate::words::{self, count, interval, percent, printable};

/// Progress points that get a table each, unless everything is asked for.
const SECTIONS: usize = 4;
/// Cells in a small curve, from no speedup to 100%.
const CURVE_CELLS: usize = 10;

const LEGEND: &str = "Hot: share of samples. Matters at N%: the program's gain, with its 95% interval, if N% of the \
                      target's time were removed.";

const LEGEND_OF_PRICES: &str = "Reach: the share of that time which reaches the result. *: tried by itself; the rest is \
                                worked out from samples. Busy: 100% is one core.";

pub(super) fn render(report: &Report, style: &Style) -> String {
    let mut out = Terminal::new(style);
    let names = Names::new(report);
    let limit = if style.top == 0 { usize::MAX } else { style.top };
    let extent = section::extent(report);
    let command = words::command_line(&report.command);
    let command = words::shorten(&command, out.width.saturating_sub(extent.len() + 20));
    let of = if command.is_empty() { "" } else { " of " };
    out.line(0, Ink::BOLD, &format!("Causal profile{of}{command}: {extent}"));
    out.paragraph(0, Ink::PLAIN, &section::balance(report).unwrap_or_default());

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
    for sentence in report.progress_points.iter().filter_map(latency::unranked) {
        out.blank();
        out.paragraph(0, Ink::PLAIN, &sentence);
    }
    if sections.is_empty() {
        out.blank();
        out.paragraph(0, Ink::PLAIN, "No results.");
    }
    for problem in &report.problems {
        out.paragraph(0, Ink::WARM, &printable(problem));
    }
    if !report.has_answer() {
        let hot = section::hot_places(report, &names)
            .into_iter()
            .map(|(name, share)| (format!("{:>6}", percent(share)), name));
        list(
            &mut out,
            if sections.is_empty() { "Where the time went" } else { "Hot, but not tried" },
            hot.collect(),
            limit,
        );
    }
    if let Some(command) = &report.next_command {
        out.blank();
        out.line(0, Ink::BOLD, "Try next");
        out.row(&[(Ink::PLAIN, "  "), (Ink::PLAIN, command)]);
    }
    from_the_program(&mut out, report, limit);
    health(&mut out, report);
    out.finish()
}

fn limits(out: &mut Terminal, section: &Section) {
    let rows = section.limit_rows();
    if rows.is_empty() {
        return;
    }
    let heading = ["What limits it", "Busy", "Gain if it were faster", ""].map(String::from);
    let rows: Vec<_> = [heading].into_iter().chain(rows).collect();
    let [name, gain, next] = [0, 2, 3].map(|column| widest(rows.iter().map(|row| row[column].as_str())));
    let name = name.min(out.width.saturating_sub(gain + next + 11).max(out.width / 3));
    let inks = [Ink::FAINT].into_iter().chain(section.limits.iter().map(|limit| Ink::of(limit.verdict)));
    out.blank();
    for (row, ink) in rows.iter().zip(inks) {
        let (name, busy) = (left(&words::shorten(&row[0], name), name), format!("{:>5}  ", row[1]));
        out.row(&[(ink, &name), (ink, &busy), (ink, &left(&row[2], gain)), (ink, &row[3])]);
    }
    out.blank();
}

fn endpoints(out: &mut Terminal, section: &Section, names: &Names) {
    let rows = section.point.map(|point| latency::endpoint_rows(point, names)).unwrap_or_default();
    let [name, count, median, tail] = [0, 1, 2, 3].map(|column| widest(rows.iter().map(|row| row[column].as_str())));
    let name = name.min(out.width / 3);
    let room = out.width.saturating_sub(name + count + median + tail + 8);
    for (place, row) in rows.iter().enumerate() {
        let figures = format!("{:>count$}  {:>median$}  {:>tail$}  ", row[1], row[2], row[3]);
        let ink = if place == 0 { Ink::FAINT } else { Ink::PLAIN };
        (place == 0).then(|| out.blank());
        out.row(&[(ink, &left(&row[0], name)), (ink, &figures), (ink, &words::shorten(&row[4], room))]);
        (place + 1 == rows.len()).then(|| out.blank());
    }
}

fn ranking(out: &mut Terminal, section: &Section, names: &Names, top: usize) {
    out.line(0, Ink::BOLD, &section.title());
    out.paragraph(0, Ink::FAINT, &section.choice().unwrap_or_default());
    limits(out, section);
    endpoints(out, section, names);
    let (answer, details) = section.conclusion(names);
    out.paragraph(0, section.leader().map_or(Ink::PLAIN, |leader| Ink::of(leader.verdict)), &answer);
    out.paragraph(0, Ink::PLAIN, &details.join(" "));
    out.paragraph(0, Ink::FAINT, &section.leader().and_then(call_path).unwrap_or_default());
    out.blank();

    // The sentences above give the advice of the leader, or the reason for withholding every gain.
    let first = section.findings[0];
    let is_explained = |finding: &Finding| {
        section.leader() == Some(finding) || (first.verdict == Verdict::Withheld && finding.advice == first.advice)
    };
    let rows = section.top(top);
    let mut speedups = rows.iter().filter_map(|(_, finding)| Some(finding.headline?.speedup));
    let common = speedups.next().filter(|&first| speedups.all(|speedup| speedup == first));
    let reach = rows
        .iter()
        .flat_map(|(_, finding)| outline(finding))
        .map(|point| point.speedup)
        .max()
        .filter(|&reach| reach > 0);
    let is_priced = !section.limits.is_empty();
    let heading = [
        "#".to_owned(),
        "Target".to_owned(),
        "Hot".to_owned(),
        common.map_or("Matters".to_owned(), |speedup| format!("Matters at {speedup}%")),
        if is_priced { "Reach" } else { "" }.to_owned(),
        reach.map_or("Curve".to_owned(), |reach| format!("0 to {reach}%")),
        "Verdict".to_owned(),
    ];
    let scale = curve_scale(&rows);
    let cells = rows.iter().map(|(rank, finding)| {
        let share = finding.share.map_or("-".to_owned(), percent);
        let curve = small_curve(finding, reach.unwrap_or(100), scale);
        let is_tried = is_priced && finding.basis != Basis::WorkedOut && finding.headline.is_some();
        let verdict = format!("{}{}", words::verdict(finding.verdict), if is_tried { " *" } else { "" });
        let reaching = finding.reach.filter(|_| is_priced).map_or(String::new(), |part| format!("{part:>4.0}%"));
        [rank.to_string(), names.of(finding), share, gain(finding, common), reaching, curve, verdict]
    });
    let cells: Vec<Cells> = [heading].into_iter().chain(cells).collect();
    let layout = Layout::fitting(&cells, out.width);
    layout.write(out, &cells[0], [Ink::FAINT; 3]);
    for ((_, finding), cells) in rows.iter().zip(&cells[1..]) {
        layout.write(out, cells, [Ink::BOLD, Ink::WARM, Ink::of(finding.verdict)]);
        notes(out, finding, names, layout.indent(), is_explained(finding));
    }
    if rows.len() < section.findings.len() {
        let rest = count(section.findings.len() - rows.len(), "more target");
        out.line(layout.indent(), Ink::FAINT, &format!("{rest}: see --top 0."));
    }
}

/// The way to a target, of which the middle goes if it is long.
fn call_path(finding: &Finding) -> Option<String> {
    const ENDS: (usize, usize) = (2, 6);
    let mut path: Vec<_> =
        finding.call_path.iter().map(|name| words::shorten(&printable(name), 48).into_owned()).collect();
    if path.len() > ENDS.0 + ENDS.1 + 1 {
        path.splice(ENDS.0..path.len() - ENDS.1, ["…".to_owned()]);
    }
    (!path.is_empty()).then(|| format!("Call path: {}", path.join(" → ")))
}

/// Rank, target, share, gain, reach, curve and verdict.
type Cells = [String; 7];

/// The widths of a ranking's columns.
struct Layout {
    rank: usize,
    /// A longer name gets a line to itself.
    name: usize,
    gain: usize,
    reach: usize,
    has_curve: bool,
}

impl Layout {
    fn fitting(rows: &[Cells], width: usize) -> Layout {
        let [rank, gain, reach, verdict] =
            [0, 3, 4, 6].map(|column| widest(rows.iter().map(|row| row[column].as_str())));
        let rank = rank.max(2);
        let figures = rank + 2 + 8 + gain + 2 + if reach > 0 { reach + 2 } else { 0 } + verdict;
        let has_curve = figures + CURVE_CELLS + 2 <= width;
        let room = width.saturating_sub(figures + 2 + if has_curve { CURVE_CELLS + 2 } else { 0 });
        let short: Vec<_> = rows.iter().map(|row| widest([row[1].as_str()])).filter(|&name| name <= room).collect();
        // A column that most names spill out of reads worse than none.
        let name = if short.len() * 3 >= rows.len() * 2 { short.into_iter().max().unwrap_or(0) } else { 0 };
        Layout { rank, name, gain, reach, has_curve }
    }

    fn indent(&self) -> usize {
        self.rank + 2
    }

    fn write(&self, out: &mut Terminal, cells: &Cells, [name_ink, share_ink, ink]: [Ink; 3]) {
        let [rank, name, share, gain, reach, curve, verdict] = cells.each_ref().map(String::as_str);
        let (mut rank, mut name) = (format!("{rank:>0$}  ", self.rank), name);
        if widest([name]) > self.name {
            out.row(&[(Ink::FAINT, &rank), (name_ink, &words::shorten(name, out.width - self.indent()))]);
            (rank, name) = (" ".repeat(self.indent()), "");
        }
        out.row(&[
            (Ink::FAINT, &rank),
            (name_ink, &if self.name > 0 { left(name, self.name) } else { String::new() }),
            (share_ink, &format!("{share:>6}  ")),
            (ink, &left(gain, self.gain)),
            (ink, &if self.reach > 0 { left(reach, self.reach) } else { String::new() }),
            (ink, &if self.has_curve { left(curve, CURVE_CELLS) } else { String::new() }),
            (ink, verdict),
        ]);
    }
}

/// `common` is the speedup that the heading names.
fn gain(finding: &Finding, common: Option<u8>) -> String {
    let Some(point) = finding.headline else { return format!("{:>6}", "-") };
    let at = if common.is_some() { String::new() } else { format!(" at {}%", point.speedup) };
    format!("{:>6} ({}){at}", words::gain(&point), interval(point.low, point.high))
}

fn notes(out: &mut Terminal, finding: &Finding, names: &Names, indent: usize, is_explained: bool) {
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
    let advice = section::caveats(finding).filter(|_| !is_explained);
    let sentences: Vec<_> = advice.into_iter().chain(section::splits(finding)).collect();
    out.paragraph(indent, Ink::FAINT, &sentences.join(" "));
}

/// The lowest and highest gain that the small curves span, the same for all so that they compare.
fn curve_scale(rows: &[(usize, &Finding)]) -> (f64, f64) {
    let is_decided = |finding: &Finding| finding.verdict != Verdict::NotEnoughData;
    // Undecided curves are wild enough to flatten all others, so only the best of them may have a say.
    let any_decided = rows.iter().any(|(_, finding)| is_decided(finding));
    let shown = rows.iter().filter(|(rank, finding)| is_decided(finding) || (!any_decided && *rank == 1));
    let gains = shown.flat_map(|(_, finding)| outline(finding)).map(|point| point.gain);
    gains.fold((0.0, 10.0), |(low, high), gain| (gain.min(low), gain.max(high)))
}

fn small_curve(finding: &Finding, reach: u8, (low, high): (f64, f64)) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let outline = outline(finding);
    let bar = |cell: usize| {
        let [gain, ..] = between(&outline, (usize::from(reach) * cell) as f64 / CURVE_CELLS as f64)?;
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
        notes.push(if report.limits.is_empty() { LEGEND.to_owned() } else { format!("{LEGEND} {LEGEND_OF_PRICES}") });
    }
    notes.extend(section::coverage(report));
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
        out.warning(warning);
    }
}
