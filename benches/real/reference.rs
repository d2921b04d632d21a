//! Measures what a case really gains, with no profiler.

use crate::cases::Length;
use crate::rig::Rig;
use crate::support::live::{self, SLICE};
use anyhow::Result;
use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use nix::time::ClockId;
use std::thread::sleep;
use std::time::Duration;

/// That of a planted line.
pub const SPEEDUP: u8 = 50;

pub struct Reference {
    /// The percent of the target's time that went.
    pub speedup: u8,
    /// With its standard error.
    pub gain: (f64, f64),
}

pub fn measure(rig: &Rig, length: Length, time: Duration) -> Result<Reference> {
    rig.dial.set_length(0)?;
    let running = rig.start(&[], &[])?;
    rig.dial.set_length(match length {
        Length::Steps(steps) => steps,
        Length::Percent(percent) => (1e7 * percent as f64 / rig.dial.rate(2 * SLICE)?) as u64,
        Length::Changed(_) => return of_change(rig, running, time),
    })?;
    // The machine's speed moves within a tenth of a second, so slices are as short as a few dozen units allow.
    let slice = Duration::from_secs_f64(40.0 / rig.dial.rate(SLICE)?).clamp(SLICE / 4, SLICE);
    let gain = live::real_gain(time, |is_changed| {
        rig.dial.set(if is_changed { SPEEDUP } else { 0 })?;
        sleep(slice / 4);
        rig.dial.rate(slice)
    })?;
    Ok(Reference { speedup: SPEEDUP, gain })
}

/// A run with the change takes turns with the `unchanged` one. The speedup is that of the changed program's CPU time for a unit.
fn of_change(rig: &Rig, unchanged: live::Running, time: Duration) -> Result<Reference> {
    unchanged.signal(SIGSTOP);
    sleep(SLICE);
    let first = rig.dial.take_process()?;
    let runs = [unchanged, rig.start_as(true, &[], &[])?];
    let clocks = [ClockId::pid_cpu_clock_id(first)?, ClockId::pid_cpu_clock_id(rig.dial.take_process()?)?];
    let mut sums = [(0.0, 0); 2];
    let gain = live::real_gain(time, |is_changed| {
        let own = usize::from(is_changed);
        runs[1 - own].signal(SIGSTOP);
        runs[own].signal(SIGCONT);
        sleep(SLICE / 4);
        let (began, units) = (clocks[own].now()?, rig.dial.units()?);
        let rate = rig.dial.rate(SLICE);
        sums[own].0 += Duration::from(clocks[own].now()? - began).as_secs_f64();
        sums[own].1 += rig.dial.units()? - units;
        rate
    })?;
    let [before, after] = sums.map(|(time, units)| time / units as f64);
    Ok(Reference { speedup: (100.0 * (1.0 - after / before)).round() as u8, gain })
}
