//! Numbers and names as every report spells them.

use crate::record::{Inferred, Metric, TargetKind};
use crate::report::{Basis, CurvePoint, Verdict};
use std::borrow::Cow;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// How a command that shows other results begins. A warning may end in one, which must not be wrapped.
pub(crate) const REPORT_COMMAND: &str = "rocprofsys-causal report ";

/// `text` with nothing left that a terminal would obey or that would reorder the text around it.
///
/// Such characters appear as escapes (`\n`, `\u{1b}`), so two names that differ still look different.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

/// Control characters, line separators, overrides of direction, and the two characters that XML forbids.
pub(crate) fn is_hidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `1 run`, `2 runs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Nanoseconds to three digits, in the unit that suits them.
pub fn duration(ns: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| ns >= scale * 0.9995).unwrap_or((1.0, "ns"));
    let value = ns / scale;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// Points to one decimal, with no minus sign on a zero.
pub(crate) fn points(value: f64) -> String {
    if value.is_finite() { format!("{:.1}", (value * 10.0).round() / 10.0 + 0.0) } else { "?".to_owned() }
}

/// `29.7%`.
pub fn percent(value: f64) -> String {
    format!("{}%", points(value))
}

/// `29.7%`, or `≤3.8%` where only the upper limit is known.
pub(crate) fn gain(point: &CurvePoint) -> String {
    format!("{}{}", if point.is_capped() { "≤" } else { "" }, percent(point.gain))
}

/// `28.9 to 30.4`.
pub(crate) fn interval(low: f64, high: f64) -> String {
    format!("{} to {}", points(low), points(high))
}

/// A verdict as people say it.
pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::WorthOptimising => "worth optimising",
        Verdict::SmallGain => "small gain",
        Verdict::NoEffect => "no effect",
        Verdict::Harmful => "harmful",
        Verdict::NotEnoughData => "not enough data",
        Verdict::Paced => "paced",
        Verdict::Withheld => "withheld",
    }
}

pub(crate) fn basis(basis: Basis) -> &'static str {
    match basis {
        Basis::Measured => "measured",
        Basis::WorkedOut => "worked-out",
        Basis::Confirmed => "confirmed",
        Basis::Split => "split",
        Basis::Replayed => "replayed",
    }
}

pub(crate) fn kind(kind: TargetKind) -> &'static str {
    match kind {
        TargetKind::Line => "line",
        TargetKind::Function => "function",
        TargetKind::Kernel => "kernel",
        TargetKind::Group => "group",
        TargetKind::Region => "region",
    }
}

pub(crate) fn metric(metric: Metric) -> String {
    match metric {
        Metric::Throughput => "throughput".into(),
        Metric::Latency => "latency".into(),
        Metric::Tail(percentile) => percentile.to_string(),
    }
}

/// What a gain at a progress point is a fall in: `time per "frame"` or `latency of "request"`.
pub(crate) fn measure(point: &str, metric: Metric) -> String {
    // An unnamed point is called by its whole path and line.
    let unnamed = split_location(point).is_some_and(|(file, _)| file.contains('.'));
    let point = point.rsplit('/').next().filter(|_| unnamed).unwrap_or(point);
    match (metric, Inferred::named(point)) {
        (Metric::Throughput, Some(Inferred::Replies)) => "time per reply".into(),
        (Metric::Throughput, Some(Inferred::Launches)) => "time per launch".into(),
        (Metric::Throughput, Some(Inferred::PipedData)) => "time per piped byte".into(),
        (Metric::Throughput, Some(Inferred::WholeRun)) => "run time".into(),
        (Metric::Throughput, None) => format!("time per \"{}\"", printable(point)),
        (Metric::Latency, _) => format!("latency of \"{}\"", printable(point)),
        (Metric::Tail(percentile), Some(Inferred::Replies)) => format!("{percentile} latency"),
        (Metric::Tail(percentile), _) => format!("{percentile} latency of \"{}\"", printable(point)),
    }
}

/// The same, for a point that may count only a server's busy time.
pub(crate) fn measure_of(point: &str, metric: Metric, busy_time_only: bool) -> String {
    format!("{}{}", if busy_time_only { "busy " } else { "" }, measure(point, metric))
}

/// Why a server's gains are in its busy time.
pub(crate) const CLIENTS_SET_THE_PACE: &str = "The program answers requests, so its replies were counted. \
    Its clients set the pace, so the gains are in the time that it is busy: they make room for more load.";

/// Why no experiment was made for that.
pub(crate) const ONLY_SAMPLED: &str = "They come from samples alone, since slow motion could overload it.";

/// Why a job's gains may not be in its run time.
pub(crate) const MAY_RUN_BY_THE_CLOCK: &str = "The program marks no progress, so it was timed by how fast it got through its work. \
    It reads a clock meanwhile: if it runs for a fixed time, as benchmarks do, faster code gets more done and it ends no sooner.";

/// Why an inferred point stands for progress.
pub(crate) fn choice(inferred: Inferred) -> &'static str {
    match inferred {
        Inferred::Replies => "The program marks no progress and answers requests, so its replies were counted.",
        Inferred::Launches => {
            "The program marks no progress, so its launches on the device were counted, in whole steps. A gain is that of a step."
        }
        Inferred::PipedData => {
            "The program marks no progress and is a pipeline, so the data read from its pipes was counted."
        }
        Inferred::WholeRun => {
            "The program marks no progress, so it was taken for a job with a fixed amount of work, and timed by how fast it got through that."
        }
    }
}

/// `text` with a capital first letter, unless it begins with a percentile.
pub(crate) fn capitalised(text: &str) -> String {
    if text.chars().nth(1).is_some_and(|second| second.is_ascii_digit()) {
        return text.into();
    }
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Whether `word`, as a user would type it, names this target: a line by the end of its path, and a function or kernel
/// by the end of its name, with or without its parameters.
pub fn is_named(kind: TargetKind, name: &str, word: &str) -> bool {
    let ends_in_word = |name: &str, separators: &[char]| {
        name.strip_suffix(word).is_some_and(|rest| rest.is_empty() || rest.ends_with(separators))
    };
    match kind {
        TargetKind::Line => ends_in_word(name, &['/']),
        TargetKind::Function | TargetKind::Kernel => {
            let mut ends = name.match_indices(['(', '<']).map(|(at, _)| at).take(1).chain([name.len()]);
            ends.any(|end| ends_in_word(&name[..end], &[':', ' ', '.']))
        }
        TargetKind::Group | TargetKind::Region => false,
    }
}

/// A command as it would be typed into a shell.
pub fn command_line(words: &[String]) -> String {
    let quoted = |word: &String| {
        let plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=/.,:@%".contains(c));
        if plain { word.clone() } else { format!("'{}'", printable(word).replace('\'', r"'\''")) }
    };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// An annotation's value, with no quotes around text.
pub(crate) fn annotation(value: &serde_json::Value) -> String {
    printable(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)).into_owned()
}

/// `text` in at most `columns` columns. The middle goes first, since both ends of a name tell it from others.
pub(crate) fn shorten(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return Cow::Borrowed(text);
    }
    let room = columns.saturating_sub(1);
    let head = fitting(text.chars(), room.div_ceil(2));
    let tail = fitting(text[head..].chars().rev(), room / 2);
    Cow::Owned(format!("{}…{}", &text[..head], &text[text.len() - tail..]))
}

/// The bytes of as many leading `characters` as fit in `columns`.
fn fitting(characters: impl Iterator<Item = char>, columns: usize) -> usize {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= columns
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

/// The file and line of a `file:line`.
pub(crate) fn split_location(name: &str) -> Option<(&str, u32)> {
    let (file, line) = name.rsplit_once(':')?;
    Some((file, line.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_three_digits_across_a_change_of_unit() {
        let shown = [0.7, 999.4, 999.6, 12_340.0, 9_996_000.0, 125e9].map(duration);
        assert_eq!(shown, ["0.70 ns", "999 ns", "1.00 µs", "12.3 µs", "10.0 ms", "125 s"]);
    }

    #[test]
    fn a_tiny_loss_is_not_shown_as_minus_zero() {
        assert_eq!([-0.04, -0.06, f64::INFINITY].map(points), ["0.0", "-0.1", "?"]);
    }

    #[test]
    fn shortening_counts_columns_and_keeps_both_ends() {
        assert_eq!(shorten("src/engine/pipeline.c:120", 13), "src/en….c:120");
        assert_eq!(shorten("日本語のファイル.c:7", 11), "日本….c:7");
    }

    #[test]
    fn a_command_is_quoted_for_the_shell() {
        let words = ["./app", "two words", "it's", ""].map(String::from);
        assert_eq!(command_line(&words), r"./app 'two words' 'it'\''s' ''");
    }
}
