//! Chooses which sort of progress counts, in a program that marks none.

use causal_analysis::record::{Experiment, Inferred};
use causal_engine::Nanos;

/// A slower trickle through a pipe is one of tokens or wake-ups, in bytes a second.
const LEAST_FLOW: f64 = 50_000.0;

/// What the experiments so far have seen. Those of data are counted by their time, since start-up has the shortest.
#[derive(Default)]
pub(super) struct Inference {
    experiments: usize,
    /// Those that saw replies, and all since the first that did.
    with_replies: (usize, usize),
    time: Nanos,
    with_data: Nanos,
    /// Whether the latest saw data.
    flows: bool,
    /// Whether the program has been found to work mainly for clients outside the run.
    pub serves: bool,
    /// The time that saw steps on a device, and all since the first did.
    with_steps: (Nanos, Nanos),
    /// Whether a thread that launches on a device gets replies, as from a data loader's workers.
    pub is_fed: bool,
}

impl Inference {
    pub fn observe(&mut self, experiment: &Experiment) {
        let window = |inferred| experiment.points.iter().find(|window| window.inferred() == Some(inferred));
        let has_replies = window(Inferred::Replies).is_some();
        let flows = window(Inferred::PipedData)
            .is_some_and(|data| data.visits as f64 >= LEAST_FLOW * data.virtual_ns as f64 / 1e9);
        let time = if experiment.points.is_empty() { 0 } else { experiment.real_ns.max(1) };
        self.time += time;
        self.experiments += usize::from(!experiment.points.is_empty());
        self.with_replies.0 += usize::from(has_replies);
        self.with_replies.1 += usize::from(self.with_replies.0 > 0 && !experiment.points.is_empty());
        self.with_data += if flows { time } else { 0 };
        self.with_steps.0 += if window(Inferred::Launches).is_some() { time } else { 0 };
        self.with_steps.1 += if self.with_steps.0 > 0 { time } else { 0 };
        self.flows = flows;
    }

    /// Whether the program is a pipeline just now. It may turn out to be one for most of its run, so its windows must suit that.
    pub fn flows(&self) -> bool {
        self.flows
    }

    /// Replies, if they have mostly been coming since they began, and likewise steps on a device. Data, if it has flowed throughout: what flows in one
    /// phase of a job says nothing of the others.
    pub fn choice(&self) -> Inferred {
        let (replies, since_first) = self.with_replies;
        let is_usual = |seen, since_first, all| seen > 0 && 2 * seen >= since_first && 4 * seen >= all;
        let has_steps = is_usual(self.with_steps.0, self.with_steps.1, self.time);
        let has_replies = is_usual(replies as u64, since_first as u64, self.experiments as u64);
        if self.serves || (has_replies && !(has_steps && self.is_fed)) {
            Inferred::Replies
        } else if has_steps {
            Inferred::Launches
        } else if self.with_data > 0 && 10 * self.with_data >= 9 * self.time {
            Inferred::PipedData
        } else {
            Inferred::WholeRun
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use causal_analysis::record::PointWindow;

    /// The choice after phases of so many experiments, in which a point has so many visits a second.
    fn choice(phases: &[(usize, Inferred, u64)]) -> Inferred {
        let mut inference = Inference::default();
        for &(count, inferred, visits) in phases {
            let window = PointWindow {
                name: inferred.name().into(),
                automatic: true,
                visits,
                virtual_ns: 1_000_000_000,
                ..PointWindow::default()
            };
            (0..count)
                .for_each(|_| inference.observe(&Experiment { points: vec![window.clone()], ..Experiment::default() }));
        }
        inference.choice()
    }

    #[test]
    fn a_server_is_known_by_its_replies_even_after_a_long_start() {
        assert_eq!(choice(&[(60, Inferred::WholeRun, 1), (40, Inferred::Replies, 100)]), Inferred::Replies);
        assert_eq!(choice(&[(5, Inferred::Replies, 100), (95, Inferred::WholeRun, 1)]), Inferred::WholeRun);
    }

    #[test]
    fn steps_on_a_device_count_unless_they_serve_requests_or_are_a_small_part_of_the_job() {
        assert_eq!(choice(&[(60, Inferred::WholeRun, 1), (40, Inferred::Launches, 100)]), Inferred::Launches);
        assert_eq!(choice(&[(90, Inferred::WholeRun, 1), (10, Inferred::Launches, 100)]), Inferred::WholeRun);
        for (is_fed, expected) in [(false, Inferred::Replies), (true, Inferred::Launches)] {
            let both =
                Inference { experiments: 9, with_replies: (9, 9), time: 9, with_steps: (9, 9), ..Inference::default() };
            assert_eq!(Inference { is_fed, ..both }.choice(), expected);
        }
    }

    #[test]
    fn a_pipeline_needs_data_that_flows_throughout() {
        assert_eq!(choice(&[(100, Inferred::PipedData, 1 << 20)]), Inferred::PipedData);
        assert_eq!(choice(&[(100, Inferred::PipedData, 500)]), Inferred::WholeRun);
        assert_eq!(choice(&[(60, Inferred::PipedData, 1 << 20), (40, Inferred::WholeRun, 1)]), Inferred::WholeRun);
    }
}
