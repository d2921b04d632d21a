//! Calls that put a kernel, a graph, a copy or a fill on a stream.

use super::super::{launched, names, warn_unmodelled};
use super::events::Probe;
use super::{On, SUCCESS, Stream, Vendor, Wrapped, collective};
use crate::entry::status;
use causal_engine::device::{self, Timer};
use causal_engine::host::Kernel;
use std::ffi::CStr;
use std::sync::Mutex;

/// How many graphs get a number. Programs that build graphs as they go would have no end of them.
const NUMBERED_GRAPHS: usize = 16;

/// What a call puts on its stream.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// A kernel, by the handle in word 0, or in word 1 after a configuration.
    Kernel,
    /// The same, by the address of its stub in host code.
    Stub,
    /// The graph in word 0.
    Graph,
    Copy(Direction),
    /// A copy whose `hipMemcpyKind` is in this word.
    CopyByKind(usize),
    Fill,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    ToDevice,
    ToHost,
    OnDevice,
    Unknown,
}

impl Wrapped<'_> {
    pub(super) fn launch<V: Vendor>(&self, work: Work, on: On, stop_event: Option<usize>) -> Option<usize> {
        let (tracker, stream) = (V::tracker(), self.stream::<V>(on)?);
        let transfer = self.transfer(work);
        let synchronous = transfer.is_some() && !self.entry.name.to_string_lossy().contains("Async");
        let transfer_target = transfer.and_then(|(name, _)| launched(self.call, name.as_bytes()));

        let mut launch = tracker.launch(self.call, stream.key, &[], transfer_target.filter(|_| synchronous));
        if let Some(time) =
            self.handle(work, on).and_then(collective::known).and_then(|kernel| launch.hold_back(kernel))
        {
            collective::hold::<V>(stream, time.cast_unsigned());
        }
        let probe = if launch.is_timed() { Probe::start::<V>(self.call, stream) } else { None };
        let (result, call) = launch.call(|| self.forward());
        if status(result) != SUCCESS {
            // The runtime is asked nothing more, or its last error would change.
            probe.into_iter().for_each(|probe| tracker.books().timer.release(probe));
            launch.cancel();
            return Some(result);
        }

        let blocked =
            transfer.is_some_and(|(_, direction)| has_blocked::<V>(stream, probe.as_ref(), direction, synchronous));
        let probe = probe.and_then(|probe| probe.stop::<V>(call.end, blocked));
        let kernel = transfer_target.or_else(|| self.target::<V>(work, on));
        if launch.is_timed() && probe.is_none() {
            warn_unmodelled(self.call, self.entry);
        }
        if matches!(on, On::Config) && self.records_own_event() {
            warn_unmodelled(self.call, self.entry);
        }
        let event = stop_event.map(|index| self.args[index]).filter(|&event| event != 0);
        launch.finish(device::Work { kernel, probe, blocked, event });
        V::restore_last_error();
        Some(result)
    }

    /// Makes a launch while a stream is being captured.
    pub(super) fn capture<V: Vendor>(&self, work: Work, on: On) -> Option<usize> {
        let handle = self.handle(work, on)?;
        V::tracker().books().show_finished_work();
        Some(self.on_success(|| collective::captured(name_of::<V>(handle, work))))
    }

    /// That of the kernel, if the work is one.
    fn handle(&self, work: Work, on: On) -> Option<usize> {
        matches!(work, Work::Kernel | Work::Stub).then(|| self.args[usize::from(matches!(on, On::Config))])
    }

    /// Whether a launch's configuration has the device record an event before the kernel ends.
    fn records_own_event(&self) -> bool {
        /// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT` and `_LAUNCH_COMPLETION_EVENT`. HIP's attributes have CUDA's numbers.
        const EVENTS: [u32; 2] = [7, 12];
        /// The identifier, and padding; then the value.
        type Attribute = [u32; 2 + 16];
        // SAFETY: the runtime has accepted the configuration, which ends in its attributes and their number.
        unsafe {
            let &[.., attributes, count] = &*(self.args[0] as *const [usize; 7]);
            (0..count as u32 as usize).any(|index| EVENTS.contains(&(*(attributes as *const Attribute).add(index))[0]))
        }
    }

    fn transfer(&self, work: Work) -> Option<(&'static str, Direction)> {
        let direction = match work {
            Work::Kernel | Work::Stub | Work::Graph => return None,
            Work::Fill => return Some((names::FILL, Direction::OnDevice)),
            Work::Copy(direction) => direction,
            Work::CopyByKind(index) => match self.args[index] as u32 {
                1 => Direction::ToDevice,
                2 => Direction::ToHost,
                3 => Direction::OnDevice,
                _ => Direction::Unknown,
            },
        };
        let name = match direction {
            Direction::ToDevice => names::TO_DEVICE,
            Direction::ToHost => names::TO_HOST,
            Direction::OnDevice => names::ON_DEVICE,
            Direction::Unknown => names::OTHER_COPY,
        };
        Some((name, direction))
    }

    fn target<V: Vendor>(&self, work: Work, on: On) -> Option<Kernel> {
        if matches!(work, Work::Graph) {
            return launched(self.call, graph_name(self.args[0]).as_bytes());
        }
        let handle = self.handle(work, on)?;
        let name = name_of::<V>(handle, work);
        let kernel = launched(self.call, name);
        collective::learn(handle, name, kernel);
        kernel
    }
}

/// The symbol of a kernel that has just been launched.
fn name_of<'a, V: Vendor>(handle: usize, work: Work) -> &'a [u8] {
    V::kernel_name(handle, matches!(work, Work::Stub)).map_or(b"unnamed kernel", CStr::to_bytes)
}

/// Whether a copy or fill returned only after its work. Its name does not settle that: an asynchronous copy of pageable
/// memory blocks, and a synchronous one within the device need not.
fn has_blocked<V: Vendor>(stream: Stream, probe: Option<&Probe>, direction: Direction, synchronous: bool) -> bool {
    let timer = &V::tracker().books().timer;
    match direction {
        Direction::ToDevice | Direction::ToHost if synchronous => probe.is_none_or(|probe| timer.has_started(probe)),
        Direction::OnDevice if !synchronous => false,
        _ => timer.is_idle(stream),
    }
}

/// Numbers graphs in the order of their first launch.
fn graph_name(graph: usize) -> String {
    static SEEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let mut seen = causal_engine::os::recovery::lock(&SEEN);
    if seen.len() < NUMBERED_GRAPHS && !seen.contains(&graph) {
        seen.push(graph);
    }
    seen.iter().position(|&other| other == graph).map_or("other graphs".into(), |index| format!("graph {}", index + 1))
}
