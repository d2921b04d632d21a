//! Builds a case's planted line, and keeps the case running alone or under a profiler.

use crate::cases::Case;
use crate::support::live::{Dial, LISTENING, Running};
use crate::support::tools::{Workshop, coz_flags};
use crate::support::{Common, process, repository};
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

/// Every case is at work this long after its start.
pub const START_UP: Duration = Duration::from_secs(1);

/// A shell function that prints the file `input` without end.
const AGAIN: &str = "again() { while cat $(yes input | head -n 999); do :; done; }";
/// One that prints its first word, or its second once the real change is made.
const EITHER: &str = r#"either() { if [ "$CHANGED" = true ]; then echo "$2"; else echo "$1"; fi; }"#;

pub struct Rig {
    case: &'static Case,
    pub workshop: Workshop,
    /// Its setting is the percent of the line's work that is left out.
    pub dial: Dial,
    /// The planted line's file and number.
    pub line: String,
}

impl Rig {
    pub fn new(case: &'static Case, options: &Common) -> Result<Rig> {
        // PostgreSQL refuses to run as root.
        let workshop = Workshop::new(options, Some("nobody"))?;
        let source = fs::read_to_string(repository().join("benches/real/plant.c"))?;
        let number = 1 + source.lines().position(|line| line.contains("/* TARGET */")).context("no target")?;
        fs::write(workshop.path().join("plant.c"), source)?;
        fs::copy(repository().join("benches/support/dial.h"), workshop.path().join("dial.h"))?;
        let (before, _) = case.plant;
        let unit = case.unit.map(|unit| format!("-DUNIT='\"{unit}\"'")).unwrap_or_default();
        let build = format!("gcc -O2 -g -shared -fPIC -DBEFORE='\"{before}\"' {unit} $PWD/plant.c");
        let (ours, coz) = (workshop.our_flags()?, coz_flags("gcc"));
        let script = format!(
            "{build} -o libplant.so {ours}\n{build} -o libplant-coz.so {coz}\ntruncate -s 4096 dial\n{}",
            case.prepare
        );
        process::build(&mut workshop.command(&["bash", "-ec", &script]))?;
        let dial = Dial::open(&workshop)?;
        let line = format!("{}/plant.c:{number}", workshop.path().display());
        Ok(Rig { case, workshop, dial, line })
    }

    /// Starts the case behind `ours`, with `coz` before its planted command. Coz follows no process that it starts.
    pub fn start(&self, ours: &[String], coz: &[String]) -> Result<Running> {
        self.start_as(false, ours, coz)
    }

    /// The same, with or without the case's real change.
    pub fn start_as(&self, is_changed: bool, ours: &[String], coz: &[String]) -> Result<Running> {
        self.dial.set(0)?;
        let library = if coz.is_empty() { "libplant.so" } else { "libplant-coz.so" };
        let planted =
            format!("planted() {{ DIAL=$PWD/dial LD_PRELOAD=$PWD/{library}:$LD_PRELOAD {} \"$@\"; }}", coz.join(" "));
        let log = File::create(&self.dial.log)?;
        let command = |prefix: &[String], script: String| -> Result<Command> {
            let script = format!("CHANGED={is_changed}\n{LISTENING}\n{AGAIN}\n{EITHER}\n{script}");
            let words = [prefix, &["bash".into(), "-c".into(), script]].concat();
            let mut command =
                if coz.is_empty() { self.workshop.command(&words) } else { self.workshop.command_for_coz(&words) };
            command.stdout(log.try_clone()?).stderr(log.try_clone()?).process_group(0);
            Ok(command)
        };
        let outside = self.case.outside.map(|script| command(&[], script.into())).transpose()?;
        let running =
            Running::start([command(ours, format!("{planted}\n{}", self.case.run))?].into_iter().chain(outside))?;
        // Coz reads debug info before the program starts.
        self.dial.await_unit(10 * START_UP)?;
        sleep(START_UP);
        Ok(running)
    }
}
