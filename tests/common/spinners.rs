//! Keeps every core awake. A virtual core that halts takes a long and erratic time to wake, which shows as stolen time.

use std::io;
use std::process::{Child, Command, Stdio};

/// A process on each core that spins at the lowest priority, until this is dropped or its thread ends.
pub struct Spinners(Vec<Child>);

/// The scheduler weighs sessions against each other before it weighs their tasks.
impl Spinners {
    /// They give way at once to a program of this session unless it yields, and take half of a core from that of any other.
    pub fn in_this_session() -> io::Result<Spinners> {
        Spinners::start("env", "")
    }

    /// They give way to any program, though now and then they keep one waiting for a few milliseconds.
    pub fn in_light_sessions() -> io::Result<Spinners> {
        Spinners::start("setsid", "echo 19 > /proc/self/autogroup;")
    }

    fn start(starter: &str, preamble: &str) -> io::Result<Spinners> {
        let allowed = nix::sched::sched_getaffinity(nix::unistd::Pid::this())?;
        let mut spinners = Spinners(Vec::new());
        for core in (0..nix::sched::CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)) {
            let script = format!("{preamble} exec taskset -c {core} chrt --idle 0 yes");
            let mut command = Command::new(starter);
            command.args(["setpriv", "--pdeathsig", "KILL", "sh", "-c", &script]);
            spinners.0.push(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?);
        }
        Ok(spinners)
    }
}

impl Drop for Spinners {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| _ = (child.kill(), child.wait()));
    }
}
