//! `attach`: experiments on a program that `standby` started, and leaves it dormant again.

use crate::arguments::{self, Invocation};
use crate::launch::process::Process;
use crate::launch::program::Program;
use crate::launch::{Ended, Series, Subject, Waiter};
use crate::settings::{Origin, table};
use crate::signals::{self, Signals};
use crate::{assets, output};
use anyhow::{Context, Result, ensure};
use causal_coordinator::standby::Standby;
use clap::{Arg, ArgMatches, Command, value_parser};
use nix::unistd::Pid;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const USUAL_SECONDS: &str = "15";

/// The subcommand's arguments.
pub fn command() -> Command {
    Command::new("attach")
        .about("Profile a running program that `standby` started, and its children")
        .after_help(format!(
            "It takes the options of a run. Without -d it lasts {USUAL_SECONDS} s, and with -d 0 until Ctrl-C. It ends sooner if it reaches a --precision."
        ))
        .args_override_self(true)
        .arg(
            Arg::new("pid")
                .value_name("PID")
                .help("The process")
                .required(true)
                .value_parser(value_parser!(i32).range(1..)),
        )
        .args(arguments::options())
}

/// Makes one run.
pub fn run(matches: &ArgMatches, mut invocation: Invocation) -> Result<u8> {
    let pid = Pid::from_raw(matches.get_one("pid").copied().unwrap_or_default());
    let standby = Standby::find(pid.as_raw().cast_unsigned(), assets::build())?;
    let process = Process::look_up(pid).context("the program has gone")?;
    let settings = &mut invocation.settings;
    ensure!(
        !settings.get(&table::CAUSAL_END_TO_END) && invocation.launcher.is_none(),
        "-e and -l need a command that the profiler starts; leave them out"
    );
    ensure!(
        settings.get(&table::CAUSAL_PROGRESS).0.is_empty(),
        "--progress patches a program as it starts, so `attach` cannot use it; leave it out, and replies, data or work are counted"
    );
    settings.set(&table::CAUSAL_DURATION.spec, USUAL_SECONDS, Origin::Default)?;
    let length = Some(settings.get(&table::CAUSAL_DURATION)).filter(|length| !length.is_zero());
    let length = length.map(|length| length + settings.get(&table::CAUSAL_DELAY));
    let attached = Attached { process, length, is_released: Arc::default() };

    let path = process.executable();
    // A server's title changes, and the results of every visit belong in one folder.
    let words = vec![path.as_ref().map_or_else(|| pid.to_string(), |path| path.to_string_lossy().into())];
    (invocation.command, invocation.standby) = (process.command(), Some(standby));
    let until = attached.length.map_or("until Ctrl-C".into(), |length| format!("for {} s", length.as_secs_f64()));
    output::info(format!("profiling process {pid} {until}"));
    Ok(Series::new(&invocation, Program { words, path }, (pid, process.parent), |_| ())?.run(&attached)?.status)
}

#[derive(Clone)]
struct Attached {
    process: Process,
    length: Option<Duration>,
    is_released: Arc<AtomicBool>,
}

impl Subject for Attached {
    fn start(&self, _: Vec<(String, String)>, signals: Signals) -> Result<Waiter> {
        let (Attached { process, length, is_released }, began) = (self.clone(), Instant::now());
        Ok(Box::new(move || {
            let is_interrupted =
                || signals.next(Duration::from_millis(50)).is_some_and(|signal| signals::interrupts(signal.number));
            while !is_released.load(Relaxed) && length.is_none_or(|length| began.elapsed() < length) {
                if !process.is_alive() || is_interrupted() {
                    return Ended { last: true, ..Ended::default() };
                }
            }
            Ended::default()
        }))
    }

    fn release(&self) {
        self.is_released.store(true, Relaxed);
    }
}
