//! A client that sends at its own rate, whatever becomes of its requests.

use anyhow::{Result, ensure};
use nix::poll::{PollFd, PollFlags, ppoll};
use rand::{RngExt, SeedableRng};
use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

pub const PORT: u16 = 7561;
/// A request that is not answered by then is lost.
const PATIENCE: f64 = 2.0;

#[derive(Clone, Copy)]
pub struct Load {
    pub is_udp: bool,
    /// What one request in 40 asks for.
    pub rare_path: &'static str,
    /// Requests a second.
    pub rate: f64,
    /// Whether they come at random times, and not evenly.
    pub is_poisson: bool,
}

pub struct Outcome {
    pub lost: usize,
    /// In milliseconds, from the time at which each was due.
    pub p99: f64,
    pub rate: f64,
}

impl Load {
    pub fn await_server(self) -> Result<()> {
        let is_up = |_| {
            std::thread::sleep(Duration::from_millis(200));
            self.send(&[0.0], 0.1, usize::MAX).is_ok_and(|outcome| outcome.lost == 0)
        };
        ensure!((0..100).any(is_up), "the server did not start");
        Ok(())
    }

    /// The requests a second that the server manages when some are always waiting.
    pub fn capacity(self) -> Result<f64> {
        Ok(self.send(&vec![0.0; if self.is_udp { 8000 } else { 1000 }], 30.0, 8)?.rate)
    }

    /// Every run has the same times.
    pub fn run(self, seconds: f64) -> Result<Outcome> {
        let mut random = rand_xoshiro::SplitMix64::seed_from_u64(1);
        let mut gap = || if self.is_poisson { -(1.0 - random.random::<f64>()).ln() } else { 1.0 } / self.rate;
        let times = std::iter::successors(Some(0.0), |time| Some(time + gap())).take_while(|&time| time < seconds);
        self.send(&times.collect::<Vec<_>>(), PATIENCE, usize::MAX)
    }

    fn send(self, due: &[f64], patience: f64, most_open: usize) -> Result<Outcome> {
        let (datagrams, start) = (UdpSocket::bind("127.0.0.1:0")?, Instant::now());
        datagrams.connect(("127.0.0.1", PORT))?;
        datagrams.set_nonblocking(true)?;
        let (mut sent, mut open, mut latencies) = (0, Vec::<(TcpStream, usize)>::new(), Vec::new());
        let (now, end) = (|| start.elapsed().as_secs_f64(), due[due.len() - 1] + patience);
        while latencies.len() < due.len() && now() < end {
            while due.get(sent).is_some_and(|&time| time <= now()) && sent - latencies.len() < most_open {
                if self.is_udp {
                    datagrams.send(&sent.to_le_bytes())?;
                } else {
                    let mut stream = TcpStream::connect(("127.0.0.1", PORT))?;
                    let path = if sent % 40 == 39 { self.rare_path } else { "fast" };
                    stream.write_all(format!("GET /{path} HTTP/1.0\r\n\r\n").as_bytes())?;
                    stream.set_nonblocking(true)?;
                    open.push((stream, sent));
                }
                sent += 1;
            }
            let next = due.get(sent).filter(|_| sent - latencies.len() < most_open).unwrap_or(&end);
            let sockets = open.iter().map(|(stream, _)| stream.as_fd()).chain([datagrams.as_fd()]);
            let mut watched: Vec<_> = sockets.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            ppoll(&mut watched, Some(Duration::from_secs_f64((next - now()).max(0.0)).into()), None)?;
            let (mut number, mut text) = ([0; 8], [0; 4096]);
            while datagrams.recv(&mut number).is_ok() {
                latencies.push(now() - due[usize::from_le_bytes(number)]);
            }
            open.retain_mut(|(stream, number)| {
                let has_ended = stream.read(&mut text).is_ok_and(|size| size == 0);
                latencies.extend(has_ended.then(|| now() - due[*number]));
                !has_ended
            });
        }
        latencies.sort_by(f64::total_cmp);
        let p99 = latencies.get(latencies.len() * 99 / 100).map_or(f64::NAN, |seconds| 1e3 * seconds);
        Ok(Outcome { lost: due.len() - latencies.len(), p99, rate: latencies.len() as f64 / now() })
    }
}
