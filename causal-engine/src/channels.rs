//! Tells whether a profiled peer is at the other end of a descriptor.
//!
//! Each direction of a pipe or connection has a key that both ends can compute. Whoever sends or receives marks it in
//! shared memory, and whoever waited looks for the opposite mark. A connection to another host of the job is a peer's too.

use crate::motion::Ending;
use crate::os::sockets;
use crate::shared::{Job, Wakes};
use crate::{Nanos, mix, os, run, timers};
use libc::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

/// Which way data goes, seen from this end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Reading, receiving or accepting.
    In,
    /// Writing or sending.
    Out,
}

/// What a new descriptor is known to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// To be found out when it is used.
    Unknown,
    /// One end of a pair made here, whose other end can only go to this process's descendants.
    Pair,
    /// An eventfd.
    Event,
    /// A timerfd.
    Timer,
    /// A signalfd.
    Signals,
}

const OUTSIDE: u32 = 1;
/// A terminal, or a socket whose other end is not profiled.
const STRANGER: u32 = 2;
const PEER: u32 = 3;
const TIMER: u32 = 4;
const SIGNALS: u32 = 5;
/// Turns the mark for "sent here" into the one for "received from here".
const RECEIVED: u32 = 0x5bd1_e995;

/// The inbound key above the outbound one, for each descriptor; 0 if not known.
static KEYS: [AtomicU64; 65536] = [const { AtomicU64::new(0) }; 65536];
/// Some of the bits below, for each descriptor.
static ROLES: [AtomicU8; 65536] = [const { AtomicU8::new(0) }; 65536];
/// A socket that this process connected, and so gets replies from.
const CALLED: u8 = 1;
const SOCKET: u8 = 2;
const PIPE: u8 = 4;
/// A socket that has brought a request, and has not been sent to since.
const OWED: u8 = 8;
/// A socket for datagrams, which may be owed many replies. It stays so.
const DATAGRAMS: u8 = 16;
/// A socket of TCP or UDP, whose input the kernel can stamp.
const INTERNET: u8 = 32;
/// The [`Job::key`] of the host that each descriptor is connected to; 0 if there is none.
static HOSTS: [AtomicU64; 65536] = [const { AtomicU64::new(0) }; 65536];
/// For epoll, which reports the program's own data and not the descriptor: a digest of that, above the descriptor.
static WATCHED: [AtomicU64; 16384] = [const { AtomicU64::new(0) }; 16384];

fn key(kind: u64, first: u64, second: u64) -> u32 {
    (mix(mix(kind, first), second) as u32).max(SIGNALS + 1)
}

fn port_key(to: u16, from: u16) -> u32 {
    key(1, to.into(), from.into())
}

fn both(key: u32) -> (u32, u32) {
    (key, key)
}

fn store(fd: c_int, (inbound, outbound): (u32, u32)) {
    if let Some(slot) = KEYS.get(fd as usize) {
        let word = u64::from(inbound) << 32 | u64::from(outbound);
        if slot.load(Relaxed) != word {
            slot.store(word, Relaxed);
        }
    }
}

fn keys(fd: c_int) -> (u32, u32) {
    match KEYS.get(fd as usize).map_or(0, |slot| slot.load(Relaxed)) {
        0 => classify(fd).inspect(|&keys| store(fd, keys)).unwrap_or(both(OUTSIDE)),
        word => ((word >> 32) as u32, word as u32),
    }
}

#[cold]
fn classify(fd: c_int) -> Option<(u32, u32)> {
    let status = os::fstat(fd).ok()?;
    let sort = status.st_mode & libc::S_IFMT;
    set_host(fd, 0);
    set_role(
        fd,
        role(fd) & CALLED
            | if sort == libc::S_IFIFO { PIPE } else { 0 }
            | if sort == libc::S_IFSOCK { SOCKET } else { 0 },
    );
    Some(match sort {
        libc::S_IFIFO => both(key(2, status.st_dev, status.st_ino)),
        libc::S_IFSOCK => classify_socket(fd)?,
        libc::S_IFCHR => both(STRANGER),
        // An inherited eventfd or the like. They all share one inode, but mostly keep their numbers.
        0 => both(key(3, fd as u64, 0)),
        _ => both(OUTSIDE),
    })
}

fn classify_socket(fd: c_int) -> Option<(u32, u32)> {
    let (family, port) = sockets::socket_port(fd, false).ok()?;
    let listening = sockets::socket_option(fd, libc::SO_ACCEPTCONN) == Ok([1]);
    if sockets::socket_option(fd, libc::SO_TYPE) == Ok([libc::SOCK_DGRAM as u32]) {
        set_role(fd, role(fd) | DATAGRAMS);
    }
    // Nobody sends requests to a socket that has no port before its first use, and the kernel sends none.
    if family == libc::AF_NETLINK || (family != libc::AF_UNIX && role(fd) & DATAGRAMS != 0 && port == 0) {
        set_called(fd);
    }
    Some(match family {
        libc::AF_UNIX => {
            let [pid, _, _] = sockets::socket_option(fd, libc::SO_PEERCRED).ok()?;
            both(if !listening && run::shared()?.processes.contains(pid) { PEER } else { STRANGER })
        }
        libc::AF_INET | libc::AF_INET6 => {
            set_role(fd, role(fd) | INTERNET);
            let peer = sockets::socket_port(fd, true).map(|(_, port)| port);
            if listening || role(fd) & DATAGRAMS != 0 {
                (port != 0).then_some((port_key(port, 0), OUTSIDE))?
            } else {
                set_host(fd, sockets::peer_host(fd).map_or(0, Job::key));
                (port_key(port, peer.ok()?), port_key(peer.ok()?, port))
            }
        }
        _ => both(STRANGER),
    })
}

/// Notes that `fd` is new, or closed.
pub fn reset(fd: c_int, origin: Origin) {
    let is_unknown =
        origin == Origin::Unknown && role(fd) == 0 && KEYS.get(fd as usize).is_none_or(|slot| slot.load(Relaxed) == 0);
    if is_unknown || run::is_borrowed() {
        return;
    }
    let keys = match origin {
        Origin::Unknown => 0,
        Origin::Timer => TIMER,
        Origin::Signals => SIGNALS,
        Origin::Event => key(4, os::now(), fd as u64),
        Origin::Pair => PEER,
    };
    // The other end may go to a program that finds the key by itself, and writes through no wrapper.
    if let (Origin::Pair, Some(shared)) = (origin, run::shared())
        && let Some((key, _)) = classify(fd).filter(|&(key, _)| key > SIGNALS)
    {
        shared.channels.mark(key);
        shared.channels.mark(key ^ RECEIVED);
    }
    store(fd, both(keys));
    set_host(fd, 0);
    set_role(fd, if origin == Origin::Pair { role(fd) & PIPE } else { 0 });
}

fn role(fd: c_int) -> u8 {
    ROLES.get(fd as usize).map_or(0, |slot| slot.load(Relaxed))
}

fn set_role(fd: c_int, new: u8) {
    if let Some(slot) = ROLES.get(fd as usize).filter(|_| role(fd) != new) {
        slot.store(new, Relaxed);
    }
}

fn host(fd: c_int) -> u64 {
    HOSTS.get(fd as usize).map_or(0, |slot| slot.load(Relaxed))
}

fn set_host(fd: c_int, key: u64) {
    if let Some(slot) = HOSTS.get(fd as usize).filter(|_| host(fd) != key) {
        slot.store(key, Relaxed);
    }
}

/// Whether `fd`, which has been used, is connected to another host of the job.
#[inline]
pub(crate) fn is_far(fd: c_int) -> bool {
    host(fd) != 0 && run::shared().is_some_and(|shared| shared.job.has_host(host(fd)))
}

fn set_called(fd: c_int) {
    set_role(fd, role(fd) | CALLED);
}

/// Notes that this process connects `fd`.
pub fn connected(fd: c_int) {
    reset(fd, Origin::Unknown);
    set_called(fd);
}

/// Whether this process connected `fd`.
pub(crate) fn is_called(fd: c_int) -> bool {
    role(fd) & CALLED != 0
}

/// How requests come in on a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Socket {
    Connection,
    Datagrams,
}

#[inline(always)]
pub(crate) fn is_socket(fd: c_int) -> bool {
    role(fd) & SOCKET != 0
}

#[inline(always)]
pub(crate) fn is_pipe(fd: c_int) -> bool {
    role(fd) == PIPE
}

/// Whether `fd`, which may be new, is a socket.
#[inline(always)]
pub fn proves_a_socket(fd: c_int) -> bool {
    run::shared().is_some() && {
        keys(fd);
        is_socket(fd)
    }
}

/// Whether the kernel can say when the input of `fd` came.
pub(crate) fn is_stamped(fd: c_int) -> bool {
    role(fd) & INTERNET != 0
}

/// What `fd` is, if it is a socket that this process did not connect.
#[inline(always)]
pub(crate) fn serves(fd: c_int) -> Option<Socket> {
    let socket = if role(fd) & DATAGRAMS == 0 { Socket::Connection } else { Socket::Datagrams };
    (role(fd) & (SOCKET | CALLED) == SOCKET).then_some(socket)
}

/// The same, if its next input would be a new request.
#[inline(always)]
pub(crate) fn awaits_request(fd: c_int) -> Option<Socket> {
    serves(fd).filter(|_| role(fd) & (OWED | DATAGRAMS) != OWED)
}

/// Notes that data has come from `fd`. Returns what that is, if the data began a request.
pub(crate) fn received(fd: c_int) -> Option<Socket> {
    awaits_request(fd).inspect(|_| set_role(fd, role(fd) | OWED))
}

/// Notes that data has gone to `fd`. Returns whether it began a reply.
pub(crate) fn sent(fd: c_int) -> bool {
    let is_reply = role(fd) & (OWED | CALLED) == OWED;
    if is_reply && role(fd) & DATAGRAMS == 0 {
        set_role(fd, role(fd) & !OWED);
    }
    is_reply
}

/// Whether the socket `fd` is one for datagrams.
pub(crate) fn is_for_datagrams(fd: c_int) -> bool {
    role(fd) & DATAGRAMS != 0
}

/// Notes that `to` has become a duplicate of `from`.
pub fn copy(from: c_int, to: c_int) {
    if run::is_borrowed() {
        return;
    }
    let known = KEYS.get(from as usize).map_or(0, |slot| slot.load(Relaxed));
    store(to, ((known >> 32) as u32, known as u32));
    set_role(to, role(from));
    set_host(to, host(from));
}

/// Notes that this process is about to connect or send to a port on this host, given in network order.
pub fn calling_port(port: u16) {
    if let Some(shared) = run::shared() {
        shared.channels.mark(port_key(port, 0));
    }
}

/// Who has the other end of a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Party {
    /// It is a file.
    Nobody,
    /// It is a timer, or gives signals.
    Kernel,
    /// A process that is not profiled, or a user.
    Stranger,
    /// A profiled process, whose wake-ups have this key.
    Peer(u64),
}

/// Notes that this process is about to use `fd`.
pub fn using(fd: c_int, direction: Direction) {
    let Some(shared) = run::shared() else { return };
    let (inbound, outbound) = keys(fd);
    match direction {
        Direction::In if inbound > SIGNALS => shared.channels.mark(inbound ^ RECEIVED),
        Direction::Out if outbound > SIGNALS => shared.channels.mark(outbound),
        _ => {}
    }
}

/// Who is at the other end of `fd`, as far as is known yet.
pub fn party(fd: c_int, direction: Direction) -> Party {
    let (inbound, outbound) = keys(fd);
    let marked = |key| run::shared().is_some_and(|shared| shared.channels.contains(key));
    match (direction, if direction == Direction::In { inbound } else { outbound }) {
        (_, OUTSIDE) => Party::Nobody,
        (_, TIMER | SIGNALS) => Party::Kernel,
        (_, STRANGER) => Party::Stranger,
        (_, PEER) => Party::Peer(Wakes::ANY),
        (Direction::In, key) if marked(key) => Party::Peer(key.into()),
        (Direction::Out, key) if marked(key ^ RECEIVED) => Party::Peer(key.into()),
        (_, key) if is_far(fd) => Party::Peer(key.into()),
        _ => Party::Stranger,
    }
}

/// What ended a wait that began at `since`, if it was a signal.
pub fn signalled(since: Nanos) -> Ending {
    let by_no_peer = if timers::send_signals() { Ending::Timer } else { Ending::Demand };
    run::signalled_since(since).map_or(by_no_peer, Ending::Peer)
}

/// What ended a wait on `fd` that began at `since`.
pub fn ending(fd: c_int, direction: Direction, since: Nanos) -> Ending {
    match party(fd, direction) {
        Party::Peer(_) if is_far(fd) => Ending::Peer(0),
        Party::Peer(key) => {
            let woken_at = run::woken_at(key);
            Ending::Peer(if woken_at >= since { woken_at } else { run::woken_at(Wakes::ANY) })
        }
        Party::Kernel if keys(fd).0 == SIGNALS => signalled(since),
        Party::Kernel => Ending::Timer,
        Party::Nobody => Ending::Outside,
        Party::Stranger if role(fd) & CALLED == 0 => Ending::Demand,
        Party::Stranger if direction == Direction::In => Ending::Reply,
        Party::Stranger => Ending::Outside,
    }
}

fn watch_slots(data: u64) -> (impl Iterator<Item = &'static AtomicU64>, u64) {
    // The epoll descriptor is left out, because event loops register through a duplicate of it.
    let digest = mix(5, data);
    ((0..4).map(move |probe| &WATCHED[(digest as usize ^ probe) % WATCHED.len()]), digest >> 32)
}

/// Notes that epoll will report `data` for `fd`.
pub fn watch(data: u64, fd: c_int) {
    let (slots, tag) = watch_slots(data);
    let rank = |slot: &&AtomicU64| match slot.load(Relaxed) {
        entry if entry >> 32 == tag => 0,
        0 => 1,
        entry => 2 + mix(entry, data) % 64,
    };
    if let Some(slot) = slots.min_by_key(rank) {
        slot.store(tag << 32 | u64::from(fd as u32), Relaxed);
    }
}

/// The descriptor for which epoll reported `data`.
pub fn watched(data: u64) -> Option<c_int> {
    let (slots, tag) = watch_slots(data);
    slots.map(|slot| slot.load(Relaxed)).find(|entry| entry >> 32 == tag).map(|entry| entry as c_int)
}
