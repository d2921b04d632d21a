//! Reads Coz profiles: tab-separated `key=value` lines, JSON lines, or a mixture of the two.

use super::imported::{self, RunBuilder};
use super::notices::Notices;
use super::{ReadError, excerpt, json_cause, lines};
use crate::marks::{COZ_MARK_KEY, MARK};
use crate::record::{Run, TargetKind};
use serde_json::Value;
use std::borrow::Cow;
use std::path::Path;
use std::str::FromStr;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Startup,
    Shutdown,
    Runtime,
    Experiment,
    Throughput,
    Latency,
    Samples,
}

impl Kind {
    fn named(name: &str) -> Option<Kind> {
        Some(match name {
            "startup" => Kind::Startup,
            "shutdown" => Kind::Shutdown,
            "runtime" => Kind::Runtime,
            "experiment" => Kind::Experiment,
            "throughput-point" | "throughput_point" | "progress-point" => Kind::Throughput,
            "latency-point" | "latency_point" => Kind::Latency,
            "samples" => Kind::Samples,
            _ => return None,
        })
    }
}

/// One record, in either syntax.
enum Fields<'a> {
    Tabs(&'a str),
    Json(serde_json::Map<String, Value>),
}

impl<'a> Fields<'a> {
    fn parse(line: &'a str) -> Result<Fields<'a>, serde_json::Error> {
        if line.starts_with('{') { serde_json::from_str(line).map(Fields::Json) } else { Ok(Fields::Tabs(line)) }
    }

    fn kind(&self) -> &str {
        match self {
            Fields::Tabs(line) => line.split(['\t', ' ']).next().unwrap_or_default(),
            Fields::Json(object) => object.get("type").and_then(Value::as_str).unwrap_or_default(),
        }
    }

    fn get(&self, key: &str) -> Option<Cow<'_, str>> {
        match self {
            Fields::Tabs(line) => {
                let value = line.split('\t').find_map(|field| field.trim_start().strip_prefix(key)?.strip_prefix('='));
                value.map(|value| value.trim_end().into())
            }
            Fields::Json(object) => object
                .get(key)
                .filter(|value| !value.is_null())
                .map(|value| value.as_str().map_or_else(|| value.to_string().into(), Cow::from)),
        }
    }

    fn text(&self, key: &str) -> Result<Cow<'_, str>, String> {
        self.get(key).ok_or_else(|| match self {
            Fields::Tabs(_) => format!("this {} record has no `{key}=` after a tab", self.kind()),
            Fields::Json(_) => format!("this {} record has no `{key}`", self.kind()),
        })
    }

    fn number<T: FromStr>(&self, key: &str, wanted: &str) -> Result<T, String> {
        let text = self.text(key)?;
        text.parse().map_err(|_| format!("`{key}` is `{}`, which is not {wanted}", excerpt(&text, 40)))
    }

    fn whole<T: FromStr>(&self, key: &str) -> Result<T, String> {
        self.number(key, "a whole number in range")
    }

    /// A count. Upstream's can fall below zero, and wrap, because it subtracts the visits of its cool-off.
    fn count(&self, key: &str) -> Result<u64, String> {
        Ok(i64::try_from(self.whole::<i128>(key)?).map_or(0, |count| count.max(0).unsigned_abs()))
    }
}

/// Whether `line` is a record of a Coz profile.
pub(super) fn recognises(line: &str) -> bool {
    line.contains(['=', '{']) && Fields::parse(line).is_ok_and(|fields| Kind::named(fields.kind()).is_some())
}

pub(super) fn parse(path: &Path, text: &str, notices: &mut Notices) -> Result<Vec<Run>, ReadError> {
    let mut reader = Reader { finished: Vec::new(), current: None, in_experiment: false, notices };
    let ends_in_line_break = text.trim_end_matches([' ', '\t', '\0']).ends_with(['\n', '\r']);
    let mut lines = lines(text).peekable();
    while let Some((number, mut line)) = lines.next() {
        // A run that was killed leaves half a line, and the next run carries straight on after it.
        if let Some(start) = next_run_within(line) {
            reader.notices.cut_off(number);
            line = &line[start..];
        }
        let is_last = lines.peek().is_none();
        let outcome = match Fields::parse(line) {
            // What is left of a number still reads as a number, so only the line break shows that it is whole.
            Ok(Fields::Tabs(_)) if is_last && !ends_in_line_break => {
                reader.notices.skipped(number, || "it has no line break, so it may have been cut off".into());
                break;
            }
            Ok(fields) => reader.record(number, &fields),
            Err(error) => Err(json_cause(&error)),
        };
        match outcome {
            Err(cause) if is_last => reader.notices.skipped(number, || format!("it seems cut off: {cause}")),
            Err(cause) => return Err(ReadError::malformed(path, number, format!("{cause}; mend or delete the line"))),
            Ok(()) => {}
        }
    }
    reader.end_run();
    Ok(reader.finished)
}

fn next_run_within(line: &str) -> Option<usize> {
    let found = if line.starts_with('{') { line.rfind("{\"type\":\"startup\"") } else { None };
    found.or_else(|| line.contains("startup\ttime=").then(|| line.rfind("startup\ttime="))?).filter(|&at| at > 0)
}

struct Reader<'a> {
    finished: Vec<Run>,
    current: Option<RunBuilder>,
    /// Whether points belong to the latest experiment, as they do not after one that was dropped.
    in_experiment: bool,
    notices: &'a mut Notices,
}

impl Reader<'_> {
    fn run(&mut self) -> &mut RunBuilder {
        self.current.get_or_insert_with(|| RunBuilder::new("coz", 0))
    }

    fn end_run(&mut self) {
        self.finished.extend(self.current.take().map(|run| run.finish(None)));
    }

    fn record(&mut self, number: usize, fields: &Fields) -> Result<(), String> {
        let kind = Kind::named(fields.kind());
        let is_comment = fields.kind().starts_with('#');
        // An unknown line may be a damaged experiment, whose points must not go to the one before.
        self.in_experiment &= is_comment || matches!(kind, Some(Kind::Throughput | Kind::Latency));
        match kind {
            None if is_comment => {}
            None => self.notices.skipped(number, || format!("`{}` is no record of Coz", excerpt(fields.kind(), 40))),
            Some(Kind::Shutdown) => {}
            Some(Kind::Startup) => {
                let tool = if fields.get(COZ_MARK_KEY).is_some_and(|tool| tool == MARK) { MARK } else { "coz" };
                let started = RunBuilder::new(tool, fields.count("time")?);
                self.end_run();
                self.current = Some(started);
            }
            Some(Kind::Runtime) => {
                let elapsed_ns = fields.count("time")?;
                self.run().runtime(elapsed_ns);
            }
            // Coz repeats its running totals, so the last one stands.
            Some(Kind::Samples) => {
                let (location, count) = (fields.text("location")?, fields.count("count")?);
                self.run().stats(imported::target_named(&location)).samples = count;
            }
            Some(Kind::Experiment) => self.experiment(fields)?,
            Some(Kind::Throughput) => {
                let (name, visits) = (fields.text("name")?, fields.count("delta")?);
                if self.in_experiment {
                    self.run().throughput(&name, visits);
                }
            }
            Some(Kind::Latency) => {
                let name = fields.text("name")?;
                let (arrivals, departures) = (fields.count("arrivals")?, fields.count("departures")?);
                let in_flight: f64 = fields.number("difference", "a number")?;
                // Coz reads its two counters at different moments, so their difference can wrap below zero.
                let in_flight = if in_flight < i64::MAX as f64 { in_flight } else { 0.0 };
                if self.in_experiment {
                    self.run().latency(&name, arrivals, departures, in_flight);
                }
            }
        }
        Ok(())
    }

    fn experiment(&mut self, fields: &Fields) -> Result<(), String> {
        let mut target = imported::target_named(&fields.text("selected")?);
        if fields.get("kind").is_some_and(|kind| kind == "kernel") {
            target.kind = TargetKind::Kernel;
        }
        let speedup: f64 = fields.number("speedup", "a fraction such as 0.25")?;
        if !(0.0..=1.0).contains(&speedup) {
            return Err(format!("`speedup` is {speedup}, which is not a fraction from 0 to 1"));
        }
        let samples = fields.get("selected-samples").or_else(|| fields.get("selected_samples"));
        let samples = samples.and_then(|samples| samples.parse().ok()).unwrap_or(0);
        match imported::duration(fields.whole("duration")?) {
            None => self.notices.negative_duration(),
            // Time in the progress macro itself is Coz's, not the program's; its viewer leaves it out too.
            Some(_) if target.name.contains("/coz.h:") => {}
            Some(duration_ns) => {
                self.run().experiment(target, (speedup * 100.0).round() as u8, duration_ns, 0, samples);
                self.in_experiment = true;
            }
        }
        Ok(())
    }
}
