//! Progress in a program that marks none: has the engine count all the sorts that it can find, and chooses among them.

use causal_analysis::record::{Crew, Experiment, Inferred};
use causal_engine::shared::{self, Shared};
use causal_engine::{MILLISECOND, Nanos};
use std::sync::atomic::Ordering::Relaxed;

/// The engine's names for [`Inferred::ALL`].
const SOURCES: [shared::Inferred; 3] = [shared::Inferred::Reply, shared::Inferred::PipedByte, shared::Inferred::Work];
/// A slower trickle through a pipe is one of tokens or wake-ups, in bytes a second.
const LEAST_FLOW: f64 = 50_000.0;
/// A crew that worked this shortly before the last one did works to the end.
const TO_THE_END: Nanos = 50 * MILLISECOND;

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
}

impl Inference {
    pub fn start(shared: &Shared) -> Inference {
        for (inferred, source) in Inferred::ALL.into_iter().zip(SOURCES) {
            let name = inferred.name().as_bytes();
            let mark = |point: &shared::Point| point.is_automatic.store(1, Relaxed);
            let index = shared.intern(&shared.points, causal_engine::digest(u64::MAX - 1, name), &[name], mark);
            shared.settings.inferred[source as usize].store(index.map_or(0, |index| index as u64 + 1), Relaxed);
        }
        Inference::default()
    }

    pub fn stop(self, shared: &Shared) {
        shared.settings.inferred.iter().for_each(|point| point.store(0, Relaxed));
    }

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
        self.flows = flows;
    }

    /// Whether the program is a pipeline just now. It may turn out to be one for most of its run, so its windows must suit that.
    pub fn flows(&self) -> bool {
        self.flows
    }

    /// Replies, if they have mostly been coming since they began. Data, if it has flowed throughout: what flows in one
    /// phase of a job says nothing of the others.
    pub fn choice(&self) -> Inferred {
        let (replies, since_first) = self.with_replies;
        if replies > 0 && 2 * replies >= since_first && 4 * replies >= self.experiments {
            Inferred::Replies
        } else if self.with_data > 0 && 10 * self.with_data >= 9 * self.time {
            Inferred::PipedData
        } else {
            Inferred::WholeRun
        }
    }
}

/// What the analysis needs to tell background work from the job's. A program that `goes_on` has cut no thread off.
pub(super) fn crews(shared: &Shared, goes_on: bool) -> Vec<Crew> {
    let end = shared.crews.iter().map(|crew| crew.worked_at.load(Relaxed)).max().unwrap_or(0);
    let describe = |crew: &shared::Crew| {
        let half = crew.work.load(Relaxed) / 2;
        Crew {
            is_alone: crew.alone.load(Relaxed) > half,
            is_main: crew.main.load(Relaxed) > half,
            works_to_the_end: end.saturating_sub(crew.worked_at.load(Relaxed)) < TO_THE_END,
            is_cut_off: !goes_on && crew.unfinished.load(Relaxed) > 0,
        }
    };
    shared.crews.iter().map(describe).collect()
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
    fn a_pipeline_needs_data_that_flows_throughout() {
        assert_eq!(choice(&[(100, Inferred::PipedData, 1 << 20)]), Inferred::PipedData);
        assert_eq!(choice(&[(100, Inferred::PipedData, 500)]), Inferred::WholeRun);
        assert_eq!(choice(&[(60, Inferred::PipedData, 1 << 20), (40, Inferred::WholeRun, 1)]), Inferred::WholeRun);
    }
}
