//! What hosts answer, and how two answers add up to one that is no larger. Arithmetic only.
//!
//! Answers come from the network, so their numbers may be anything.

use super::question::Anchor;
use super::summaries::{self, merge_by};
use crate::planner::Candidate;
use crate::traces::Clients;
use causal_analysis::record::{Metric, PointWindow, Summary};
use causal_engine::Nanos;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

/// The candidates that one host passes on.
const MOST_CANDIDATES: usize = 200;

/// The answer of some hosts. Each question fills in a part of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// How many ranks it speaks for.
    pub ranks: u64,
    /// To a survey.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub survey: Option<Survey>,
    /// To a call for candidates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    /// To a call for addresses.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub addresses: BTreeSet<IpAddr>,
    /// To an aim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aimed: Option<Aimed>,
    /// To a call for a reading.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reading: Option<Reading>,
    /// To a call for totals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Box<Summary>>,
}

/// How long an experiment takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pace {
    /// Of several, the least is taken.
    pub rank: (bool, bool, bool, Nanos),
    /// The point that must get a window.
    pub point: (String, Metric),
    /// The time that is not measured.
    pub warm_up: Nanos,
    /// The time that is.
    pub length: Nanos,
}

/// Whether experiments can be made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// Absent while no progress point has a known cycle.
    pub pace: Option<Pace>,
    /// The program has paused experiments, or is waking from a lapse.
    pub is_paused: bool,
    /// The program, or a runtime, marks progress.
    pub has_marks: bool,
    /// It has a latency point.
    pub has_latency: bool,
    /// It has made progress since the last survey.
    pub has_progressed: bool,
    /// It may have a watchdog that goes by the calendar.
    pub watches_calendar: bool,
    /// It mostly works for clients outside the run.
    pub serves: bool,
    /// It may send a heartbeat to the outside.
    pub is_heard: bool,
    /// Whether a thread that launches on a device has had replies.
    pub feeds_device: bool,
    /// If it takes requests from outside: what is known of them, and how often they have ended slow motion. Only a run on one host says.
    pub clients: Option<(Option<Clients>, u64)>,
}

/// What could be tried.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// In the order of their targets.
    pub candidates: Vec<(Candidate, Option<Anchor>)>,
    /// A bit for each word of `--together` that names something sampled.
    pub members: u64,
    /// The build of each binary that matters, by its [key](Choice::key). None where hosts differ in it.
    pub builds: BTreeMap<String, Option<String>>,
}

/// How well a target is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Aimed {
    /// Its sampled time so far.
    pub time: f64,
    /// The standard error of its shares, as a fraction.
    pub error: f64,
    /// Its ranges of addresses on the host that has the most.
    pub ranges: usize,
    /// Likewise its kernels.
    pub kernels: usize,
}

/// What a measurement has seen so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The experiment was not in force throughout.
    pub is_disturbed: bool,
    /// Samples that had the target on their stack.
    pub selected_samples: u64,
    /// The target's time in all.
    pub target_ns: u64,
    /// The worst host's stolen time.
    pub steal: f64,
    /// The worst host's error that no sample shows.
    pub hidden_error: f64,
    /// The target's time, work, waiting and idling, each over real time.
    pub rates: [f64; 4],
    /// The points that were visited.
    pub flows: Vec<Flow>,
    /// The second halves of their windows.
    pub halves: Vec<Flow>,
}

/// One point's visits on some hosts. Their windows differ a little in place and length, so it is their rates that add up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    /// Its name and its counts.
    counts: PointWindow,
    /// Whether any host had enough visits for a window.
    is_whole: bool,
    /// Visits over virtual time, and over real time.
    pace: [f64; 2],
    /// What the hosts' windows had of [`Reading::rates`], less what their whole measurements had.
    excess: [f64; 4],
}

impl Flow {
    /// One host's window, or if it is not `is_whole` its bare count of visits. `rates` are that host's.
    pub fn new(window: PointWindow, is_whole: bool, rates: [f64; 4]) -> Flow {
        let own = [window.target_ns, window.work_ns, window.waiting_ns, window.idle_ns];
        let excess = |index: usize| own[index] as f64 / window.real_ns.max(1) as f64 - rates[index];
        Flow {
            is_whole,
            pace: [window.virtual_ns, window.real_ns].map(|time| window.visits as f64 / time.max(1) as f64),
            excess: if is_whole { std::array::from_fn(excess) } else { [0.0; 4] },
            counts: window,
        }
    }

    fn add(&mut self, more: Flow) {
        self.is_whole |= more.is_whole;
        add_all(&mut self.pace, more.pace);
        add_all(&mut self.excess, more.excess);
        let (sum, more) = (&mut self.counts, more.counts);
        sum.crews.resize(sum.crews.len().max(more.crews.len()), 0);
        let counts = [(&mut sum.visits, more.visits), (&mut sum.departures, more.departures)];
        let all = counts.into_iter().chain([(&mut sum.in_flight_ns, more.in_flight_ns)]);
        all.chain(sum.crews.iter_mut().zip(more.crews)).for_each(|(sum, more)| *sum = sum.saturating_add(more));
    }
}

fn add_all<const N: usize>(sum: &mut [f64; N], more: [f64; N]) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

impl Reading {
    /// The windows of all hosts together.
    pub fn windows(&self) -> impl Iterator<Item = PointWindow> {
        self.flows.iter().filter(|flow| flow.is_whole && !self.is_disturbed).map(|flow| {
            let is_its_own = |half: &&Flow| {
                half.is_whole && (&half.counts.name, half.counts.metric) == (&flow.counts.name, flow.counts.metric)
            };
            let unnamed = |half| Box::new(PointWindow { name: String::new(), ..self.window_of(half) });
            PointWindow { second_half: self.halves.iter().find(is_its_own).map(unnamed), ..self.window_of(flow) }
        })
    }

    fn window_of(&self, flow: &Flow) -> PointWindow {
        let [virtual_ns, real_ns] = flow.pace.map(|pace| (flow.counts.visits as f64 / pace).round().max(1.0));
        let [target_ns, work_ns, waiting_ns, idle_ns] =
            std::array::from_fn(|index| ((self.rates[index] + flow.excess[index]) * real_ns).round() as u64);
        let (virtual_ns, real_ns) = (virtual_ns as u64, real_ns as u64);
        PointWindow { virtual_ns, real_ns, target_ns, work_ns, waiting_ns, idle_ns, ..flow.counts.clone() }
    }

    /// That of one point.
    pub fn window(&self, (name, metric): &(String, Metric)) -> Option<PointWindow> {
        self.windows().find(|window| (&window.name, &window.metric) == (name, metric))
    }

    fn add(&mut self, more: Reading) {
        self.is_disturbed |= more.is_disturbed;
        self.selected_samples = self.selected_samples.saturating_add(more.selected_samples);
        self.target_ns = self.target_ns.saturating_add(more.target_ns);
        self.steal = self.steal.max(more.steal).min(1.0);
        self.hidden_error = self.hidden_error.max(more.hidden_error).min(1.0);
        add_all(&mut self.rates, more.rates);
        let key = |flow: &Flow| (flow.counts.name.clone(), flow.counts.metric);
        for (sum, more) in [(&mut self.flows, more.flows), (&mut self.halves, more.halves)] {
            merge_by(sum, more, key, Flow::add);
            sum.truncate(causal_engine::shared::MAX_POINTS);
        }
    }
}

impl Survey {
    fn add(&mut self, more: Survey) {
        self.pace = self.pace.take().into_iter().chain(more.pace).min();
        self.is_paused |= more.is_paused;
        self.has_marks |= more.has_marks;
        self.has_latency |= more.has_latency;
        self.has_progressed |= more.has_progressed;
        self.watches_calendar |= more.watches_calendar;
        self.is_heard |= more.is_heard;
        self.feeds_device |= more.feeds_device;
    }
}

impl Choice {
    /// What a binary is known by where its builds are compared. One program may have many Python files of one name.
    pub fn key(path: &str) -> &str {
        if path.ends_with(".py") { path } else { path.rsplit('/').next().unwrap_or(path) }
    }

    fn add(&mut self, more: Choice) {
        self.members |= more.members;
        for (name, build) in more.builds {
            self.builds
                .entry(name)
                .and_modify(|known| _ = known.take_if(|known| Some(&*known) != build.as_ref()))
                .or_insert(build);
        }
        let add = |(sum, _): &mut (Candidate, _), (more, _): (Candidate, _)| {
            sum.load += more.load;
            sum.is_absent &= more.is_absent;
        };
        let mut all = std::mem::take(&mut self.candidates);
        merge_by(&mut all, more.candidates, |(candidate, _)| candidate.target.clone(), add);
        all.sort_by(|first, second| second.0.load.total_cmp(&first.0.load));
        all.truncate(MOST_CANDIDATES);
        all.sort_by(|first, second| first.0.target.cmp(&second.0.target));
        self.candidates = all;
    }
}

impl Aimed {
    fn add(&mut self, more: Aimed) {
        let time = self.time + more.time;
        // The host that limits the job may be any of them, so their errors are not taken to cancel.
        let error = if time > 0.0 { (self.error * self.time + more.error * more.time) / time } else { 0.0 };
        *self = Aimed { time, error, ranges: self.ranges.max(more.ranges), kernels: self.kernels.max(more.kernels) };
    }
}

impl Answer {
    /// Adds that of other hosts.
    pub fn add(&mut self, more: Answer) {
        fn part<T>(sum: &mut Option<T>, more: Option<T>, add: impl FnOnce(&mut T, T)) {
            match (sum.as_mut(), more) {
                (Some(sum), Some(more)) => add(sum, more),
                (None, more) => *sum = more,
                (_, None) => {}
            }
        }
        self.ranks = self.ranks.saturating_add(more.ranks);
        self.addresses.extend(more.addresses);
        part(&mut self.survey, more.survey, Survey::add);
        part(&mut self.choice, more.choice, Choice::add);
        part(&mut self.aimed, more.aimed, Aimed::add);
        part(&mut self.reading, more.reading, Reading::add);
        part(&mut self.summary, more.summary, |sum, more| summaries::add(sum, *more));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(visits: u64, real_ns: u64, work_ns: u64) -> PointWindow {
        PointWindow { name: "step".into(), visits, real_ns, virtual_ns: real_ns / 2, work_ns, ..PointWindow::default() }
    }

    /// A host that works for this share of its time.
    fn host(work: f64, window: Option<(PointWindow, bool)>) -> Reading {
        let rates = [0.0, work, 0.0, 0.0];
        let flows = window.into_iter().map(|(window, is_whole)| Flow::new(window, is_whole, rates)).collect();
        Reading { rates, flows, ..Reading::default() }
    }

    fn together(hosts: impl IntoIterator<Item = Reading>) -> Vec<PointWindow> {
        let mut sum = Reading::default();
        hosts.into_iter().for_each(|host| sum.add(host));
        sum.windows().collect()
    }

    #[test]
    fn one_hosts_window_comes_back_as_it_was() {
        let alone = window(7, 41_234_566, 13_999_999);
        assert_eq!(together([host(0.31, Some((alone.clone(), true)))]), [alone]);
    }

    #[test]
    fn rates_add_up_over_windows_of_different_lengths_and_over_hosts_with_no_visit() {
        let hosts = [host(0.4, Some((window(4, 4000, 2000), true))), host(0.2, Some((window(6, 6000, 1500), true)))];
        assert_eq!(together(hosts.into_iter().chain([host(0.25, None)])), [window(10, 5000, 5000)]);
    }

    #[test]
    fn a_host_with_too_few_visits_counts_only_beside_one_with_enough() {
        let sparse = host(0.0, Some((window(1, 4000, 0), false)));
        assert_eq!(together([sparse.clone()]), []);
        assert_eq!(together([sparse, host(0.0, Some((window(9, 4000, 0), true)))]), [window(10, 4000, 0)]);
    }

    #[test]
    fn one_disturbed_host_leaves_no_window() {
        let disturbed = Reading { is_disturbed: true, ..Reading::default() };
        assert_eq!(together([host(0.0, Some((window(9, 4000, 0), true))), disturbed]), []);
    }

    #[test]
    fn a_build_is_known_only_while_all_hosts_agree_on_it() {
        let with = |build: &str| Choice { builds: [("app".into(), Some(build.into()))].into(), ..Choice::default() };
        let mut sum = with("a");
        sum.add(with("a"));
        assert_eq!(sum.builds["app"].as_deref(), Some("a"));
        ["b", "b", "a"].into_iter().for_each(|build| sum.add(with(build)));
        assert_eq!(sum.builds["app"], None);
    }
}
