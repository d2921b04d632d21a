//! A program that keeps running while a real change is switched on and off in it.

use super::tools::Workshop;
use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// The real change is switched on and off about this often, so that drift cancels.
pub const SLICE: Duration = Duration::from_millis(130);
/// A shell function that waits for a port on loopback.
pub const LISTENING: &str = "listening() { until (: </dev/tcp/127.0.0.1/$1) 2>&-; do sleep 0.1; done; }";

/// Process groups, which are ended when this is dropped.
pub struct Running(Vec<Child>);

impl Running {
    pub fn start(commands: impl IntoIterator<Item = Command>) -> Result<Running> {
        let mut running = Running(Vec::new());
        for mut command in commands {
            running.0.push(command.stdin(Stdio::null()).spawn().context("cannot start the case")?);
        }
        Ok(running)
    }

    /// The first process.
    pub fn leader(&self) -> u32 {
        self.0.first().map_or(0, Child::id)
    }

    /// Until they have ended, or for a time.
    pub fn wait(&mut self, patience: Duration) {
        let start = Instant::now();
        while self.0.iter_mut().any(|child| matches!(child.try_wait(), Ok(None))) && start.elapsed() < patience {
            sleep(Duration::from_millis(20));
        }
    }

    pub fn signal(&self, signal: Signal) {
        self.0.iter().for_each(|child| _ = killpg(group(child), signal));
    }
}

fn group(child: &Child) -> Pid {
    Pid::from_raw(child.id() as i32)
}

impl Drop for Running {
    fn drop(&mut self) {
        [Signal::SIGTERM, Signal::SIGCONT].into_iter().for_each(|signal| self.signal(signal));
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

/// The file that `dial.h` maps: what the program is to change, and what it has done.
pub struct Dial {
    file: File,
    /// What the program prints.
    pub log: PathBuf,
}

impl Dial {
    /// Opens `dial`, which the workshop's user has made with 4096 bytes.
    pub fn open(workshop: &Workshop) -> Result<Dial> {
        let file = File::options().read(true).write(true).open(workshop.path().join("dial"))?;
        Ok(Dial { file, log: workshop.path().join("output") })
    }

    pub fn set_length(&self, steps: u64) -> Result<()> {
        Ok(self.file.write_all_at(&steps.to_ne_bytes(), 8)?)
    }

    pub fn set(&self, setting: u8) -> Result<()> {
        Ok(self.file.write_all_at(&u64::from(setting).to_ne_bytes(), 0)?)
    }

    fn word(&self, index: u64) -> Result<u64> {
        let mut word = [0; 8];
        self.file.read_exact_at(&mut word, 8 * index)?;
        Ok(u64::from_ne_bytes(word))
    }

    /// The process that counts units. The next one to count then takes its place.
    pub fn take_process(&self) -> Result<Pid> {
        let process = Pid::from_raw(self.word(2)? as i32);
        self.file.write_all_at(&[0; 8], 16)?;
        Ok(process)
    }

    pub fn units(&self) -> Result<u64> {
        self.word(8)
    }

    /// Nanoseconds in the target.
    pub fn spent(&self) -> Result<u64> {
        self.word(9)
    }

    /// Waits for the next unit, or for `limit`.
    pub fn await_unit(&self, limit: Duration) -> Result<()> {
        let (before, give_up) = (self.units()?, Instant::now() + limit);
        while self.units()? == before && Instant::now() < give_up {
            sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Units per second over the next `time`. It is an error if there are none.
    pub fn rate(&self, time: Duration) -> Result<f64> {
        let (before, began) = (self.units()?, Instant::now());
        sleep(time);
        let units = self.units()? - before;
        let said = || fs::read_to_string(&self.log).unwrap_or_default();
        ensure!(units > 0, "it made no progress: {}", said().lines().last().unwrap_or("it said nothing"));
        Ok(units as f64 / began.elapsed().as_secs_f64())
    }
}

/// The gain and its standard error, from the `rate` over a slice without the change and with it, in turn.
pub fn real_gain(time: Duration, mut rate: impl FnMut(bool) -> Result<f64>) -> Result<(f64, f64)> {
    let (end, mut pairs) = (Instant::now() + time, Vec::new());
    while Instant::now() < end || pairs.len() < 3 {
        pairs.push(if pairs.len() % 2 == 0 {
            (rate(false)?, rate(true)?)
        } else {
            rate(true).and_then(|fast| Ok((rate(false)?, fast)))?
        });
    }
    let (slow, fast) = pairs.iter().fold((0.0, 0.0), |sums, pair| (sums.0 + pair.0, sums.1 + pair.1));
    let squares: f64 = pairs.iter().map(|pair| (pair.0 - pair.1 * slow / fast).powi(2)).sum();
    let count = pairs.len() as f64;
    Ok((100.0 * (1.0 - slow / fast), 100.0 * (squares * count / (count - 1.0)).sqrt() / fast))
}
