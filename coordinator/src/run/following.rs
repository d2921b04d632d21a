//! A run on a host that does not lead, or not yet: it answers the leader, and records nothing itself.

use super::hosts::Hosts;
use super::recorder::Observer;
use crate::cluster::Seat;
use crate::host::{LONGEST_SLEEP, Local, OVERWRITTEN};
use crate::protocol::question::Question;
use causal_engine::{Nanos, SECOND, os};
use std::sync::atomic::Ordering::Relaxed;

/// With no question for so long, nobody else will drop the stamps that pile up.
const UNASKED: Nanos = SECOND;

/// Waits until all of this host's workers have joined, and returns its seat and the digest of the job's names. Nothing if the
/// command ends first.
pub(super) fn await_workers(local: &mut Local) -> Option<(Seat, u64)> {
    loop {
        let (bell, running, job) = (local.bell(), local.keep_watch(), &local.link.shared.job);
        if let Some(name) = job.name_once_all_joined() {
            return Some((Seat { leads: job.ranks().any(|rank| rank == 0), size: job.size() }, name));
        }
        running.then_some(())?;
        local.monitor.turn_over();
        local.monitor.sleep(bell, LONGEST_SLEEP);
    }
}

/// Waits for the command to end, for a host that has no part in any experiment.
fn stand_by(local: &mut Local) {
    local.answer(&Question::Stop);
    loop {
        let bell = local.bell();
        if !local.keep_watch() {
            return;
        }
        local.monitor.sleep(bell, LONGEST_SLEEP);
    }
}

/// Once its own ranks have ended well, it stays for as long as the leader may need it or the hosts below it. Returns whether the run needs no repeat.
pub(super) fn follow(Hosts { local, team, .. }: &mut Hosts, observer: &mut dyn Observer) -> bool {
    let Some(team) = team else {
        stand_by(local);
        return false;
    };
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
        let remedy = team.remedy();
        observer.notice(&format!(
            "this host never reached the launcher of rank 0, so its ranks were not profiled. {remedy}"
        ));
    }
    team.verdict().unwrap_or(false)
}
