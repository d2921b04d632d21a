//! The requests that the program serves: when each came and was answered, and how long one from outside may wait.

use super::ring::Ring;
use crate::Nanos;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The edges that the ring holds.
pub const MAX_EDGES: usize = 8192;

/// What the engine and the coordinator tell each other of requests.
#[repr(C, align(64))]
pub struct Requests {
    /// Edges are wanted until the ring has had this many, so that none is overwritten.
    pub wanted_until: AtomicU64,
    /// Slow motion ends if a request from outside has waited for longer. At 0, any such request ends it.
    pub most_wait: AtomicU64,
    /// When a wait was last compared with that.
    pub compared_at: AtomicU64,
    /// How often slow motion has been ended so.
    pub alarms: AtomicU64,
    /// Non-zero once a request has come from outside.
    pub has_clients: AtomicU64,
    /// Non-zero once a datagram, or what a timer has prompted, has gone to the outside, where it may be awaited as a heartbeat.
    pub is_heard: AtomicU64,
    /// [`Edge`]s.
    pub edges: Ring<{ Edge::WORDS }, MAX_EDGES>,
}

impl Requests {
    /// Whether the coordinator wants edges just now.
    #[inline(always)]
    pub fn are_traced(&self) -> bool {
        self.edges.written() < self.wanted_until.load(Relaxed)
    }
}

/// Where a request comes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Inlet {
    /// A connection, by its process and descriptor.
    Connection(u32, u32),
    /// A socket for datagrams. A thread is taken to answer the latest that it has read.
    Datagrams,
    /// Only its reply was seen, as on an io_uring.
    Unseen,
    /// A latency point.
    Marks {
        /// Its index.
        point: usize,
        /// How many other requests are under way there.
        ahead: u32,
    },
}

impl Inlet {
    /// Whether it says nothing of single clients.
    pub fn hides_clients(self) -> bool {
        matches!(self, Inlet::Datagrams | Inlet::Unseen)
    }
}

/// What happened to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// A thread took it up, with the time at which it arrived if that is known.
    Taken(Option<Nanos>),
    /// A thread answered it, or sent more of its answer.
    Answered,
}

/// One end of a request, as its thread saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// Real time.
    pub time: Nanos,
    /// The ID of the thread.
    pub thread: u32,
    /// Its CPU time, without what the edges so far have cost.
    pub cpu_time: Nanos,
    /// What the call that sent an answer took.
    pub sending: Nanos,
    /// When it last woke from a wait for something to do.
    pub busy_since: Nanos,
    /// Whether the request is from a process that is not profiled.
    pub is_from_outside: bool,
    /// Where it came in.
    pub inlet: Inlet,
    /// Which end this is.
    pub stage: Stage,
}

impl Edge {
    /// Its packed length.
    pub const WORDS: usize = 7;

    /// Packs it.
    pub fn words(self) -> [u64; Self::WORDS] {
        let (sort, place) = match self.inlet {
            Inlet::Connection(process, fd) => (0, u64::from(process) << 32 | u64::from(fd)),
            Inlet::Datagrams => (1, 0),
            Inlet::Unseen => (3, 0),
            Inlet::Marks { point, ahead } => (2, (point as u64) << 32 | u64::from(ahead)),
        };
        let stage = match self.stage {
            Stage::Taken(arrival) => arrival.unwrap_or(1),
            Stage::Answered => 0,
        };
        let flags = sort << 1 | u64::from(self.is_from_outside);
        [self.time, u64::from(self.thread) << 32 | flags, self.cpu_time, self.sending, self.busy_since, place, stage]
    }

    /// Unpacks it.
    pub fn from_words([time, flags, cpu_time, sending, busy_since, place, stage]: [u64; Self::WORDS]) -> Edge {
        Edge {
            time,
            thread: (flags >> 32) as u32,
            cpu_time,
            sending,
            busy_since,
            is_from_outside: flags & 1 != 0,
            inlet: match flags >> 1 & 3 {
                0 => Inlet::Connection((place >> 32) as u32, place as u32),
                1 => Inlet::Datagrams,
                3 => Inlet::Unseen,
                _ => Inlet::Marks { point: (place >> 32) as usize, ahead: place as u32 },
            },
            stage: if stage == 0 { Stage::Answered } else { Stage::Taken(Some(stage).filter(|&time| time > 1)) },
        }
    }
}
