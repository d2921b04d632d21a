//! A run on a host that does not lead: it answers the leader, and records nothing itself.

use super::{LONGEST_SLEEP, Observer, Outcome, Run};
use crate::cluster::question::Question;
use causal_engine::{Nanos, SECOND, os};
use std::sync::atomic::Ordering::Relaxed;

/// With no question for so long, nobody else will drop the stamps that pile up.
const UNASKED: Nanos = SECOND;

const NEVER_MET: &str = "this host never reached the launcher of rank 0, so its ranks were not profiled. Start every rank under the profiler with the same options, give the hosts an output folder that they share, and let them reach the host of rank 0 by TCP";

impl Run<'_> {
    /// Once its own ranks have ended well, it stays for as long as the leader may need it or the hosts below it.
    pub(super) fn follow(mut self, observer: &mut dyn Observer) -> Outcome {
        let (mut asked_at, mut has_met) = (os::now(), false);
        loop {
            let bell = self.link.shared.counters.doorbell.load(Relaxed);
            let running = self.keep_watch(observer);
            let Some(team) = &self.team else { break };
            let (question, is_over, is_reached) = (team.take_question(), team.verdict().is_some(), team.is_reached());
            has_met |= is_reached || is_over;
            if let Some((number, question)) = question {
                let answer = self.answer(&question);
                self.team.iter().for_each(|team| team.reply(number, answer.clone()));
                asked_at = os::now();
                continue;
            }
            if !running && (is_over || !is_reached || self.link.has_failed.load(Relaxed)) {
                break;
            }
            if is_over && self.monitor.is_sampling() {
                self.answer(&Question::Stop);
            }
            if !self.monitor.experiment.is_measured && os::now() - asked_at > UNASKED {
                self.monitor.turn_over();
                asked_at = os::now();
            }
            self.monitor.sleep(bell, LONGEST_SLEEP);
        }
        self.answer(&Question::Stop);
        if !has_met {
            observer.notice(NEVER_MET);
        }
        let is_settled = self.team.as_ref().and_then(|team| team.verdict()).unwrap_or(false);
        Outcome { experiments: 0, precise: is_settled, summary: Default::default(), is_hopeless: false }
    }
}
