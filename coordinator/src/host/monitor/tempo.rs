//! Slows the program's clock, once no timer that is running can be early for that.

use super::Monitor;
use crate::host::procfs;
use causal_engine::motion::{Drag, NOTICE};
use causal_engine::shared::LONGEST_HOLD;
use causal_engine::{MICROSECOND, Nanos, os};

impl Monitor {
    /// Call before slow motion begins or goes on.
    pub(super) fn slow_the_clock(&self, drag: Drag) {
        let clock = &self.shared().clock;
        let (now, pace) = clock.now();
        if pace.drag != drag || pace.left_at(now) <= 2 * NOTICE {
            clock.prepare(drag);
            self.await_timers(clock.brace(self.lease), now + self.lease / 2);
            clock.slow_down(self.lease);
        }
    }

    /// A process that has not answered by `give_up` has been stopped, and is not waited for again until it does.
    fn await_timers(&self, change: u32, give_up: Nanos) {
        let shared = self.shared();
        loop {
            let mut is_ready = true;
            for (process, member) in shared.processes.unready_for(change) {
                if os::now() < give_up && procfs::is_running(process) {
                    is_ready = false;
                } else {
                    member.report_timers(None);
                }
            }
            if is_ready {
                break;
            }
            os::sleep(100 * MICROSECOND);
        }
        os::sleep(shared.clock.held_until().saturating_sub(os::now()).min(LONGEST_HOLD));
    }
}
