//! Times requests at native speed, and ends slow motion before those from outside pile up. None of their bytes is read.

use crate::channels::{self, Direction, Party, Socket};
use crate::os::{self, sockets, timer};
use crate::shared::{Edge, Inlet, Shared, Stage};
use crate::thread::{Books, State, Thread};
use crate::{MICROSECOND, MILLISECOND, Nanos, life, run};
use libc::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// In slow motion, one request's wait is looked at in this time. A look takes several system calls.
const BETWEEN_LOOKS: Nanos = MILLISECOND;

/// A reply has left by this time after the call that sends it.
const USUAL_SEND: Nanos = 30 * MICROSECOND;

static HAS_UNSEEN_WAITS: AtomicBool = AtomicBool::new(false);

/// Notes that this process's threads wait for work where no wrapper sees it.
pub fn note_unseen_waits() {
    HAS_UNSEEN_WAITS.store(true, Relaxed);
}

/// What is known of the next request on a socket, before it is read.
#[derive(Clone, Copy, Default)]
pub struct Arrival(Option<Option<Nanos>>);

#[inline(always)]
fn watched() -> Option<&'static Shared> {
    Thread::current().map(|thread| thread.shared).filter(|shared| !shared.board.is_dormant())
}

fn is_due_a_look(shared: &Shared) -> bool {
    let (requests, now) = (&shared.requests, os::now());
    let is_due = now.saturating_sub(requests.compared_at.load(Relaxed)) > BETWEEN_LOOKS;
    is_due.then(|| requests.compared_at.store(now, Relaxed)).is_some()
}

/// Does the profiler's `work`, which slow motion takes for padding.
#[inline(always)]
fn aside<T>(work: impl FnOnce(&Thread, &mut Books) -> T) -> Option<T> {
    life::with_books(State::Program, |thread, books| {
        let is_slowed = books.follow();
        is_slowed.then(|| books.ran());
        let (began, result) = (os::now(), work(thread, books));
        books.tracing_time += os::now() - began;
        is_slowed.then(|| books.padded());
        result
    })
}

fn in_real_time(shared: &Shared, calendar_time: Nanos) -> Nanos {
    calendar_time.wrapping_sub(shared.settings.calendar_lead.load(Relaxed)).min(os::now())
}

impl Arrival {
    /// Call before reading from `fd`. The kernel forgets when a connection's bytes came once they are read.
    #[inline(always)]
    pub fn at(fd: c_int) -> Arrival {
        #[inline(never)]
        fn look(shared: &Shared, fd: c_int) -> Option<Option<Nanos>> {
            // A new connection has yet to be told from a file.
            channels::using(fd, Direction::In);
            (channels::awaits_request(fd) == Some(Socket::Connection) && channels::is_stamped(fd)).then_some(())?;
            let is_wanted = match shared.board.is_slowed() {
                true => channels::party(fd, Direction::In) == Party::Stranger && is_due_a_look(shared),
                false => shared.requests.are_traced(),
            };
            is_wanted.then_some(())?;
            aside(|_, _| match sockets::unread(fd) {
                0 => Some(None),
                _ => Some(Some(in_real_time(shared, sockets::arrival(fd)?))),
            })?
        }
        Arrival(watched().and_then(|shared| look(shared, fd)))
    }
}

fn raise(flag: &AtomicU64) -> bool {
    flag.load(Relaxed) == 0 && flag.swap(1, Relaxed) == 0
}

/// Whether the requests on `fd` come from outside the run. The coordinator is told of the first that does.
fn meet_client(shared: &Shared, fd: c_int) -> bool {
    let is_from_outside = channels::party(fd, Direction::In) == Party::Stranger;
    if is_from_outside && raise(&shared.requests.has_clients) {
        shared.ring_doorbell();
    }
    is_from_outside
}

fn raise_alarm(shared: &Shared) {
    if shared.board.break_off() {
        shared.requests.alarms.fetch_add(1, Relaxed);
        shared.ring_doorbell();
    }
}

/// Call when a request has been read from `fd`.
#[inline(always)]
pub(super) fn taken(fd: c_int, socket: Socket, arrival: Arrival) {
    if let Some(shared) = watched() {
        note_taken(shared, fd, socket, arrival);
    }
}

#[inline(never)]
fn note_taken(shared: &Shared, fd: c_int, socket: Socket, Arrival(seen): Arrival) {
    let (requests, is_slowed) = (&shared.requests, shared.board.is_slowed());
    let (is_from_outside, most_wait) = (meet_client(shared, fd), requests.most_wait.load(Relaxed));
    let is_wanted = match socket {
        _ if !is_slowed => requests.are_traced(),
        Socket::Connection => is_from_outside && (most_wait == 0 || seen.is_some()),
        Socket::Datagrams => is_from_outside && (most_wait == 0 || is_due_a_look(shared)),
    };
    is_wanted.then(|| {
        aside(|thread, books| {
            // One that was not there before the call has only just come.
            let arrival = match socket {
                Socket::Connection => seen.map(|time| time.unwrap_or_else(os::now)),
                Socket::Datagrams => sockets::latest_arrival(fd).map(|time| in_real_time(shared, time)),
            };
            if !is_slowed {
                report(thread, books, inlet(fd, socket), Stage::Taken(arrival), is_from_outside);
            } else if arrival.map_or(0, |time| os::now() - time) >= most_wait {
                raise_alarm(shared);
            }
        })
    });
}

/// Call when something has gone to the socket `fd`, which takes requests unless this process connected it.
#[inline(always)]
pub(super) fn sent(fd: c_int) {
    #[inline(never)]
    fn note(shared: &Shared, fd: c_int) {
        let may_beat = || channels::is_for_datagrams(fd) || aside(|_, books| books.was_timed) == Some(true);
        let is_outside = || !matches!(channels::party(fd, Direction::Out), Party::Peer(_));
        if shared.requests.is_heard.load(Relaxed) == 0 && is_outside() && may_beat() {
            raise(&shared.requests.is_heard);
        }
        if let Some(socket) = channels::serves(fd).filter(|_| shared.requests.are_traced()) {
            aside(|thread, books| report(thread, books, inlet(fd, socket), Stage::Answered, false));
        }
    }
    if let Some(shared) = channels::is_socket(fd).then(watched).flatten() {
        note(shared, fd);
    }
}

/// Call when a reply to `fd` is about to go to an io_uring. Nothing has shown when its request came.
pub(super) fn submitted(fd: c_int) {
    let Some(shared) = watched() else { return };
    let is_from_outside = meet_client(shared, fd);
    if shared.requests.are_traced() {
        aside(|thread, books| report(thread, books, Inlet::Unseen, Stage::Answered, is_from_outside));
    } else if is_from_outside && shared.board.is_slowed() && shared.requests.most_wait.load(Relaxed) == 0 {
        raise_alarm(shared);
    }
}

/// Call at a mark that begins or ends a request.
#[inline(always)]
pub(super) fn marked(own: Option<(&Thread, &mut Books)>, point: usize, stage: Stage) {
    if let Some((thread, books)) = own.filter(|(thread, _)| thread.shared.requests.are_traced())
        && let Some(entry) = thread.shared.points.get(point).filter(|it| it.is_automatic.load(Relaxed) == 0)
    {
        report(thread, books, Inlet::Marks { point, ahead: entry.under_way() as u32 }, stage, false);
    }
}

fn inlet(fd: c_int, socket: Socket) -> Inlet {
    match socket {
        Socket::Connection => Inlet::Connection(run::process(), fd.cast_unsigned()),
        Socket::Datagrams => Inlet::Datagrams,
    }
}

#[inline(never)]
fn report(thread: &Thread, books: &mut Books, inlet: Inlet, stage: Stage, is_from_outside: bool) {
    let cpu_time = timer::cpu_time();
    if HAS_UNSEEN_WAITS.load(Relaxed) {
        let (blocks, cpu_time_then) = std::mem::replace(&mut books.at_edge, (os::blocks(), cpu_time));
        if blocks != books.at_edge.0 {
            books.busy_since = books.busy_since.max(os::now().saturating_sub(cpu_time.saturating_sub(cpu_time_then)));
        }
    }
    let (busy_since, cpu_time) = (books.busy_since, cpu_time.saturating_sub(books.tracing_time));
    books.tally.serves = stage != Stage::Answered;
    // The client that a send wakes may take the thread's core, long before the call returns.
    let is_send = stage == Stage::Answered && matches!(inlet, Inlet::Connection(..) | Inlet::Datagrams);
    let time = os::now().min(if is_send { thread.called_at.get().0 + USUAL_SEND } else { Nanos::MAX });
    let sending = if is_send { time.saturating_sub(thread.called_at.get().0) } else { 0 };
    let thread = thread.block.tid.load(Relaxed);
    let edge = Edge { time, thread, cpu_time, sending, busy_since, is_from_outside, inlet, stage };
    books.shared.requests.edges.push(Edge::WORDS, edge.words().into_iter());
}
