//! Lets the launchers of one job's ranks on a host share a run.
//!
//! Whoever first binds the job's abstract socket hosts the run and the others are its guests. Such a socket has no
//! permissions, so each side checks the other's user. The host sends one line, the variable that joins the run. A guest
//! closes its half when its command has ended. The host's last line says whether the run needs no repeat.

use super::job::Job;
use crate::signals::Signals;
use anyhow::{Context, Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::geteuid;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(10);

/// How long a host whose command has ended waits for ranks that have not come. They may have no launcher.
const LATECOMERS: Duration = Duration::from_secs(2);

/// A host may be reading debug info before it answers.
const ANSWER: Duration = Duration::from_secs(120);

/// How long the other ranks of a host leave the place to its first, which on one host is the job's leader.
const DEFERENCE: Duration = Duration::from_secs(2);

/// What this launcher is to the others.
pub enum Role {
    /// It coordinates the run.
    Host(Host),
    /// The same, with no guests.
    Alone,
    /// It only starts its command.
    Guest(Guest),
}

/// Finds the other launchers of the run with this name. Rank 0 of a job that spans hosts leads it, and is nobody's guest.
pub fn meet(job: &Job, name: &str) -> Result<Role> {
    let address = SocketAddr::from_abstract_name(format!("{name}/{}", geteuid()))?;
    let (began, defers) = (Instant::now(), job.spans_hosts() && job.local_rank.is_some_and(|place| place > 0));
    // A host may go away between any two of these steps, which leaves its place free.
    for _ in 0..700 {
        let bound = if defers && began.elapsed() < DEFERENCE {
            Err(io::ErrorKind::AddrInUse.into())
        } else {
            UnixListener::bind_addr(&address)
        };
        match bound {
            Ok(listener) => {
                return Ok(Role::Host(Host {
                    listener,
                    expected: job.local_size.map(|ranks| ranks.saturating_sub(1)),
                }));
            }
            Err(_) if job.rank == 0 && job.spans_hosts() => return Ok(Role::Alone),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            Err(error) => return Err(error.into()),
        }
        if let Ok(stream) = UnixStream::connect_addr(&address)
            && let Some(guest) = Guest::greet(stream)?
        {
            return Ok(Role::Guest(guest));
        }
        thread::sleep(POLL);
    }
    bail!("the launcher that came first does not answer")
}

fn is_same_user(stream: &UnixStream) -> bool {
    getsockopt(stream, PeerCredentials).is_ok_and(|peer| peer.uid() == geteuid().as_raw())
}

/// The launcher that coordinates.
pub struct Host {
    listener: UnixListener,
    expected: Option<u32>,
}

/// Guests whose commands have ended.
#[derive(Default)]
pub struct Guests(Vec<UnixStream>);

impl Host {
    /// Admits guests until the host's own command has `ended` and theirs have too.
    ///
    /// If its own failed, it waits for nobody: the others may be stuck until `mpirun` hears of the failure.
    pub fn serve(self, variable: &(String, String), ended: &OnceLock<super::Ended>, signals: Signals) -> Guests {
        let (mut running, mut done) = (Vec::<UnixStream>::new(), Vec::new());
        let mut idle_since = None;
        loop {
            let sockets = [self.listener.as_fd()].into_iter().chain(running.iter().map(AsFd::as_fd));
            let mut watched: Vec<_> = sockets.map(|socket| PollFd::new(socket, PollFlags::POLLIN)).collect();
            let _ = poll(&mut watched, PollTimeout::from(50u8));
            let mut ready = watched.iter().map(|socket| socket.any() == Some(true)).collect::<Vec<_>>().into_iter();
            let knocked = ready.next() == Some(true);
            done.extend(running.extract_if(.., |_| ready.next() == Some(true)));
            if knocked
                && let Ok((mut guest, _)) = self.listener.accept()
                && is_same_user(&guest)
                && guest.write_all(format!("{}={}\n", variable.0, variable.1).as_bytes()).is_ok()
            {
                running.push(guest);
            }

            let Some(ended) = ended.get() else { continue };
            let all_came = self.expected.is_some_and(|expected| done.len() >= expected as usize);
            let waited = idle_since.get_or_insert_with(Instant::now).elapsed() > LATECOMERS;
            if ended.status != 0
                || ended.last
                || signals.interruption().is_some()
                || (running.is_empty() && (all_came || waited))
            {
                done.append(&mut running);
                return Guests(done);
            }
        }
    }
}

impl Guests {
    /// Tells them whether the run needs no repeat, so that all skip the same runs.
    pub fn dismiss(self, is_settled: bool) {
        for mut guest in self.0 {
            let _ = writeln!(guest, "{is_settled}");
        }
    }
}

/// A launcher whose command joins another's run.
pub struct Guest {
    host: BufReader<UnixStream>,
    /// The variable that joins the run.
    pub variable: (String, String),
}

impl Guest {
    /// `None` if the host went away without a word.
    fn greet(stream: UnixStream) -> Result<Option<Self>> {
        ensure!(is_same_user(&stream), "another user holds the job's meeting place");
        stream.set_read_timeout(Some(ANSWER))?;
        let mut host = BufReader::new(stream);
        let mut line = String::new();
        match host.read_line(&mut line) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => return Ok(None),
            read => read.context("the launcher that came first does not answer")?,
        };
        let variable = line.strip_suffix('\n').and_then(|line| line.split_once('='));
        Ok(variable.map(|(name, value)| Self { host, variable: (name.into(), value.into()) }))
    }

    /// Says that the command has ended, and waits to hear whether the run needs no repeat.
    pub fn await_verdict(mut self, signals: Signals) -> bool {
        let _ = self.host.get_ref().shutdown(Shutdown::Write);
        let _ = self.host.get_ref().set_read_timeout(Some(POLL * 10));
        let mut verdict = Vec::new();
        while self.host.read_to_end(&mut verdict).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            && signals.interruption().is_none()
        {}
        verdict == b"true\n"
    }
}
