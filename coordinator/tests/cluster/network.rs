//! Hosts on a simulated clock and network, each with the production node and the production messages.
//!
//! A connection keeps its order, as TCP does, so a lost packet holds up all behind it until it is sent again.

use causal_coordinator::cluster::link::encode;
use causal_coordinator::cluster::tree::{Action, HEARTBEAT, Node};
use causal_coordinator::protocol::answer::Answer;
use causal_coordinator::protocol::question::Question;
use causal_engine::{MILLISECOND, Nanos};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv4Addr};

const PACKET: usize = 1448;
/// Linux's least timeout before it sends again.
const RESEND: Nanos = 200 * MILLISECOND;
const REDIAL: Nanos = 100 * MILLISECOND;

#[derive(Clone, Copy)]
pub struct Conditions {
    pub hosts: usize,
    pub ranks_per_host: u32,
    /// One way.
    pub delay: Nanos,
    /// The chance that a packet is lost.
    pub loss: f64,
    /// What sending or receiving a message costs a host, and each of its bytes.
    pub cost: (Nanos, f64),
    /// Runs a step of a host, and says how long it took.
    pub run: fn(usize, &mut dyn FnMut()) -> Nanos,
    /// What a host answers.
    pub answer: fn(usize, &Question) -> Answer,
}

enum Event {
    Dial(usize),
    Tick,
    FromParent(usize, Vec<u8>),
    FromChild(usize, Vec<u8>),
    Closed(usize),
    Own(u64, Box<Answer>),
    Ask(u64, Question),
}

#[derive(Default)]
pub struct Host {
    pub node: Node,
    /// Nothing reaches it or leaves it.
    pub is_cut_off: bool,
    /// Its coordinator's latest question, and when that came.
    pub asked: Option<(Question, Nanos)>,
    /// The messages and the bytes that it has sent and received.
    pub traffic: (u64, u64),
    uplink: Option<usize>,
    busy_until: Nanos,
}

pub struct Network {
    conditions: Conditions,
    pub hosts: Vec<Host>,
    pub now: Nanos,
    /// The child and the parent of each.
    connections: Vec<(usize, usize)>,
    /// By connection and sender.
    latest_arrival: HashMap<(usize, usize), Nanos>,
    events: BTreeMap<(Nanos, u64), (usize, Event)>,
    count: u64,
    answer: Option<Answer>,
    random: Xoshiro256PlusPlus,
}

impl Network {
    /// The hosts start within 100 ms of each other. The first leads.
    pub fn new(conditions: Conditions) -> Network {
        let mut network = Network {
            conditions,
            hosts: Vec::new(),
            now: 0,
            connections: Vec::new(),
            latest_arrival: HashMap::new(),
            events: BTreeMap::new(),
            count: 0,
            answer: None,
            random: Xoshiro256PlusPlus::seed_from_u64(1),
        };
        for host in 0..conditions.hosts {
            let (mut node, first) = (Node::new(host == 0), host as u32 * conditions.ranks_per_host);
            node.set_own((first..first + conditions.ranks_per_host).collect());
            network.hosts.push(Host { node, ..Host::default() });
            let start = network.random.random_range(0..100 * MILLISECOND);
            network.schedule(start, host, Event::Tick);
            if host > 0 {
                network.schedule(start, host, Event::Dial(0));
            }
        }
        network
    }

    /// How many ranks the leader cannot reach.
    pub fn missing(&self) -> u64 {
        self.hosts[0].node.present().missing(self.conditions.hosts as u32 * self.conditions.ranks_per_host).count()
    }

    /// Runs until `is_done`, or for `time` at most.
    pub fn run(&mut self, time: Nanos, is_done: impl Fn(&Network) -> bool) {
        let end = self.now + time;
        while !is_done(self) && self.now < end {
            let ((time, _), (host, event)) = self.events.pop_first().unwrap();
            self.now = time;
            self.handle(host, event);
        }
    }

    /// The answer of all hosts but the leader's own, and the time until it came.
    pub fn ask(&mut self, question: Question) -> (Answer, Nanos) {
        let began = self.now;
        self.schedule(began, 0, Event::Ask(self.count + 1, question));
        self.run(Nanos::MAX / 2, |network| network.answer.is_some());
        (self.answer.take().unwrap(), self.hosts[0].busy_until - began)
    }

    fn schedule(&mut self, time: Nanos, host: usize, event: Event) {
        self.count += 1;
        self.events.insert((time, self.count), (host, event));
    }

    fn charge(&mut self, host: usize, bytes: usize) {
        let (host, (per_message, per_byte)) = (&mut self.hosts[host], self.conditions.cost);
        host.busy_until += per_message + (bytes as f64 * per_byte) as Nanos;
        host.traffic = (host.traffic.0 + 1, host.traffic.1 + bytes as u64);
    }

    fn send(&mut self, from: usize, connection: usize, bytes: Option<&[u8]>) {
        let (child, parent) = self.connections[connection];
        let length = bytes.map_or(0, <[u8]>::len);
        self.charge(from, length);
        let is_lost = (0..=length / PACKET).any(|_| self.random.random_bool(self.conditions.loss));
        let arrival = self.hosts[from].busy_until + self.conditions.delay + if is_lost { RESEND } else { 0 };
        let latest = self.latest_arrival.entry((connection, from)).or_default();
        *latest = arrival.max(*latest);
        let (arrival, to) = (*latest, if from == child { parent } else { child });
        let event = match bytes {
            None => Event::Closed(connection),
            Some(bytes) if from == child => Event::FromChild(connection, bytes.into()),
            Some(bytes) => Event::FromParent(connection, bytes.into()),
        };
        if !self.hosts[from].is_cut_off && !self.hosts[to].is_cut_off {
            self.schedule(arrival, to, event);
        }
    }

    fn handle(&mut self, me: usize, mut event: Event) {
        let now = self.now.max(self.hosts[me].busy_until);
        self.hosts[me].busy_until = now;
        match &event {
            Event::Tick => self.schedule(now + HEARTBEAT / 3, me, Event::Tick),
            Event::Dial(to) if self.hosts[me].is_cut_off || self.hosts[*to].is_cut_off => {
                return self.schedule(now + REDIAL, me, Event::Dial(0));
            }
            Event::Dial(to) => {
                self.hosts[me].uplink = Some(self.connections.len());
                self.connections.push((me, *to));
            }
            Event::FromParent(_, bytes) | Event::FromChild(_, bytes) => self.charge(me, bytes.len()),
            Event::Closed(connection) if self.hosts[me].uplink == Some(*connection) => {
                self.schedule(now + REDIAL, me, Event::Dial(0));
            }
            _ => {}
        }
        let (Host { node, uplink, .. }, connections) = (&mut self.hosts[me], &self.connections);
        let mut actions = Vec::new();
        let taken = (self.conditions.run)(me, &mut || {
            match &mut event {
                Event::Dial(_) => node.connected(1, now),
                Event::Tick => node.tick(now),
                Event::FromParent(connection, bytes) if *uplink == Some(*connection) => {
                    node.hear_parent(serde_json::from_slice(bytes).unwrap(), now);
                }
                Event::FromParent(..) => {}
                Event::FromChild(connection, bytes) => {
                    let from = Ipv4Addr::from(connections[*connection].0 as u32).into();
                    node.hear_child(*connection as u64, from, serde_json::from_slice(bytes).unwrap(), now);
                }
                Event::Closed(connection) if uplink.take_if(|own| own == connection).is_some() => node.lost_parent(),
                Event::Closed(connection) => node.lost_child(*connection as u64),
                Event::Own(number, answer) => node.answer(*number, std::mem::take(answer)),
                Event::Ask(number, question) => node.ask(*number, question.clone()),
            }
            let with_bytes = |action: Action| match &action {
                Action::Down(_, message) => (encode(message), action),
                Action::Up(message) => (encode(message), action),
                _ => (Vec::new(), action),
            };
            actions = node.take_actions().into_iter().map(with_bytes).collect();
        });
        self.hosts[me].busy_until += taken;
        actions.into_iter().for_each(|(bytes, action)| self.act(me, action, &bytes));
    }

    fn act(&mut self, me: usize, action: Action, bytes: &[u8]) {
        let now = self.hosts[me].busy_until;
        match action {
            Action::Down(children, _) => {
                children.into_iter().for_each(|child| self.send(me, child as usize, Some(bytes)))
            }
            Action::Up(_) => self.hosts[me].uplink.into_iter().for_each(|link| self.send(me, link, Some(bytes))),
            Action::Drop(child) => self.send(me, child as usize, None),
            Action::Leave(next) => {
                self.hosts[me].uplink.take().into_iter().for_each(|link| self.send(me, link, None));
                let host = |address| if let IpAddr::V4(address) = address { u32::from(address) as usize } else { 0 };
                self.schedule(now + 4 * self.conditions.delay, me, Event::Dial(next.map_or(0, |next| host(next.ip()))));
            }
            Action::Ask(number, question) => {
                let ranks = self.conditions.ranks_per_host.into();
                let answer = Answer { ranks, ..(self.conditions.answer)(me, &question) };
                // It wakes another thread, which costs about as much as a message.
                self.schedule(now + self.conditions.cost.0, me, Event::Own(number, answer.into()));
                self.hosts[me].asked = Some((question, now + self.conditions.cost.0));
            }
            Action::Answered(_, answer) => self.answer = Some(*answer),
            Action::Finish(_) => {}
        }
    }
}
