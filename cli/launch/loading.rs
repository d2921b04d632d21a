//! Measures what loading the profiler's library adds to a program's start. No process can tell that for itself, since it
//! is over before any code of ours runs there.

use causal_engine::{MICROSECOND, Nanos, SECOND};
use nix::sys::resource::{UsageWho, getrusage};
use std::process::{Command, Stdio};

/// The least of so many is taken, since the first is cold and any may be disturbed.
const TRIES: usize = 3;

/// The CPU time that `preload` adds to a program that does nothing; 0 if that cannot be run.
pub fn cost(preload: impl Fn(&mut Command)) -> Nanos {
    let (mut plain, mut loaded) = (Command::new("/bin/true"), Command::new("/bin/true"));
    for command in [&mut plain, &mut loaded] {
        command.env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    }
    preload(&mut loaded);
    let least = |command: &mut Command| (0..TRIES).filter_map(|_| cpu_time_of(command)).min();
    least(&mut loaded).zip(least(&mut plain)).map_or(0, |(loaded, plain)| loaded.saturating_sub(plain))
}

fn cpu_time_of(command: &mut Command) -> Option<Nanos> {
    let of_children = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok()?;
        let time = usage.user_time() + usage.system_time();
        Some(time.tv_sec() as Nanos * SECOND + time.tv_usec() as Nanos * MICROSECOND)
    };
    let before = of_children()?;
    command.status().ok().filter(|status| status.success())?;
    of_children()?.checked_sub(before)
}
