//! A run on a host that does not lead: it answers the leader, and records nothing itlocal.

use super::hosts::Hosts;
use super::recorder::Observer;
use crate::host::{LONGEST_SLEEP, OVERWRITTEN};
use crate::protocol::question::Question;
use causal_engine::{Nanos, SECOND, os};
use std::sync::atomic::Ordering::Relaxed;

/// With no question for so long, nobody else will drop the stamps that pile up.
const UNASKED: Nanos = SECOND;

const NEVER_MET: &str = "this host never reached the launcher of rank 0, so its ranks were not profiled. Start every rank under the profiler with the same options, give the hosts an output folder that they share, and let them reach the host of rank 0 by TCP";

/// Once its own ranks have ended well, it stays for as long as the leader may need it or the hosts below it. Returns whether the run needs no repeat.
pub(super) fn follow(Hosts { local, team, .. }: &mut Hosts, observer: &mut dyn Observer) -> bool {
    let Some(team) = team else { return false };
    let (mut asked_at, mut has_met) = (os::now(), false);
    loop {
        let bell = local.bell();
        let running = local.keep_watch();
        let (question, is_over, is_reached) = (team.take_question(), team.verdict().is_some(), team.is_reached());
        has_met |= is_reached || is_over;
        if let Some((number, question)) = question {
            team.reply(number, local.answer(&question));
            asked_at = os::now();
            continue;
        }
        if !running && (is_over || !is_reached || local.link.has_failed.load(Relaxed)) {
            break;
        }
        if is_over && local.monitor.is_sampling() {
            local.answer(&Question::Stop);
        }
        if !local.monitor.experiment.is_measured && os::now() - asked_at > UNASKED {
            local.monitor.turn_over();
            asked_at = os::now();
        }
        local.monitor.sleep(bell, LONGEST_SLEEP);
    }
    local.answer(&Question::Stop);
    if local.monitor.is_damaged() {
        observer.notice(OVERWRITTEN);
    }
    if !has_met {
        observer.notice(NEVER_MET);
    }
    team.verdict().unwrap_or(false)
}
