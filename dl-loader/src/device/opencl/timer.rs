//! Times a command by the profiling information of its event.

use super::table::{clGetEventInfo, clGetEventProfilingInfo};
use super::{COMPLETE, EXECUTION_STATUS, info};
use crate::entry::Entry;
use causal_engine::device::{DeviceClock, Host, Reading, Span, Timer};
use std::collections::BTreeMap;

const COMMAND_QUEUED: usize = 0x1280;
const COMMAND_START: usize = 0x1282;
const COMMAND_END: usize = 0x1283;

static RETAIN: Entry = Entry::unwrapped(c"clRetainEvent");
static RELEASE: Entry = Entry::unwrapped(c"clReleaseEvent");

/// A reference to a command's event.
pub struct Probe {
    event: usize,
    device: usize,
    /// The call that enqueued it.
    enqueued: Span,
}

impl Probe {
    /// Takes over the event, or takes a second reference if it is `shared` with the program.
    pub fn new(event: usize, shared: bool, device: usize, enqueued: Span) -> Self {
        if shared {
            // SAFETY: the program has not seen the event yet, so it is live.
            unsafe { RETAIN.call(&[event]) };
        }
        Self { event, device, enqueued }
    }
}

#[derive(Default)]
pub struct EventTimer {
    clocks: BTreeMap<usize, DeviceClock>,
}

impl Timer for EventTimer {
    type Probe = Probe;

    fn read(&mut self, probe: &Probe, host: &impl Host) -> Reading {
        if info::<i32>(&clGetEventInfo::ENTRY, probe.event, EXECUTION_STATUS).is_some_and(|state| state > COMPLETE) {
            return Reading::Pending;
        }
        let stamp = |name| info::<i64>(&clGetEventProfilingInfo::ENTRY, probe.event, name);
        let [Some(queued), Some(start), Some(end)] = [COMMAND_QUEUED, COMMAND_START, COMMAND_END].map(stamp) else {
            return Reading::Lost;
        };
        // A command that had nothing to do, such as mapping host memory, may lack some of its stamps.
        let (start, end) = (start.max(queued), end.max(start).max(queued));
        let clock = self.clocks.entry(probe.device).or_default();
        if queued != 0 {
            clock.not_before(queued, probe.enqueued.start);
            clock.not_after(queued, probe.enqueued.end);
        }
        if start == 0 {
            return Reading::Lost;
        }
        clock.not_before(start, probe.enqueued.start);
        clock.not_after(end, host.real_ns());
        Reading::Done(Span { start: clock.on_host(start), end: clock.on_host(end) })
    }

    fn release(&mut self, probe: Probe) {
        // SAFETY: the probe owns this reference.
        unsafe { RELEASE.call(&[probe.event]) };
    }
}
