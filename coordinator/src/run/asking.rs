//! The leader's side of a run: asks all hosts at once, and notices those that are missing.

use super::{LONGEST_SLEEP, Observer, Run};
use crate::cluster::RankSet;
use crate::cluster::answer::{Answer, Choice, Survey};
use crate::cluster::question::Question;
use causal_engine::{Nanos, SECOND, os};
use std::sync::atomic::Ordering::Relaxed;

/// A host that takes longer to answer is late. The job is not kept in slow motion for it.
const PATIENCE_IN_SLOW_MOTION: Nanos = SECOND;
/// Otherwise it may be reading debug info...
const PATIENCE: Nanos = 120 * SECOND;
/// ...unless the program has ended, or has failed, which its launcher must hear of soon.
const PATIENCE_AT_THE_END: (Nanos, Nanos) = (5 * SECOND, SECOND / 4);

/// What the leader remembers of the other hosts.
#[derive(Default)]
pub(super) struct Roll {
    /// Whether all ranks have ever answered together.
    pub has_met: bool,
    /// Whether all answered the latest question.
    is_complete: bool,
    /// The ranks that were missed since, and how often that ended an experiment.
    lost: (RankSet, usize),
    has_progressed: bool,
    /// The latest candidates, and when they were asked for.
    pub choice: (Choice, Nanos),
}

impl Run<'_> {
    /// The ranks without which no experiment is right. Tasks on one host that pass no messages may be run apart.
    pub(super) fn job_size(&self) -> u32 {
        let job = &self.link.shared.job;
        let alone = if job.passes_messages.load(Relaxed) != 0 { job.size() } else { 0 };
        self.team.as_ref().map_or(alone, |team| team.meeting().size)
    }

    /// Those of them that cannot be reached just now.
    pub(super) fn missing_ranks(&self) -> RankSet {
        let here = || self.link.shared.job.ranks().collect::<RankSet>().missing(self.job_size());
        self.team.as_ref().map_or_else(here, |team| team.missing())
    }

    /// Has all hosts act, and waits for none.
    pub(super) fn tell(&mut self, question: &Question) -> Answer {
        self.team.iter_mut().for_each(|team| team.ask(question));
        self.answer(question)
    }

    /// The answer of the hosts that gave one in time, and whether those have all ranks. If not, any experiment is over.
    pub(super) fn ask_any(&mut self, question: &Question, observer: &mut dyn Observer) -> (Answer, bool) {
        let mut answer = self.tell(question);
        let asked = os::now();
        while self.team.is_some() {
            let bell = self.link.shared.counters.doorbell.load(Relaxed);
            if let Some(others) = self.team.as_ref().and_then(|team| team.take_answer()) {
                answer.add(others);
                break;
            }
            let patience = match (self.keep_watch(observer), self.link.has_failed.load(Relaxed)) {
                (false, true) => PATIENCE_AT_THE_END.1,
                (false, false) => PATIENCE_AT_THE_END.0,
                (true, _) if self.monitor.experiment.is_slowed() => PATIENCE_IN_SLOW_MOTION,
                (true, _) => PATIENCE,
            };
            if os::now() - asked > patience {
                break;
            }
            self.monitor.sleep(bell, LONGEST_SLEEP);
        }
        self.roll.is_complete = answer.ranks >= self.job_size().into();
        if !self.roll.is_complete {
            self.break_off();
        }
        (answer, self.roll.is_complete)
    }

    /// The answer of all hosts, if all gave one.
    pub(super) fn ask(&mut self, question: &Question, observer: &mut dyn Observer) -> Option<Answer> {
        let (answer, is_complete) = self.ask_any(question, observer);
        is_complete.then_some(answer)
    }

    /// Ends the experiment in force if a host has gone missing. Returns whether one has.
    pub(super) fn call_roll(&mut self) -> bool {
        let is_missed = self.team.as_ref().is_some_and(|team| team.meeting().leads && team.missing().count() > 0);
        let breaks_off = is_missed && self.monitor.experiment.is_measured;
        if breaks_off {
            self.break_off();
        }
        breaks_off
    }

    fn break_off(&mut self) {
        if self.monitor.experiment.is_measured {
            if self.roll.has_met && self.link.stopped_at.load(Relaxed) == 0 {
                let missing = self.missing_ranks();
                self.roll.lost.0.add(&missing);
                self.roll.lost.1 += 1;
            }
            self.tell(&Question::Free);
        }
    }

    /// Has every host work its samples in. Nothing unless all did.
    pub(super) fn survey(&mut self, observer: &mut dyn Observer) -> Option<Survey> {
        let question = Question::Survey {
            infers: self.inference.is_some(),
            flows: self.inference.as_ref().is_some_and(|inference| inference.flows()),
            has_progressed: self.roll.has_progressed,
        };
        let was_complete = self.roll.is_complete;
        let survey = self.ask(&question, observer)?.survey?;
        if survey.has_marks {
            self.stop_inferring();
        }
        if self.team.is_some() && !(was_complete && self.roll.has_met) {
            let addresses = self.ask(&Question::Addresses(Default::default()), observer)?.addresses;
            self.ask(&Question::Addresses(addresses), observer)?;
        }
        self.roll.has_met |= self.job_size() > 0;
        self.roll.has_progressed = survey.has_progressed;
        Some(survey)
    }

    /// Why the job's ranks made no experiment together, if that is so.
    pub(super) fn meeting_problem(&self) -> Option<String> {
        let missing = Some(self.missing_ranks()).filter(|missing| !self.roll.has_met && missing.count() > 0)?;
        let remedy = match self.team {
            Some(_) => {
                "Start every rank under the profiler with the same options, give the hosts an output folder that they share, and let them reach the host of rank 0 by TCP"
            }
            None => "For a job on several hosts, put the profiler after mpirun or srun, or use -l",
        };
        Some(format!(
            "No experiment was made, because {} of {} never joined the run, and would not have been slowed. {remedy}.",
            missing.in_words(),
            self.job_size()
        ))
    }

    /// What the report must say of the hosts.
    pub(super) fn roll_warnings(&self) -> impl Iterator<Item = String> {
        let (ranks, times) = &self.roll.lost;
        let who = if ranks.count() > 0 { format!("The host of {}", ranks.in_words()) } else { "A host".into() };
        let lost = (*times > 0).then(|| {
            format!(
                "{who} was late, cut off or killed. That ended {}, whose windows were dropped, and the job ran at native speed while the host was missing.",
                causal_analysis::words::count(*times, "experiment")
            )
        });
        lost.into_iter().chain(self.build_problems())
    }

    pub(super) fn build_problems(&self) -> impl Iterator<Item = String> {
        self.roll.choice.0.builds.iter().filter(|(_, build)| build.is_none()).take(4).map(|(name, _)| {
            format!(
                "The hosts have different builds of {name}, so nothing in it was tried. Give them all the same file."
            )
        })
    }
}
