//! The whole run as one experiment. Its target must be in force before the program starts, so it comes from what
//! earlier runs sampled; a run with nothing to go on is a check.

use super::session::Session;
use crate::host::LONGEST_SLEEP;
use crate::planner::Plan;
use crate::protocol::question::Question;
use crate::schedule::Host;
use causal_analysis::record::{Experiment, PointWindow};
use causal_engine::{MILLISECOND, Nanos};

/// Of a target's time, at most this part may have passed before all hosts had its experiment in force.
const MOST_MISSED: f64 = 0.03;

/// Puts any plan in force, and otherwise a check.
pub(super) fn switch_to(plan: Option<&Plan>, slowdown: f64) -> Question {
    let (slowdown, speedup) = plan.map_or((1.0, 0), |plan| (plan.slowdown(slowdown), plan.speedup));
    Question::Switch { slowdown, speedup, learns: false }
}

/// The hosts of a job meet only once it has started. Returns when they switched, and the target's time until then.
fn switch_all_hosts(session: &mut Session, plan: Option<&Plan>) -> Option<(Nanos, f64)> {
    while session.ask(&Question::Survey { progress: None, flows: false, has_progressed: false }).is_none() {
        session.wait_until(session.now() + 5 * MILLISECOND).then_some(())?;
    }
    let (target, local) = (plan.map(|plan| plan.target.clone()).unwrap_or_default(), &session.hosts.local);
    let anchor = local.catalogue.anchor(&local.link.shared, &target);
    let aimed = session.ask(&Question::Aim(target, anchor))?.aimed?;
    let switched = session.now();
    session.ask(&switch_to(plan, session.recorder.run.start.slowdown?))?;
    session.ask(&Question::Open { goes_on: false })?;
    Some((switched, aimed.time))
}

/// Waits for the run to end. Nothing if its length says nothing.
pub(super) fn time_whole_run(session: &mut Session, plan: Option<Plan>) -> Option<Experiment> {
    let spans_hosts = session.hosts.team.is_some();
    let switch = if spans_hosts { switch_all_hosts(session, plan.as_ref()) } else { Some((0, 0.0)) };
    while session.wait_until(session.now() + LONGEST_SLEEP) {
        session.hosts.local.monitor.turn_over();
    }
    let ((switched, missed), reading) = (switch?, session.ask(&Question::Read { warm_up: 0, half: 0 })?.reading?);
    let (real_ns, name, local) = (session.now(), session.whole_run_point().name, &mut session.hosts.local);
    let (slowdown, target_ns) = (local.monitor.experiment.slowdown, reading.target_ns);
    if slowdown > 1.0 && missed > MOST_MISSED * target_ns as f64 {
        session.recorder.warnings.insert(
            "The hosts met only after the target had run for a while, so a whole run was dropped. Give them an output folder that they share, or the job more work.".into(),
        );
        return None;
    }
    local.digest();
    let hottest = || {
        local.catalogue.missing_members().is_empty().then_some(())?;
        let candidates = local.catalogue.candidates(&local.link.shared, real_ns);
        let target = candidates.into_iter().max_by(|first, second| first.load.total_cmp(&second.load))?.target;
        Some(Plan { target, speedup: 0, check: true, screening: false })
    };
    let plan = plan.or_else(hottest)?;
    // If the lease ran out, part of the run was not slowed.
    if local.link.cut_short.get().is_some() || local.monitor.has_lapsed() || (spans_hosts && reading.is_disturbed) {
        return None;
    }
    let delay_ns = (real_ns.saturating_sub(switched) as f64 * (1.0 - 1.0 / slowdown)) as Nanos;
    let virtual_ns = real_ns.saturating_sub(delay_ns).max(1);
    let points = vec![PointWindow { name, visits: 1, virtual_ns, real_ns, target_ns, ..PointWindow::default() }];
    let (selected_samples, steal) = (reading.selected_samples, reading.steal);
    Some(Experiment { real_ns, delay_ns, selected_samples, steal, points, ..plan.begun_at(0) })
}
