//! A simulated clock, cores and a round-robin run queue. Threads are futures, so their code reads straight through.

use causal_engine::ledger::Gap;
use causal_engine::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// How much longer than asked a sleep lasts.
pub const TIMER_SLACK: Nanos = 50 * MICROSECOND;
const WAKING: Nanos = 5 * MICROSECOND;
const TIME_SLICE: Nanos = 3 * MILLISECOND;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Ready,
    Running {
        since: Nanos,
    },
    Blocked {
        until: Nanos,
    },
}

#[derive(Default)]
struct Task {
    state: Cell<State>,
    /// CPU time until its code goes on.
    need: Cell<Nanos>,
    /// When it left its core, and whether it was preempted.
    left: Cell<Option<(Nanos, bool)>>,
    gaps: RefCell<VecDeque<Gap>>,
}

pub struct Machine {
    now: Cell<Nanos>,
    cores: usize,
    tasks: Vec<Task>,
}

impl Machine {
    pub fn new(cores: usize, threads: usize) -> Machine {
        let task = |_| Task { left: Cell::new(Some((SECOND, true))), ..Task::default() };
        Machine { now: Cell::new(SECOND), cores, tasks: (0..threads).map(task).collect() }
    }

    pub fn now(&self) -> Nanos {
        self.now.get()
    }

    /// Uses `time` of a core.
    pub async fn run(&self, thread: usize, time: Nanos) {
        self.tasks[thread].need.set(time);
        switch().await;
    }

    pub async fn sleep(&self, thread: usize, time: Nanos) {
        self.leave(thread, self.now() + time + TIMER_SLACK).await;
    }

    /// Waits for [`Machine::wake`].
    pub async fn block(&self, thread: usize) {
        self.leave(thread, Nanos::MAX).await;
    }

    pub fn wake(&self, thread: usize) {
        self.tasks[thread].state.set(State::Blocked { until: self.now() + WAKING });
    }

    /// The oldest unread entry of the thread's switch log. As in the kernel's, a block ends only on a core.
    pub fn next_gap(&self, thread: usize) -> Option<Gap> {
        self.tasks[thread].gaps.borrow_mut().pop_front()
    }

    async fn leave(&self, thread: usize, until: Nanos) {
        self.tasks[thread].state.set(State::Blocked { until });
        self.tasks[thread].left.set(Some((self.now(), false)));
        switch().await;
    }

    /// Runs endless threads until `is_done`.
    pub fn drive(&self, threads: &mut [Pin<Box<impl Future<Output = ()>>>], is_done: impl Fn() -> bool) {
        let mut queue: VecDeque<&Task> = self.tasks.iter().collect();
        let mut idle = self.cores;
        while !is_done() {
            let now = self.now();
            for task in &self.tasks {
                if matches!(task.state.get(), State::Blocked { until } if until <= now) {
                    task.state.set(State::Ready);
                    queue.push_back(task);
                }
            }
            let mut waiting = queue.len().saturating_sub(idle);
            for task in &self.tasks {
                if waiting > 0 && matches!(task.state.get(), State::Running { since } if now >= since + TIME_SLICE) {
                    task.state.set(State::Ready);
                    task.left.set(Some((now, true)));
                    queue.push_back(task);
                    (idle, waiting) = (idle + 1, waiting - 1);
                }
            }
            while idle > 0
                && let Some(task) = queue.pop_front()
            {
                idle -= 1;
                task.state.set(State::Running { since: now });
                let (from, preempted) = task.left.take().unwrap();
                task.gaps.borrow_mut().push_back(Gap { from, to: now, length: now - from, preempted });
            }
            self.advance(!queue.is_empty());
            for (task, thread) in self.tasks.iter().zip(&mut *threads) {
                if matches!(task.state.get(), State::Running { .. }) && task.need.get() == 0 {
                    assert!(thread.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
                    idle += usize::from(matches!(task.state.get(), State::Blocked { .. }));
                }
            }
        }
    }

    /// Moves the clock to the next event.
    fn advance(&self, is_contended: bool) {
        let (now, mut next) = (self.now(), Nanos::MAX);
        for task in &self.tasks {
            next = next.min(match task.state.get() {
                State::Running { since } if is_contended => (now + task.need.get()).min(now.max(since + TIME_SLICE)),
                State::Running { .. } => now + task.need.get(),
                State::Blocked { until } => until,
                State::Ready => Nanos::MAX,
            });
        }
        assert!(next < 600 * SECOND, "the program has stopped making progress");
        for task in &self.tasks {
            if matches!(task.state.get(), State::Running { .. }) {
                task.need.set(task.need.get() - (next - now));
            }
        }
        self.now.set(next);
    }
}

/// Returns to the scheduler once.
async fn switch() {
    let mut resumed = false;
    std::future::poll_fn(|_| if std::mem::replace(&mut resumed, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}
