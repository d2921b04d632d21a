//! Slows the network between the hosts of a job.
//!
//! The sender was slowed, and its message's way was not. So the receiver is held until that way has taken `k` times as
//! long, counted from when the message really arrived.

use crate::os::sockets;
use crate::thread::State;
use crate::{MICROSECOND, Nanos, channels, life, os, wait};
use libc::c_int;
use std::sync::atomic::Ordering::Relaxed;

/// About this much of a round trip is the running of the hosts' kernels, which is padded like all running.
const IN_THE_KERNELS: Nanos = 20 * MICROSECOND;

/// The way of the next message on a connection.
#[derive(Clone, Copy)]
pub struct Transit {
    length: Nanos,
    /// Unknown if the message is still to come.
    arrived: Option<Nanos>,
}

impl Transit {
    /// Call before reading from `fd`. Nothing unless another host of the job is at its other end, in slow motion.
    #[inline(always)]
    pub fn of(fd: c_int) -> Option<Transit> {
        (wait::is_slowed() && channels::is_far(fd)).then(|| Transit::look(fd)).flatten()
    }

    #[inline(never)]
    fn look(fd: c_int) -> Option<Transit> {
        life::enter()?.keep_books(State::Program, |books| {
            books.follow().then_some(())?;
            books.ran();
            let length = sockets::least_round_trip(fd).map_or(0, |time| time.saturating_sub(IN_THE_KERNELS) / 2);
            let transit = match length > 0 && sockets::has_input(fd) {
                true => sockets::arrival(fd).map(|time| {
                    let arrived = time.wrapping_sub(books.shared.settings.calendar_lead.load(Relaxed));
                    Transit { length, arrived: Some(arrived.min(books.meter.now)) }
                }),
                false => (length > 0).then_some(Transit { length, arrived: None }),
            };
            books.padded();
            transit
        })
    }

    /// Call once data has come.
    #[inline(never)]
    pub fn complete(self) {
        let Some(thread) = life::enter() else { return };
        thread.keep_books(State::Program, |books| {
            if books.follow() {
                books.ran();
                let experiment = *books.brake.experiment();
                let delay = experiment.padding(self.length as f64, 0.0) as Nanos;
                let due = self.arrived.unwrap_or(books.meter.now).saturating_add(delay);
                if due > os::now() {
                    books.mark_accounted(true);
                    books.resume_at(experiment.virtual_time(due), true);
                    books.mark_accounted(false);
                }
            }
        });
    }
}
