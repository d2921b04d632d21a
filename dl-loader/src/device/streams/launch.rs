//! Calls that put a kernel, a graph, a copy or a fill on a stream.

use super::super::{names, transfer, warn_unmodelled};
use super::events::Probe;
use super::{On, SUCCESS, Stream, Vendor, Wrapped, collective};
use crate::entry::status;
use causal_engine::device::{self, Request, Timer, is_staged};
use causal_engine::host::Kernel;
use causal_engine::mix;
use causal_engine::shared::Sort;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{LazyLock, Mutex};

/// How many graphs get a number. Programs that build graphs as they go would have no end of them.
const NUMBERED_GRAPHS: usize = 1024;

/// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`. HIP's attributes have CUDA's numbers.
const OVERLAPS: u32 = 6;
/// `_PROGRAMMATIC_EVENT` and `_LAUNCH_COMPLETION_EVENT`, which record an event before the kernel ends.
const RECORDS_EVENT: [u32; 2] = [7, 12];

/// Whether the user has told the runtime to wait for each kernel.
static LAUNCHES_BLOCK: LazyLock<bool> = LazyLock::new(|| {
    ["CUDA_LAUNCH_BLOCKING", "HIP_LAUNCH_BLOCKING", "AMD_SERIALIZE_KERNEL"]
        .into_iter()
        .any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0"))
});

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
        let moved = self.transfer(work);
        let synchronous = moved.is_some() && !self.entry.name.to_string_lossy().contains("Async");
        let transfer_target = moved.and_then(|(name, _)| transfer(self.call, name, Some(stream.key)));
        let collective = self.handle(work, on).and_then(collective::known);

        let shape = self.shape(work, on).filter(|_| collective.is_none() && !*LAUNCHES_BLOCK);
        let blocking = transfer_target.filter(|_| synchronous);
        let overlaps = matches!(on, On::Config) && self.attributes().any(|(id, value)| id == OVERLAPS && value != 0);
        let mut launch =
            tracker.launch(self.call, Request { queue: stream.key, after: &[], blocking, shape, overlaps });
        if let Some(time) = collective.and_then(|kernel| launch.hold_back(kernel)) {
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

        let blocked = match moved {
            Some((_, direction)) => {
                has_blocked::<V>(stream, probe.as_ref(), (direction, synchronous), is_staged(self.args[2], call))
            }
            None => *LAUNCHES_BLOCK && tracker.books().timer.is_idle(stream),
        };
        // A large graph's first nodes run while the call hands over the others.
        let probe = probe.and_then(|probe| {
            probe.stop::<V>(if matches!(work, Work::Graph) && !blocked { call.start } else { call.end }, blocked)
        });
        let kernel = transfer_target.or(launch.stand_in()).or_else(|| self.target::<V>(work, on, stream));
        if launch.is_timed() && probe.is_none() {
            warn_unmodelled(self.call, self.entry);
        }
        if matches!(on, On::Config) && self.attributes().any(|(id, _)| RECORDS_EVENT.contains(&id)) {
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

    /// Stands for a kernel with its grid, or for a graph. Copies and fills have none, since any of them may block.
    fn shape(&self, work: Work, on: On) -> Option<u64> {
        let [handle, first, second, third, ..] = self.args.map(|word| word as u64);
        let narrow = |word: u64| u64::from(word as u32);
        let words = match (work, on) {
            (Work::Graph, _) => [handle, 0, 0, 0],
            (Work::Kernel | Work::Stub, On::Config) => {
                // SAFETY: a configuration that is not null begins with the grid's three sizes.
                let [x, y, z] = unsafe { (handle as *const [u32; 3]).as_ref() }?.map(u64::from);
                [first, x, y, z]
            }
            (Work::Kernel, _) => [handle, narrow(first), narrow(second), narrow(third)],
            (Work::Stub, _) => [handle, first, narrow(second), 0],
            _ => return None,
        };
        Some(words.into_iter().fold(0, mix))
    }

    /// The attributes of a launch's configuration, each with the start of its value.
    fn attributes(&self) -> impl Iterator<Item = (u32, u32)> {
        /// The identifier, and padding; then the value.
        type Attribute = [u32; 2 + 16];
        // SAFETY: the program passes null or a configuration, which ends in its attributes and their number.
        let [.., first, count] = unsafe { (self.args[0] as *const [usize; 7]).as_ref() }.copied().unwrap_or_default();
        (0..if first == 0 { 0 } else { count as u32 as usize }).map(move |index| {
            // SAFETY: as above.
            let [id, _, value, ..] = unsafe { &*(first as *const Attribute).add(index) };
            (*id, *value)
        })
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

    fn target<V: Vendor>(&self, work: Work, on: On, stream: Stream) -> Option<Kernel> {
        if matches!(work, Work::Graph) {
            return Kernel::launched(self.call, graph_name(self.args[0]).as_bytes(), Sort::Kernel, Some(stream.key));
        }
        let handle = self.handle(work, on)?;
        let name = name_of::<V>(handle, work);
        let sort = if collective::is_collective(name) { Sort::Collective } else { Sort::Kernel };
        let kernel = Kernel::launched(self.call, name, sort, Some(stream.key));
        collective::learn(handle, name, kernel);
        kernel
    }
}

/// The symbol of a kernel that has just been launched.
fn name_of<'a, V: Vendor>(handle: usize, work: Work) -> &'a [u8] {
    V::kernel_name(handle, matches!(work, Work::Stub)).map_or(b"unnamed kernel", CStr::to_bytes)
}

/// Whether a copy or fill returned only after its work. Its name does not settle that: an asynchronous copy of pageable
/// memory blocks, and a synchronous one within the device need not. A copy from such memory returns once its last part has
/// been staged, and the little that is then left counts as a gap.
fn has_blocked<V: Vendor>(
    stream: Stream,
    probe: Option<&Probe>,
    (direction, synchronous): (Direction, bool),
    is_staged: bool,
) -> bool {
    let timer = &V::tracker().books().timer;
    match direction {
        Direction::ToDevice | Direction::Unknown if is_staged => probe.is_none_or(|probe| timer.has_started(probe)),
        Direction::ToDevice | Direction::ToHost if synchronous => probe.is_none_or(|probe| timer.has_started(probe)),
        Direction::OnDevice if !synchronous => false,
        _ => timer.is_idle(stream),
    }
}

/// Numbers graphs in the order of their first launch.
fn graph_name(graph: usize) -> String {
    static NUMBERS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
    let mut numbers = causal_engine::os::recovery::lock(&NUMBERS);
    let next = numbers.len() + 1;
    if next <= NUMBERED_GRAPHS {
        numbers.entry(graph).or_insert(next);
    }
    numbers.get(&graph).map_or("other graphs".into(), |number| format!("graph {number}"))
}
