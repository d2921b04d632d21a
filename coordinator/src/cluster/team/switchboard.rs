//! Joins a node to its connections: tells it what they bring, and sends what it says.

use super::Hub;
use crate::cluster::link::{Link, OtherRelease, Secret, encode};
use crate::cluster::tree::{Action, Child, Down, FAN_OUT, Node, SILENCE, Up};
use crate::protocol::answer::Answer;
use crate::protocol::question::Question;
use causal_engine::{Nanos, os};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

/// Connections that have no place. The oldest makes way, so that strangers cannot keep the job's hosts out.
const MOST_WAITING: usize = 256;
/// Questions that a busy coordinator has yet to take.
const MOST_QUESTIONS: usize = 1024;

/// A socket that can be waited on without the lock.
#[derive(Clone)]
pub(super) struct Socket(Arc<TcpStream>);

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Socket> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        Ok(Socket(stream.into()))
    }

    pub fn watch(&self, has_unsent: bool) -> PollFd<'_> {
        PollFd::new(
            self.0.as_fd(),
            PollFlags::POLLIN | if has_unsent { PollFlags::POLLOUT } else { PollFlags::empty() },
        )
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl io::Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Caller {
    link: Link<Socket>,
    from: IpAddr,
    since: Nanos,
}

#[derive(Default)]
pub(super) struct Switchboard {
    pub node: Node,
    /// Known to the leader from the start, and to the others once they have reached it.
    secret: Option<Secret>,
    parent: Option<Link<Socket>>,
    /// The thread that waits on the sockets has yet to see the parent's.
    is_parent_new: bool,
    callers: BTreeMap<Child, Caller>,
    calls: Child,
    /// Where this host has been sent on to.
    pub referral: Option<SocketAddr>,
    pub questions: VecDeque<(u64, Question)>,
    pub answer: Option<(u64, Box<Answer>)>,
    pub verdict: Option<bool>,
    /// That of the latest host that could not be talked to for it.
    pub other_release: Option<OtherRelease>,
    pub is_closed: bool,
}

impl Switchboard {
    /// Only the leader starts with the secret.
    pub fn new(secret: Option<Secret>) -> Switchboard {
        Switchboard { node: Node::new(secret.is_some()), secret, ..Switchboard::default() }
    }

    pub fn has_parent(&self) -> bool {
        self.parent.is_some()
    }

    pub fn adopt_parent(&mut self, link: Link<Socket>, secret: Secret, own_port: u16) {
        (self.parent, self.secret, self.is_parent_new) = (Some(link), Some(secret), true);
        self.node.connected(own_port, os::now());
    }

    /// Remembers why a connection ended, if the user can do something about that.
    pub fn note_failure(&mut self, error: &io::Error) {
        self.other_release = OtherRelease::behind(error).or(self.other_release.take());
    }

    /// Whether the thread that waits on the sockets should look again.
    pub fn needs_attention(&self) -> bool {
        self.is_closed || self.is_parent_new || self.links().any(|(_, link)| link.has_unsent())
    }

    /// The parent's has no name.
    fn links(&self) -> impl Iterator<Item = (Option<Child>, &Link<Socket>)> {
        let callers = self.callers.iter().map(|(&child, caller)| (Some(child), &caller.link));
        self.parent.iter().map(|link| (None, link)).chain(callers)
    }

    /// Does what the node says. Returns whether there is news for the coordinator.
    pub fn act(&mut self) -> bool {
        let mut has_news = false;
        while let Some(actions) = Some(self.node.take_actions()).filter(|actions| !actions.is_empty()) {
            for action in actions {
                has_news |= matches!(action, Action::Ask(..) | Action::Answered(..) | Action::Finish(_));
                match action {
                    Action::Down(children, message) => {
                        let message = encode(&message);
                        children.into_iter().for_each(|child| self.send(Some(child), &message));
                    }
                    Action::Up(message) => self.send(None, &encode(&message)),
                    Action::Drop(child) => _ = self.callers.remove(&child),
                    Action::Leave(next) => (self.parent, self.referral) = (None, next),
                    Action::Ask(..) if self.questions.len() >= MOST_QUESTIONS && self.has_parent() => {
                        self.hang_up(None)
                    }
                    Action::Ask(number, question) => self.questions.push_back((number, question)),
                    Action::Answered(number, answer) => self.answer = Some((number, answer)),
                    Action::Finish(is_settled) => self.verdict = Some(is_settled),
                }
            }
        }
        has_news
    }

    fn link(&mut self, name: Option<Child>) -> Option<&mut Link<Socket>> {
        name.map_or(self.parent.as_mut(), |child| self.callers.get_mut(&child).map(|caller| &mut caller.link))
    }

    fn send(&mut self, name: Option<Child>, message: &[u8]) {
        if self.link(name).is_some_and(|link| link.send(message).is_err()) {
            self.hang_up(name);
        }
    }

    fn hang_up(&mut self, name: Option<Child>) {
        if let Some(child) = name {
            self.callers.remove(&child);
            self.node.lost_child(child);
        } else {
            self.parent = None;
            self.node.lost_parent();
        }
    }

    fn hear(&mut self, name: Option<Child>, now: Nanos) -> io::Result<()> {
        self.link(name).map(Link::flush).transpose()?;
        match name {
            None => {
                let messages = self.parent.as_mut().map(Link::receive::<Down>).transpose()?;
                messages.into_iter().flatten().for_each(|message| self.node.hear_parent(message, now));
            }
            Some(child) => {
                let Some(Caller { link, from, .. }) = self.callers.get_mut(&child) else { return Ok(()) };
                link.receive::<Up>()?.into_iter().for_each(|message| self.node.hear_child(child, *from, message, now));
            }
        }
        Ok(())
    }

    fn take_call(&mut self, stream: TcpStream, from: SocketAddr, now: Nanos) -> Option<()> {
        let link = Link::new(Socket::new(stream).ok()?, &self.secret?, false).ok()?;
        self.calls += 1;
        self.callers.insert(self.calls, Caller { link, from: from.ip().to_canonical(), since: now });
        let oldest = self.callers.keys().copied().find(|&child| !self.node.has_child(child));
        self.callers.remove(&oldest.filter(|_| self.callers.len() > FAN_OUT + MOST_WAITING)?).map(drop)
    }
}

/// Waits on the sockets until the switchboard is closed.
pub(super) fn serve(hub: &Hub, listener: Option<TcpListener>, mut nudged: UnixStream) {
    let mut own_ranks = 0;
    loop {
        let sockets: Vec<_> = {
            let mut switchboard = hub.lock();
            if switchboard.is_closed {
                (switchboard.parent, switchboard.callers) = Default::default();
                return;
            }
            switchboard.is_parent_new = false;
            switchboard.links().map(|(name, link)| (name, link.stream.clone(), link.has_unsent())).collect()
        };
        let others = [nudged.as_fd()].into_iter().chain(listener.as_ref().map(AsFd::as_fd));
        let mut watched: Vec<_> = sockets.iter().map(|(_, socket, has_unsent)| socket.watch(*has_unsent)).collect();
        watched.extend(others.map(|socket| PollFd::new(socket, PollFlags::POLLIN)));
        let _ = poll(&mut watched, PollTimeout::from(if own_ranks == 0 { 10u8 } else { 80 }));
        let ready: Vec<_> = watched.iter().map(|socket| socket.any() != Some(false)).collect();

        let (mut switchboard, now) = (hub.lock(), os::now());
        for ((name, ..), _) in sockets.iter().zip(&ready).filter(|(_, is_ready)| **is_ready) {
            if let Err(error) = switchboard.hear(*name, now) {
                switchboard.note_failure(&error);
                switchboard.hang_up(*name);
            }
        }
        if ready[sockets.len()] {
            let _ = nudged.read(&mut [0; 256]);
        }
        if let Some(listener) = listener.as_ref().filter(|_| ready[sockets.len() + 1]) {
            for (stream, from) in std::iter::from_fn(|| listener.accept().ok()).take(FAN_OUT) {
                switchboard.take_call(stream, from, now);
            }
        }
        let Switchboard { node, callers, .. } = &mut *switchboard;
        callers.retain(|&child, caller| node.has_child(child) || now - caller.since < 4 * SILENCE);
        let ranks = hub.shared.job.ranks().count();
        if std::mem::replace(&mut own_ranks, ranks) != ranks {
            node.set_own(hub.shared.job.ranks().collect());
        }
        node.tick(now);
        if switchboard.act() {
            hub.shared.ring_doorbell();
        }
    }
}
