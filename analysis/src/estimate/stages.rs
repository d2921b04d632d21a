//! What the work of each crew of threads says about a pipeline: which stage is its limit, and when one falls behind.

use crate::record::{Experiment, Inferred, Metric, PointWindow, Run};
use std::collections::HashMap;

/// The share of the time for which a thread works that never waits. A crew that works more has several, or is sped up.
const SATURATED: std::ops::Range<f64> = 0.9..1.1;

/// A smaller lag is no sign of a queue.
pub const LEAST_LAG: f64 = 0.05;

/// The crews of one run.
#[derive(Default)]
pub struct Stages {
    /// The only one that is always at work in the baselines, if the others have time to spare. Its work for a unit is as fixed as
    /// any, and unlike visits it comes in no bursts and keeps step with the machine's speed.
    pub(super) limiter: Option<usize>,
    /// For each point, the work that a visit may need of each crew that deals with others and makes no progress itself.
    needs: HashMap<String, Vec<(usize, f64)>>,
    /// Those that wait for replies, and so keep in step with their servers. A busy one needs less work for a request.
    clients: Vec<usize>,
}

/// The sums of some windows.
#[derive(Default)]
struct Work {
    time: f64,
    visits: f64,
    crews: Vec<f64>,
}

impl Work {
    fn add(&mut self, window: &PointWindow) {
        (self.time, self.visits) = (self.time + window.virtual_ns as f64, self.visits + window.visits as f64);
        self.crews.resize(self.crews.len().max(window.crews.len()), 0.0);
        self.crews.iter_mut().zip(&window.crews).for_each(|(sum, &ns)| *sum += ns as f64);
    }

    fn per_visit(&self, crew: usize) -> f64 {
        self.crews.get(crew).map_or(0.0, |work| work / self.visits)
    }
}

fn has_stages(window: &PointWindow) -> bool {
    !window.crews.is_empty() && window.metric == Metric::Throughput && window.inferred() != Some(Inferred::WholeRun)
}

impl Stages {
    /// Learns them from its experiments so far.
    pub fn of(run: &Run) -> Stages {
        let (mut baselines, mut points) = (Work::default(), HashMap::<&str, [Work; 3]>::new());
        for experiment in &run.experiments {
            for window in experiment.points.iter().filter(|window| has_stages(window)) {
                let [all, usual, native] = points.entry(&window.name).or_default();
                all.add(window);
                match experiment.speedup {
                    _ if experiment.check => native.add(window),
                    0 => [usual, &mut baselines].into_iter().for_each(|work| work.add(window)),
                    _ => {}
                }
            }
        }
        let mut busiest =
            baselines.crews.iter().enumerate().filter(|&(_, work)| work / baselines.time >= SATURATED.start);
        let limiter =
            busiest.next().filter(|&(_, work)| work / baselines.time < SATURATED.end && busiest.next().is_none());
        let helpers = run.summary.crews.iter().enumerate().filter(|(_, crew)| !crew.is_alone && !crew.makes_progress);
        // A queue gives back what it has taken, unless it was filled or drained while no window looked.
        let needs = |sums: [Work; 3]| {
            helpers
                .clone()
                .map(|(crew, _)| (crew, sums.iter().map(|sum| sum.per_visit(crew)).fold(0.0, f64::max)))
                .collect()
        };
        Stages {
            limiter: limiter.map(|(crew, _)| crew),
            needs: points.into_iter().map(|(point, work)| (point.to_owned(), needs(work))).collect(),
            clients: (0..run.summary.crews.len()).filter(|&crew| run.summary.crews[crew].is_client).collect(),
        }
    }

    /// Whether a stage fell behind in any of an experiment's windows.
    pub fn lags_in(&self, experiment: &Experiment) -> bool {
        experiment.points.iter().any(|window| self.lag(experiment, window).is_some_and(|lag| lag > LEAST_LAG))
    }

    /// If two threads never waited in a window, so that nothing kept them in step: the part of its usual work for a visit that one
    /// of them left undone. A queue between them makes up for that, and not for ever.
    pub fn lag(&self, experiment: &Experiment, window: &PointWindow) -> Option<f64> {
        // The ticks of one check are too coarse.
        let needs = self.needs.get(&*window.name).filter(|_| has_stages(window) && !experiment.check)?;
        let (time, speedup) = (window.virtual_ns as f64, f64::from(experiment.speedup) / 100.0);
        let least_busy = |&work: &u64| (work as f64 - speedup * work.min(window.target_ns) as f64) / time;
        let lag = |&(crew, need): &(usize, f64)| {
            let work = *window.crews.get(crew).filter(|_| !self.clients.contains(&crew))? as f64;
            let mut others =
                window.crews.iter().enumerate().filter(|(it, _)| *it != crew && !self.clients.contains(it));
            let is_loose =
                SATURATED.contains(&(work / time)) && others.any(|(_, it)| least_busy(it) >= SATURATED.start);
            is_loose.then(|| 1.0 - work / window.visits as f64 / need)
        };
        needs.iter().filter_map(lag).filter(|lag| lag.is_finite()).reduce(f64::max)
    }
}
