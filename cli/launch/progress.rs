//! Tells the user, and the plugins, how a run is going.

use super::status_line;
use crate::output;
use crate::plugin::Plugin;
use crate::settings::value::Level;
use causal_analysis::record::Record;
use causal_coordinator::{Observer, Status};
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

const REDRAW: Duration = Duration::from_millis(200);
const FIRST_LOG_LINE: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// Follows all the runs of one invocation.
pub struct Progress {
    /// Which run this is, if there are several.
    pub label: String,
    /// The plugins that still work.
    pub plugins: Vec<Plugin>,
    live: bool,
    started: Instant,
    next_status: Duration,
    /// Lines that wait until they cannot land in the middle of one of the program's.
    held: Vec<(Level, String)>,
    /// Warnings that need no repeating.
    told: HashSet<String>,
    announced: bool,
    /// The experiments of all runs so far.
    experiments: usize,
}

impl Progress {
    /// `may_draw` is false if the program outlives any chance to tidy the terminal up.
    pub fn new(may_draw: bool) -> Self {
        let live = may_draw && output::is_capable(&io::stderr()) && output::wants(Level::Info);
        Self {
            label: String::new(),
            plugins: Vec::new(),
            live,
            started: Instant::now(),
            next_status: if live { Duration::ZERO } else { FIRST_LOG_LINE },
            held: Vec::new(),
            told: HashSet::new(),
            announced: false,
            experiments: 0,
        }
    }

    /// Warns once, however many runs have the same thing wrong.
    pub fn warn(&mut self, message: &str) {
        if self.told.insert(message.into()) {
            self.say(Level::Warn, message.into());
        }
    }

    /// Says what was held back, but for warnings that the report is about to show. The program has ended.
    pub fn flush(&mut self, reported: &[String]) {
        status_line::without(|| {
            let news = self.held.drain(..).filter(|(_, message)| !reported.contains(message));
            news.for_each(|(level, message)| output::log(level, message));
        });
    }

    fn say(&mut self, level: Level, message: String) {
        if output::wants(level) {
            self.held.push((level, message));
            self.flush_log();
        }
    }

    fn flush_log(&mut self) {
        let may_interrupt = !self.live || output::wants(Level::Debug);
        if !self.held.is_empty() && may_interrupt && !log_is_in_mid_line() {
            self.held.drain(..).for_each(|(level, message)| output::log(level, message));
        }
    }

    fn describe(&self, status: &Status) -> String {
        let leader = status.leader.as_ref().and_then(|leader| Some((leader, leader.headline?)));
        let warning = self.held.iter().rfind(|(level, _)| *level == Level::Warn);
        let news = match (leader, warning) {
            (Some((leader, point)), _) => format!(
                "; leader {}{:+.1}% [{:+.1}, {:+.1}] at {}% faster: {}",
                if point.is_capped() { "≤" } else { "" },
                point.gain,
                point.low,
                point.high,
                point.speedup,
                leader.file.as_ref().and(leader.target.rsplit('/').next()).unwrap_or(&leader.target),
            ),
            (None, Some((_, warning))) if self.live => format!("; {warning}"),
            (None, _) => "; no leader yet".into(),
        };
        let plural = if self.experiments == 1 { "" } else { "s" };
        format!("{}{} s, {} experiment{plural}{news}", self.label, self.started.elapsed().as_secs(), self.experiments)
    }
}

impl Observer for Progress {
    fn experiment_started(&mut self, index: usize) {
        // Scripts that were written for rocprof-sys-causal look for the first of these lines.
        let first = !std::mem::replace(&mut self.announced, true);
        let level = if first && !self.live { Level::Info } else { Level::Debug };
        self.say(level, format!("Starting causal experiment #{}", index.max(1)));
    }

    fn record(&mut self, record: &Record) {
        if let Record::Experiment(experiment) = record {
            self.experiments += 1;
            let what = match experiment.check {
                true => "the program at native speed".to_owned(),
                false => format!("{} at a {}% speedup", experiment.target.label(), experiment.speedup),
            };
            self.say(Level::Debug, format!("measured {what}"));
        }
        let failures: Vec<_> = self.plugins.iter_mut().filter_map(|plugin| plugin.write(record).err()).collect();
        for failure in failures {
            self.say(Level::Error, format!("{failure}. The journal has every result."));
        }
    }

    fn status(&mut self, status: &Status) {
        self.flush_log();
        let now = self.started.elapsed();
        if now < self.next_status {
            return;
        }
        if self.live {
            self.next_status = now + REDRAW;
            status_line::show(&format!(" {} ", self.describe(status)));
        } else if !log_is_in_mid_line() {
            self.next_status = now + now.min(LONGEST_SILENCE);
            output::info(self.describe(status));
        }
    }

    fn notice(&mut self, message: &str) {
        self.warn(message);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.flush(&[]);
    }
}

/// Whether stderr is a file whose last line the program has not finished. Of a pipe that cannot be known.
pub fn log_is_in_mid_line() -> bool {
    let last_byte = || {
        let path = "/proc/self/fd/2";
        let length = std::fs::metadata(path).ok().filter(|metadata| metadata.is_file())?.len();
        let mut last = [0];
        File::open(path).ok()?.read_exact_at(&mut last, length.checked_sub(1)?).ok()?;
        Some(last[0])
    };
    !io::stderr().is_terminal() && last_byte().is_some_and(|byte| byte != b'\n')
}
