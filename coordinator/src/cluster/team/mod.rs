//! A host's part in the tree, on real sockets. Threads of its own keep it in touch while the coordinator is busy.

mod calling;
mod switchboard;

use super::channel::{MeetingError, addresses_of};
use super::invitation::{Invitation, Meeting};
use super::link::RELEASE;
use super::ranks::RankSet;
use super::tree::FAN_OUT;
use crate::protocol::answer::Answer;
use crate::protocol::question::Question;
use causal_engine::shared::{Errand, Shared};
use std::io::Write;
use std::net::TcpListener;
use std::ops::Deref;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use switchboard::Switchboard;

/// What the threads share.
struct Hub {
    meeting: Meeting,
    shared: Box<dyn Deref<Target = Shared> + Send + Sync>,
    switchboard: Mutex<Switchboard>,
    /// A byte here makes the thread that waits on the sockets look again.
    nudge: UnixStream,
}

impl Hub {
    fn lock(&self) -> MutexGuard<'_, Switchboard> {
        self.switchboard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the node from outside the thread that waits on the sockets.
    fn with(&self, change: impl FnOnce(&mut Switchboard)) {
        let mut switchboard = self.lock();
        change(&mut switchboard);
        if switchboard.act() {
            self.shared.ring_doorbell();
        }
        if switchboard.needs_attention() {
            let _ = (&self.nudge).write(&[0]);
        }
    }
}

/// The other hosts, as the coordinator of this one sees them. News rings its doorbell.
pub(crate) struct Team {
    hub: Arc<Hub>,
    listening: Option<JoinHandle<()>>,
    asked: u64,
}

impl Team {
    /// The listener that a host needs, if it leads or may have hosts below it, or has yet to learn whether it does.
    pub fn listen(meeting: &Meeting) -> Result<Option<TcpListener>, MeetingError> {
        let listens = meeting.seat.is_none_or(|seat| seat.leads || seat.size as usize > FAN_OUT);
        listens.then(|| meeting.channel.listen()).transpose()
    }

    /// Starts to look for the others. Call it before the program starts MPI.
    pub fn form(
        meeting: Meeting,
        listener: Option<TcpListener>,
        shared: impl Deref<Target = Shared> + Send + Sync + 'static,
    ) -> Result<Team, MeetingError> {
        let bound = listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let port = bound.map_or(0, |address| address.port());
        let invitation = bound.filter(|_| meeting.leads()).map(addresses_of).map(Invitation::to).transpose()?;
        shared.job.meeting.set(meeting.name.bytes());
        if let Some(invitation) = &invitation {
            shared.job.invitation.set(invitation.text().bytes());
            // The other ways remain.
            let _ = meeting.post(invitation);
        }
        shared.job.set_errand(Some(if meeting.leads() { Errand::Publish } else { Errand::LookUp }));

        let (nudge, nudged) = UnixStream::pair()?;
        nudge.set_nonblocking(true)?;
        let switchboard = Mutex::new(Switchboard::new(invitation.as_ref().map(|invitation| invitation.secret)));
        let hub = Arc::new(Hub { meeting, shared: Box::new(shared), switchboard, nudge });
        let (listens, calls) = (hub.clone(), hub.clone());
        let listening = Some(thread::Builder::new().spawn(move || switchboard::serve(&listens, listener, nudged))?);
        let team = Team { hub, listening, asked: 0 };
        thread::Builder::new().spawn(move || calling::keep_in_touch(&calls, port, invitation))?;
        Ok(team)
    }

    pub fn meeting(&self) -> &Meeting {
        &self.hub.meeting
    }

    /// The ranks of a job of this size that the leader cannot reach just now.
    pub fn missing(&self, size: u32) -> RankSet {
        self.hub.lock().node.present().missing(size)
    }

    /// What to do if the hosts have not met.
    pub fn remedy(&self) -> String {
        match &self.hub.lock().other_release {
            Some(other) => {
                format!("Another host has {other} of the profiler, and this one {RELEASE}: install the same on all")
            }
            None => "Start every rank under the same release of the profiler with the same options, give the hosts an output folder that they share, and let them reach the host of rank 0 by TCP; behind a firewall, use --port and --interface".into(),
        }
    }

    /// Sends a question to the others. The answer to any earlier one is dropped.
    pub fn ask(&mut self, question: &Question) {
        self.asked += 1;
        self.hub.with(|switchboard| switchboard.node.ask(self.asked, question.clone()));
    }

    /// The answer to the latest question, once all that can be reached have given theirs.
    pub fn take_answer(&self) -> Option<Answer> {
        self.hub.lock().answer.take().filter(|(number, _)| *number == self.asked).map(|(_, answer)| *answer)
    }

    /// The leader's next question.
    pub fn take_question(&self) -> Option<(u64, Question)> {
        self.hub.lock().questions.pop_front()
    }

    /// Answers one.
    pub fn reply(&self, number: u64, answer: Answer) {
        self.hub.with(|switchboard| switchboard.node.answer(number, answer));
    }

    /// Whether the leader's questions get here.
    pub fn is_reached(&self) -> bool {
        self.hub.lock().node.is_reached()
    }

    /// Ends the run on all hosts.
    pub fn finish(&self, is_settled: bool) {
        self.hub.with(|switchboard| switchboard.node.finish(is_settled));
    }

    /// Once the run is over, whether it needs no repeat.
    pub fn verdict(&self) -> Option<bool> {
        self.hub.lock().verdict
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.hub.with(|switchboard| switchboard.is_closed = true);
        self.listening.take().map(JoinHandle::join);
        self.hub.shared.job.set_errand(None);
        self.hub.meeting.tidy_up();
    }
}
