//! One host's place in the tree along which questions spread and answers are added up.
//!
//! It is told messages and times, and says what to send. It has no clock and no socket.

use super::ranks::RankSet;
use crate::protocol::answer::Answer;
use crate::protocol::question::Question;
use causal_engine::{MILLISECOND, Nanos};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

/// The most hosts that talk to one host. Two levels hold a thousand.
pub const FAN_OUT: usize = 32;
/// Neighbours that have nothing to say tell each other this often that they are there.
pub const HEARTBEAT: Nanos = 250 * MILLISECOND;
/// One that has been silent for so long is taken to be cut off, until it is heard again...
pub const SILENCE: Nanos = 5 * HEARTBEAT;
/// ...and after so long its connection is given up.
const GONE: Nanos = 8 * SILENCE;

/// Names a connection from below.
pub type Child = u64;

/// A message away from the leader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Down {
    /// The receiver is the sender's child, and the sender can hear the leader.
    Alive,
    /// The sender has no room. That host may.
    Elsewhere(SocketAddr),
    /// A question, with a number that is greater than any before.
    Ask(u64, Question),
    /// The run is over. Says whether it needs no repeat.
    Finish(bool),
}

/// A message towards the leader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Up {
    /// The sender wants a place, and takes children at this port.
    Hello(u16),
    /// It is there.
    Alive,
    /// From now on it can reach these ranks.
    Present(RankSet),
    /// Its answer, with those of its children.
    Reply(u64, Box<Answer>),
}

/// What the host must do.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Send to these children.
    Down(Vec<Child>, Down),
    /// Send to the parent.
    Up(Up),
    /// Close a child's connection.
    Drop(Child),
    /// Close the connection to the parent. Try this address next, or else the leader's.
    Leave(Option<SocketAddr>),
    /// Have the local coordinator answer.
    Ask(u64, Question),
    /// The leader has the answer of all that could be reached.
    Answered(u64, Box<Answer>),
    /// The run is over.
    Finish(bool),
}

struct Branch {
    address: SocketAddr,
    ranks: RankSet,
    heard: Nanos,
    is_silent: bool,
    /// The hosts that have been sent on to it.
    referred: usize,
}

struct Gathering {
    number: u64,
    awaited: BTreeSet<Child>,
    awaits_own: bool,
    sum: Answer,
}

/// A host.
#[derive(Default)]
pub struct Node {
    is_leader: bool,
    /// When the parent was last heard, while there is one.
    parent: Option<Nanos>,
    /// Whether the leader's questions get here.
    is_reached: bool,
    own: RankSet,
    /// Those and the ranks of the children that are not silent.
    present: RankSet,
    children: BTreeMap<Child, Branch>,
    gathering: Option<Gathering>,
    beaten: Nanos,
    actions: Vec<Action>,
}

impl Node {
    /// A host that has met no other.
    pub fn new(is_leader: bool) -> Node {
        Node { is_leader, is_reached: is_leader, ..Node::default() }
    }

    /// What is to be done, in order.
    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    /// The ranks here and below that can be reached.
    pub fn present(&self) -> &RankSet {
        &self.present
    }

    /// Whether the leader's questions get here.
    pub fn is_reached(&self) -> bool {
        self.is_reached
    }

    /// Whether a connection has been given a place.
    pub fn has_child(&self, child: Child) -> bool {
        self.children.contains_key(&child)
    }

    /// These ranks have joined on this host.
    pub fn set_own(&mut self, ranks: RankSet) {
        if self.own != ranks {
            self.own = ranks;
            self.count_again();
        }
    }

    /// A connection has been made to a host that may become the parent. This one takes children at `port`.
    pub fn connected(&mut self, port: u16, now: Nanos) {
        self.parent = Some(now);
        self.actions.extend([Up::Hello(port), Up::Present(self.present.clone())].map(Action::Up));
    }

    /// That connection has closed.
    pub fn lost_parent(&mut self) {
        self.parent = None;
        self.cut_off();
    }

    /// A child's has.
    pub fn lost_child(&mut self, child: Child) {
        if self.children.remove(&child).is_some() {
            self.do_without(child);
        }
    }

    /// Spreads a question, in place of any that is still open. Only the leader calls it.
    pub fn ask(&mut self, number: u64, question: Question) {
        let awaited = self.hearers();
        self.actions.push(Action::Down(self.children.keys().copied().collect(), Down::Ask(number, question.clone())));
        self.actions.extend((!self.is_leader).then_some(Action::Ask(number, question)));
        let (awaited, awaits_own) = (awaited.into_iter().collect(), !self.is_leader);
        self.gathering = Some(Gathering { number, awaited, awaits_own, sum: Answer::default() });
        self.pass_up();
    }

    /// Ends the run here and below.
    pub fn finish(&mut self, is_settled: bool) {
        self.actions.push(Action::Down(self.children.keys().copied().collect(), Down::Finish(is_settled)));
        self.actions.push(Action::Finish(is_settled));
    }

    /// The local coordinator has answered.
    pub fn answer(&mut self, number: u64, answer: Answer) {
        if let Some(open) = self.gathering.as_mut().filter(|open| open.number == number && open.awaits_own) {
            open.awaits_own = false;
            open.sum.add(answer);
            self.pass_up();
        }
    }

    /// Takes in a message of the parent's.
    pub fn hear_parent(&mut self, message: Down, now: Nanos) {
        (self.parent, self.is_reached) = (Some(now), self.is_reached || !matches!(message, Down::Elsewhere(_)));
        match message {
            Down::Alive => {}
            Down::Elsewhere(address) => self.leave(Some(address)),
            Down::Ask(number, question) => self.ask(number, question),
            Down::Finish(is_settled) => self.finish(is_settled),
        }
    }

    /// Takes in a message from a connection of the host at `from`.
    pub fn hear_child(&mut self, child: Child, from: IpAddr, message: Up, now: Nanos) {
        let Some(branch) = self.children.get_mut(&child) else {
            if let Up::Hello(port) = message {
                self.admit(child, SocketAddr::new(from, port), now);
            }
            return;
        };
        branch.heard = now;
        let mut has_changed = std::mem::take(&mut branch.is_silent);
        match message {
            Up::Hello(_) | Up::Alive => {}
            Up::Present(ranks) => (branch.ranks, has_changed) = (ranks, true),
            Up::Reply(number, answer) => {
                if let Some(open) = self.gathering.as_mut().filter(|open| open.number == number)
                    && open.awaited.remove(&child)
                {
                    open.sum.add(*answer);
                    self.pass_up();
                }
            }
        }
        if has_changed {
            self.count_again();
        }
    }

    /// Call a few times in each [`HEARTBEAT`].
    pub fn tick(&mut self, now: Nanos) {
        match self.parent.map(|heard| now.saturating_sub(heard)) {
            Some(GONE..) => self.leave(None),
            Some(SILENCE..) => self.cut_off(),
            _ => {}
        }
        let is_quiet = |(_, branch): &(&Child, &Branch)| now.saturating_sub(branch.heard) >= SILENCE;
        for child in self.children.iter().filter(is_quiet).map(|(&child, _)| child).collect::<Vec<_>>() {
            let Some(branch) = self.children.get_mut(&child) else { continue };
            if now.saturating_sub(branch.heard) >= GONE {
                self.actions.push(Action::Drop(child));
                self.lost_child(child);
            } else if !std::mem::replace(&mut branch.is_silent, true) {
                self.do_without(child);
            }
        }
        if now.saturating_sub(self.beaten) >= HEARTBEAT {
            self.beaten = now;
            self.actions.extend(self.parent.map(|_| Action::Up(Up::Alive)));
            let children = self.children.keys().copied().collect();
            self.actions.extend(self.is_reached.then_some(Action::Down(children, Down::Alive)));
        }
    }

    fn hearers(&self) -> Vec<Child> {
        self.children.iter().filter(|(_, branch)| !branch.is_silent).map(|(&child, _)| child).collect()
    }

    /// A host that the leader cannot reach takes no children, or it could become its own.
    fn admit(&mut self, child: Child, address: SocketAddr, now: Nanos) {
        if self.is_reached && self.children.len() < FAN_OUT {
            let branch = Branch { address, ranks: RankSet::default(), heard: now, is_silent: false, referred: 0 };
            self.children.insert(child, branch);
            return self.actions.push(Action::Down(vec![child], Down::Alive));
        }
        let live = self.children.values_mut().filter(|branch| self.is_reached && !branch.is_silent);
        self.actions.push(match live.min_by_key(|branch| branch.referred) {
            Some(branch) => {
                branch.referred += 1;
                Action::Down(vec![child], Down::Elsewhere(branch.address))
            }
            None => Action::Drop(child),
        });
    }

    fn leave(&mut self, next: Option<SocketAddr>) {
        self.actions.push(Action::Leave(next));
        self.lost_parent();
    }

    /// Nobody will end an experiment that is in force here or below, so it ends now.
    fn cut_off(&mut self) {
        if !self.is_leader && std::mem::take(&mut self.is_reached) {
            self.ask(0, Question::Free);
        }
    }

    fn do_without(&mut self, child: Child) {
        self.gathering.iter_mut().for_each(|open| _ = open.awaited.remove(&child));
        self.count_again();
        self.pass_up();
    }

    fn count_again(&mut self) {
        let mut present = self.own.clone();
        self.children.values().filter(|branch| !branch.is_silent).for_each(|branch| present.add(&branch.ranks));
        if present != self.present {
            self.actions.extend(self.parent.map(|_| Action::Up(Up::Present(present.clone()))));
            self.present = present;
        }
    }

    fn pass_up(&mut self) {
        let Some(Gathering { number, sum, .. }) =
            self.gathering.take_if(|open| open.awaited.is_empty() && !open.awaits_own)
        else {
            return;
        };
        if self.is_leader {
            self.actions.push(Action::Answered(number, sum.into()));
        } else if self.parent.is_some() {
            self.actions.push(Action::Up(Up::Reply(number, sum.into())));
        }
    }
}
