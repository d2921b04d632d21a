//! The types that settings have, and how each is read from text.

use causal_analysis::record::Percentile;
use causal_coordinator::cluster::RankSet;
use causal_coordinator::config::{Backend, Mode};
use causal_engine::shared::MAX_RANK_RANGES;
use std::ops::RangeInclusive;
use std::time::Duration;

/// How a setting's flag takes its values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arity {
    /// On by itself, or followed by a word for true or false.
    Switch,
    /// One word.
    One,
    /// One word each time, adding to a list.
    Repeated,
    /// Any number of words, which make one list.
    Several,
    /// Any number of words, each of which gets a run of its own.
    Groups,
}

/// Something that a setting can hold.
pub trait Value: Sized {
    /// How a flag takes it.
    const ARITY: Arity = Arity::One;

    /// Reads it, or says what was expected.
    fn parse(text: &str) -> Result<Self, String>;

    /// The words that it can be, if they are few.
    fn choices() -> Vec<&'static str> {
        Vec::new()
    }
}

impl<T: Value> Value for Option<T> {
    const ARITY: Arity = T::ARITY;

    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() { Ok(None) } else { T::parse(text).map(Some) }
    }

    fn choices() -> Vec<&'static str> {
        T::choices()
    }
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl Value for bool {
    const ARITY: Arity = Arity::Switch;

    fn parse(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "on" | "true" | "yes" | "y" | "t" => Ok(true),
            "off" | "false" | "no" | "n" | "f" => Ok(false),
            word => word.parse::<u64>().map(|number| number != 0).map_err(|_| "expected true or false".into()),
        }
    }
}

impl Value for i64 {
    fn parse(text: &str) -> Result<Self, String> {
        text.trim().parse().map_err(|_| "expected a whole number".into())
    }
}

impl Value for u64 {
    fn parse(text: &str) -> Result<Self, String> {
        text.trim().parse().map_err(|_| format!("expected a whole number from 0 to {}", u64::MAX))
    }
}

fn number(text: &str, unit: &str) -> Option<f64> {
    let text = text.trim().to_lowercase();
    text.strip_suffix(unit).unwrap_or(&text).trim_end().parse().ok().filter(|number: &f64| number.is_finite())
}

impl Value for Duration {
    fn parse(text: &str) -> Result<Self, String> {
        // Far enough for any run, and near enough that sums of nanoseconds cannot overflow.
        const LIMIT: f64 = 1e9;
        let seconds = number(text, "s").filter(|seconds| (0.0..=LIMIT).contains(seconds));
        let expected = || "expected seconds from 0 to 1e9, such as 30 or 0.5".into();
        seconds.map(|seconds| Duration::from_secs_f64(seconds.abs())).ok_or_else(expected)
    }
}

/// A width in percentage points.
pub struct Points(pub f64);

impl Value for Points {
    fn parse(text: &str) -> Result<Self, String> {
        let points = number(text, "%").filter(|&points| points > 0.0 && points <= 100.0);
        points.map(Points).ok_or_else(|| "expected percentage points above 0 and up to 100, such as 1.5".into())
    }
}

impl Value for Percentile {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
    }
}

/// How many times slower.
pub struct Slowdown(pub f64);

impl Value for Slowdown {
    fn parse(text: &str) -> Result<Self, String> {
        let factor = number(text, "x").filter(|factor| (1.3..=24.0).contains(factor));
        factor.map(Slowdown).ok_or_else(|| "expected a factor from 1.3 to 24, such as 1.6; for none, use -s 0".into())
    }
}

/// A sampling frequency, held as its period.
pub struct Frequency(pub Duration);

impl Value for Frequency {
    fn parse(text: &str) -> Result<Self, String> {
        let hertz = number(text, "hz").filter(|hertz| (1.0..=20_000.0).contains(hertz));
        let expected = || "expected samples per second from 1 to 20000".into();
        hertz.map(|hertz| Frequency(Duration::from_secs_f64(1.0 / hertz))).ok_or_else(expected)
    }
}

/// The distance between two speedups.
pub struct Step(pub u8);

impl Value for Step {
    fn parse(text: &str) -> Result<Self, String> {
        let step = text.trim().parse().ok().filter(|step| (1..=100).contains(step));
        step.map(Step).ok_or_else(|| "expected a step from 1 to 100".into())
    }
}

impl Value for RankSet {
    fn parse(text: &str) -> Result<Self, String> {
        let ranks: RankSet = text.parse()?;
        let is_sensible = (1..=MAX_RANK_RANGES).contains(&ranks.ranges().count());
        is_sensible
            .then_some(ranks)
            .ok_or_else(|| format!("expected from 1 to {MAX_RANK_RANGES} ranks or ranges, such as 0,4-7"))
    }
}

/// TCP ports, of which any may be used.
pub struct Ports(pub RangeInclusive<u16>);

impl Value for Ports {
    fn parse(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let port = |text: &str| text.trim().parse().ok().filter(|&port| port > 0);
        let ports = port(first).zip(port(last)).map(|(first, last)| first..=last).filter(|ports| !ports.is_empty());
        ports.map(Ports).ok_or_else(|| "expected a port from 1 to 65535 or a range, such as 50000-50009".into())
    }
}

/// A list split at semicolons, since its items may hold commas and blanks.
pub struct List(pub Vec<String>);

impl Value for List {
    const ARITY: Arity = Arity::Repeated;

    fn parse(text: &str) -> Result<Self, String> {
        Ok(List(split(text, &[';', '\n']).map(|item| item.trim().into()).collect()))
    }
}

/// The targets of a group, or none.
pub struct Members(pub Vec<String>);

impl Value for Members {
    const ARITY: Arity = Arity::Several;

    fn parse(text: &str) -> Result<Self, String> {
        let List(mut names) = List::parse(text)?;
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        match names.len() {
            0 | 2..=16 => Ok(Members(names)),
            _ => Err("expected from 2 to 16 different targets, such as app.c:42 parse_line".into()),
        }
    }
}

/// Regular expressions, any of which may match.
pub struct Patterns(pub Vec<String>);

impl Value for Patterns {
    const ARITY: Arity = Arity::Groups;

    fn parse(text: &str) -> Result<Self, String> {
        // In rocprof-sys's ECMAScript patterns `\<` is a template's bracket; here it would be the start of a word.
        let unescape = |part: &str| part.replace(r"\<", "<").replace(r"\>", ">");
        let pattern = |item: &str| item.trim().split(r"\\").map(unescape).collect::<Vec<_>>().join(r"\\");
        Ok(Patterns(split(text, &[';', '\t', '\n', '"', '\'']).map(pattern).collect()))
    }
}

/// The parts of `text` that are not blank.
pub fn split<'a>(text: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    text.split(separators).filter(|item| !item.trim().is_empty())
}

/// Percentages, with the items that were not understood.
#[derive(Debug, Default, PartialEq)]
pub struct Speedups {
    /// Each speedup, as often as it was given.
    pub values: Vec<u8>,
    /// Items that are neither a number nor a range.
    pub skipped: Vec<String>,
}

impl Value for Speedups {
    const ARITY: Arity = Arity::Groups;

    fn parse(text: &str) -> Result<Self, String> {
        const DEFAULT_STEP: u64 = 5;
        let mut speedups = Speedups::default();
        for item in split(text, &[',', ';', ' ', '\t', '\r', '\n']) {
            let Some((first, last, step)) = range(item, DEFAULT_STEP) else {
                speedups.skipped.push(item.into());
                continue;
            };
            if first.max(last) > 100 {
                return Err(format!("{item} is past 100; a speedup is the percentage of time removed"));
            }
            if first > last || step == 0 {
                return Err(format!("the range {item} is empty; write LOW-HIGH or LOW-HIGH:STEP"));
            }
            speedups.values.extend((first as u8..=last as u8).step_by(step as usize));
        }
        if speedups.values.is_empty() && !text.is_empty() {
            return Err("expected whole percentages or ranges, such as 0,25,50 or 10-90:20".into());
        }
        Ok(speedups)
    }
}

fn range(item: &str, default_step: u64) -> Option<(u64, u64, u64)> {
    let percent = |text: &str| text.trim_end_matches('%').parse().ok();
    let Some((first, rest)) = item.split_once('-') else {
        return percent(item).map(|only| (only, only, 1));
    };
    let (last, step) = match rest.split_once(':') {
        Some((last, step)) => (last, percent(step)?),
        None => (rest, default_step),
    };
    Some((percent(first)?, percent(last)?, step))
}

/// How much the profiler says, from nothing to everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Only why it cannot go on.
    Error,
    /// Warnings too.
    Warn,
    /// Progress and the ranking too.
    Info,
    /// The settings of each run and every experiment too.
    Debug,
}

/// Which of rocprof-sys's tools is asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    /// This one.
    Causal,
    /// The tracer, the sampler or the coverage tool.
    Other,
}

macro_rules! choice {
    ($type:ty: $($word:literal => $value:expr),+) => {
        impl Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                match text.trim().to_lowercase().as_str() {
                    $($word => Ok($value),)+
                    _ => Err(format!("expected one of {}", Self::choices().join(", "))),
                }
            }

            fn choices() -> Vec<&'static str> {
                vec![$($word),+]
            }
        }
    };
}

choice!(Mode: "auto" => Mode::Auto, "line" => Mode::Line, "function" => Mode::Function, "func" => Mode::Function,
    "kernel" => Mode::Kernel);
choice!(Backend: "auto" => Backend::Auto, "perf" => Backend::Perf, "timer" => Backend::Timer);
choice!(Level: "trace" => Level::Debug, "debug" => Level::Debug, "info" => Level::Info, "warn" => Level::Warn,
    "warning" => Level::Warn, "error" => Level::Error, "critical" => Level::Error, "off" => Level::Error);
choice!(Tool: "causal" => Tool::Causal, "trace" => Tool::Other, "sampling" => Tool::Other, "coverage" => Tool::Other);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escaped_angle_bracket_is_a_bracket() {
        assert_eq!(Patterns::parse(r"f\<int\>;a\\<").unwrap().0, ["f<int>", r"a\\<"]);
    }

    fn speedups(text: &str) -> Vec<u8> {
        Speedups::parse(text).unwrap().values
    }

    #[test]
    fn ranges_include_both_ends_and_step_by_five() {
        assert_eq!(speedups("10-20"), [10, 15, 20]);
        assert_eq!(speedups("0,0;30-100:35 7%"), [0, 0, 30, 65, 100, 7]);
        assert_eq!(speedups("10-22:250"), [10]);
    }

    #[test]
    fn an_odd_item_is_skipped_unless_nothing_is_left() {
        assert_eq!(
            Speedups::parse("10,x,0.5"),
            Ok(Speedups { values: vec![10], skipped: vec!["x".into(), "0.5".into()] })
        );
        assert!(Speedups::parse("x").is_err());
    }

    #[test]
    fn impossible_speedups_are_refused() {
        for text in ["101", "50-356", "20-10", "10-20:0"] {
            assert!(Speedups::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn patterns_keep_their_commas_and_inner_blanks() {
        assert_eq!(Patterns::parse("f\\(int, int\\); 'g'\t\"h{1,2}\"").unwrap().0, ["f\\(int, int\\)", "g", "h{1,2}"]);
    }

    #[test]
    fn seconds_are_finite_and_not_negative() {
        assert_eq!(Duration::parse(" 1.5 s"), Ok(Duration::from_millis(1500)));
        for text in ["-1", "nan", "inf", "1e30", "1,5", "5ms"] {
            assert!(Duration::parse(text).is_err(), "{text}");
        }
    }
}
