//! Builds a case's planted line, and keeps the case running alone or under a profiler.

use crate::cases::Case;
use crate::support::tools::{Workshop, coz_flags};
use crate::support::{Common, process, repository};
use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

/// Where the dial has the percent of the line's work that is left out, and the count of units.
const REMOVED: u64 = 0;
const UNITS: u64 = 64;
/// Every case is at work this long after its start.
pub const START_UP: Duration = Duration::from_secs(2);

/// Process groups, which are ended when this is dropped.
pub struct Running(Vec<Child>);

impl Running {
    fn start(commands: impl IntoIterator<Item = Command>) -> Result<Running> {
        let mut running = Running(Vec::new());
        for mut command in commands {
            running.0.push(command.stdin(Stdio::null()).spawn().context("cannot start the case")?);
        }
        Ok(running)
    }

    /// Spins on every core at the lowest priority, since a virtual core that halts takes an erratic time to wake.
    pub fn spinners() -> Result<Running> {
        // The scheduler weighs sessions against each other first, so each has one of its own, which is made light.
        let spin = |core| {
            let script = format!("echo 19 > /proc/self/autogroup; exec taskset -c {core} chrt --idle 0 yes");
            let mut command = Command::new("setsid");
            command.args(["setpriv", "--pdeathsig", "KILL", "sh", "-c", &script]).stdout(Stdio::null());
            command
        };
        Running::start((0..std::thread::available_parallelism()?.get()).map(spin))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let group = |child: &Child| Pid::from_raw(child.id() as i32);
        self.0.iter().for_each(|child| _ = killpg(group(child), Signal::SIGTERM));
        for child in &mut self.0 {
            // A profiler writes its report first, and a server shuts down.
            for _ in 0..100 {
                if child.try_wait().is_ok_and(|status| status.is_some()) && killpg(group(child), None).is_err() {
                    break;
                }
                sleep(Duration::from_millis(50));
            }
            let _ = (killpg(group(child), Signal::SIGKILL), child.wait());
        }
    }
}

pub struct Rig {
    case: &'static Case,
    pub workshop: Workshop,
    dial: File,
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
        let (before, steps) = case.plant;
        let unit = case.unit.map(|unit| format!("-DUNIT='\"{unit}\"'")).unwrap_or_default();
        let build = format!("gcc -O2 -g -shared -fPIC -DBEFORE='\"{before}\"' -DSTEPS={steps}UL {unit} $PWD/plant.c");
        let (ours, coz) = (workshop.our_flags()?, coz_flags("gcc"));
        let script = format!(
            "{build} -o libplant.so {ours}\n{build} -o libplant-coz.so {coz}\ntruncate -s 4096 dial\n{}",
            case.prepare
        );
        process::build(&mut workshop.command(&["bash", "-ec", &script]))?;
        let dial = File::options().read(true).write(true).open(workshop.path().join("dial"))?;
        let line = format!("{}/plant.c:{number}", workshop.path().display());
        Ok(Rig { case, workshop, dial, line })
    }

    /// Starts the case behind `ours`, with `coz` before its planted command. Coz follows no process that it starts.
    pub fn start(&self, ours: &[String], coz: &[String]) -> Result<Running> {
        self.remove(0)?;
        let library = if coz.is_empty() { "libplant.so" } else { "libplant-coz.so" };
        let planted =
            format!("planted() {{ DIAL=$PWD/dial LD_PRELOAD=$PWD/{library}:$LD_PRELOAD {} \"$@\"; }}", coz.join(" "));
        let log = File::create(self.workshop.path().join("output"))?;
        let command = |prefix: &[String], script: String| -> Result<Command> {
            let script =
                format!("listening() {{ until (: </dev/tcp/127.0.0.1/$1) 2>&-; do sleep 0.1; done; }}\n{script}");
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
        let (before, give_up) = (self.units()?, std::time::Instant::now() + 5 * START_UP);
        while self.units()? == before && std::time::Instant::now() < give_up {
            sleep(START_UP / 40);
        }
        sleep(START_UP);
        Ok(running)
    }

    /// Really leaves out this percent of the line's work.
    pub fn remove(&self, percent: u8) -> Result<()> {
        Ok(self.dial.write_all_at(&u64::from(percent).to_ne_bytes(), REMOVED)?)
    }

    fn units(&self) -> Result<u64> {
        let mut word = [0; 8];
        self.dial.read_exact_at(&mut word, UNITS)?;
        Ok(u64::from_ne_bytes(word))
    }

    /// Units per second over the next `time`. It is an error if there are none.
    pub fn rate(&self, time: Duration) -> Result<f64> {
        let (before, began) = (self.units()?, std::time::Instant::now());
        sleep(time);
        let units = self.units()? - before;
        let said = || fs::read_to_string(self.workshop.path().join("output")).unwrap_or_default();
        ensure!(units > 0, "it made no progress: {}", said().lines().last().unwrap_or("it said nothing"));
        Ok(units as f64 / began.elapsed().as_secs_f64())
    }
}
