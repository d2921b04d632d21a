//! The leader's side of a run: asks all hosts at once, and notices those that are missing.

use crate::cluster::{RankSet, Team};
use crate::host::{LONGEST_SLEEP, Local};
use crate::protocol::answer::Answer;
use crate::protocol::question::Question;
use causal_engine::{Nanos, SECOND, os};
use std::sync::atomic::Ordering::Relaxed;

/// A host that takes longer to answer is late. The job is not kept in slow motion for it.
const PATIENCE_IN_SLOW_MOTION: Nanos = SECOND;
/// Otherwise it may be reading debug info...
const PATIENCE: Nanos = 120 * SECOND;
/// ...unless the program has ended, or has failed, which its launcher must hear of soon.
const PATIENCE_AT_THE_END: (Nanos, Nanos) = (5 * SECOND, SECOND / 4);

/// This host, and any others of the job.
pub(super) struct Hosts<'a> {
    pub local: Local<'a>,
    pub team: Option<Team>,
    /// Whether all ranks have ever answered together.
    pub has_met: bool,
    /// Whether all answered the latest question.
    is_complete: bool,
    /// The ranks that were missed since, and how often that ended an experiment.
    lost: (RankSet, usize),
    /// The binaries whose builds differed among them when they last named their candidates.
    disputed: Vec<String>,
}

impl<'a> Hosts<'a> {
    pub fn new(local: Local<'a>) -> Hosts<'a> {
        let (lost, disputed) = Default::default();
        Hosts { local, team: None, has_met: false, is_complete: false, lost, disputed }
    }

    /// The ranks without which no experiment is right. Tasks on one host that pass no messages may be run apart.
    fn job_size(&self) -> u32 {
        let job = &self.local.link.shared.job;
        let is_coupled = job.passes_messages.load(Relaxed) != 0 || job.has_other_hosts.load(Relaxed) != 0;
        self.team.as_ref().map_or(if is_coupled { job.size() } else { 0 }, |team| team.meeting().size().max(job.size()))
    }

    fn lacks_size(&self) -> bool {
        self.local.link.shared.job.lacks_size.load(Relaxed) != 0
    }

    /// Those of them that cannot be reached just now.
    fn missing_ranks(&self) -> RankSet {
        let here = || self.local.link.shared.job.ranks().collect::<RankSet>().missing(self.job_size());
        self.team.as_ref().map_or_else(here, |team| team.missing(self.job_size()))
    }

    /// Has all hosts act, and waits for none.
    pub fn tell(&mut self, question: &Question) -> Answer {
        self.team.iter_mut().for_each(|team| team.ask(question));
        self.local.answer(question)
    }

    /// The answer of the hosts that gave one in time, and whether those have all ranks. If not, any experiment is over.
    pub fn ask_any(&mut self, question: &Question) -> (Answer, bool) {
        let mut answer = self.tell(question);
        let asked = os::now();
        while self.team.is_some() {
            let bell = self.local.bell();
            if let Some(others) = self.team.as_ref().and_then(|team| team.take_answer()) {
                answer.add(others);
                break;
            }
            let patience = match (self.local.keep_watch(), self.local.link.has_failed.load(Relaxed)) {
                (false, true) => PATIENCE_AT_THE_END.1,
                (false, false) => PATIENCE_AT_THE_END.0,
                (true, _) if self.local.monitor.experiment.is_slowed() => PATIENCE_IN_SLOW_MOTION,
                (true, _) => PATIENCE,
            };
            if os::now() - asked > patience {
                break;
            }
            self.local.monitor.sleep(bell, LONGEST_SLEEP);
        }
        self.is_complete = answer.ranks >= self.job_size().into() && !self.lacks_size();
        if !self.is_complete {
            self.break_off();
        }
        (answer, self.is_complete)
    }

    /// The answer of all hosts, if all gave one.
    pub fn ask(&mut self, question: &Question) -> Option<Answer> {
        let was_together = self.is_complete && self.has_met;
        let (answer, is_complete) = self.ask_any(question);
        is_complete.then_some(())?;
        if let Some(choice) = &answer.choice {
            self.local.catalogue.members_elsewhere = choice.members;
            self.disputed = choice.builds.iter().filter(|(_, build)| build.is_none()).map(|it| it.0.clone()).collect();
        }
        if answer.survey.is_some() {
            if self.team.is_some() && !was_together {
                let addresses = self.ask(&Question::Addresses(Default::default()))?.addresses;
                self.ask(&Question::Addresses(addresses))?;
            }
            self.has_met |= self.job_size() > 0;
        }
        Some(answer)
    }

    /// Ends the experiment in force if a host has gone missing. Returns whether one has.
    pub fn call_roll(&mut self) -> bool {
        let is_missed =
            self.team.as_ref().is_some_and(|team| team.meeting().leads()) && self.missing_ranks().count() > 0;
        let breaks_off = is_missed && self.local.monitor.experiment.is_measured;
        if breaks_off {
            self.break_off();
        }
        breaks_off
    }

    fn break_off(&mut self) {
        if self.local.monitor.experiment.is_measured {
            if self.has_met && self.local.link.stopped_at.load(Relaxed) == 0 {
                let missing = self.missing_ranks();
                self.lost.0.add(&missing);
                self.lost.1 += 1;
            }
            self.tell(&Question::Free);
        }
    }

    /// Why the job's ranks made no experiment together, if that is so.
    pub fn meeting_problem(&self) -> Option<String> {
        if self.lacks_size() {
            return Some("No experiment was made, because the job's launcher does not say how many ranks it has, so some might not have been slowed. Let the ranks read the file that PALS_APINFO names, or set WORLD_SIZE to their number.".into());
        }
        let missing = Some(self.missing_ranks()).filter(|missing| !self.has_met && missing.count() > 0)?;
        let remedy = self.team.as_ref().map_or_else(
            || "For a job on several hosts, put the profiler after mpirun or srun, or use -l; with torchrun, put it directly before that on each host".into(),
            Team::remedy,
        );
        Some(format!(
            "No experiment was made, because {} of {} never joined the run, and would not have been slowed. {remedy}.",
            missing.in_words(),
            self.job_size()
        ))
    }

    /// What the report must say of the hosts.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let (ranks, times) = &self.lost;
        let who = if ranks.count() > 0 { format!("The host of {}", ranks.in_words()) } else { "A host".into() };
        let lost = (*times > 0).then(|| {
            format!(
                "{who} was late, cut off or killed. That ended {}, whose windows were dropped, and the job ran at native speed while the host was missing.",
                causal_analysis::words::count(*times, "experiment")
            )
        });
        let moved = self.local.has_moved().then(|| {
            "Experiments ended when the job was restarted with other hosts or other ranks. To profile all of it, give --nnodes one number.".into()
        });
        lost.into_iter().chain(moved).chain(self.build_problems())
    }

    pub fn build_problems(&self) -> impl Iterator<Item = String> {
        self.disputed.iter().take(4).map(|name| {
            format!(
                "The hosts have different builds of {name}, so nothing in it was tried. Give them all the same file."
            )
        })
    }
}
