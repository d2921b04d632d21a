//! What HIP and CUDA share: streams, events, a default stream and capture, with the same codes and special handles.

mod callback;
mod collective;
pub mod cuda;
mod events;
pub mod hip;
mod launch;

use super::{set_up, warn_unmodelled};
use crate::entry::{Args, Entry, status};
use causal_engine::device::{Awaited, Discipline, Host, QueueKey, Tracker};
use causal_engine::host::{DeviceCall, Kernel};
use events::EventTimer;
use launch::Work;
use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const SUCCESS: i32 = 0;
/// The driver has shut down, as the process exits.
const DEINITIALISED: i32 = 4;
const NO_DEVICE: i32 = 100;
const NOT_READY: i32 = 600;
/// The two failures of `EndCapture` that leave a capture running: unmatched, and wrong thread.
const STILL_CAPTURING: [i32; 2] = [903, 908];

const DEFAULT_STREAM: usize = 0;
const LEGACY_STREAM: usize = 1;
const PER_THREAD_STREAM: usize = 2;
const NON_BLOCKING_FLAG: u32 = 1;

const HOST_NODE: u32 = 3;
/// Kernels, copies, fills, child graphs, empty nodes, allocations and frees: none waits for anything outside its graph.
const PLAIN_NODES: [u32; 7] = [0, 1, 2, 4, 5, 10, 11];

/// The adapter's own calls that both runtimes have.
#[derive(Clone, Copy)]
enum Own {
    CreateEvent,
    RecordEvent,
    QueryEvent,
    ElapsedTime,
    DestroyEvent,
    QueryStream,
    StreamFlags,
    AddCallback,
}

/// Where HIP and CUDA differ.
trait Vendor: Sized + 'static {
    /// Whether an event may point to a stream that has been destroyed.
    const EVENTS_OUTLIVE_STREAMS: bool;
    /// The flags that make an event cheapest for timing. Older runtimes may refuse them.
    const TIMING_FLAGS: usize;

    fn tracker() -> &'static Tracker<Kernel, EventTimer<Self>>;
    /// Makes one of the adapter's own calls, and returns its status.
    ///
    /// # Safety
    /// `words` must be valid arguments for it.
    unsafe fn own(call: Own, words: &[usize]) -> Option<i32>;
    /// The thread's current device, or context.
    fn current_device() -> Option<usize>;
    /// The device of a stream that the program created, and that is valid.
    fn device_of(stream: usize) -> Option<usize>;
    /// Runs `action` with `device` current.
    fn on_device<R>(device: usize, action: impl FnOnce() -> R) -> Option<R>;
    /// The symbol of a kernel that has just been launched, from its handle or its host stub.
    fn kernel_name<'a>(function: usize, is_host_stub: bool) -> Option<&'a CStr>;
    /// Hides the adapter's own calls from a thread whose latest call succeeded.
    fn restore_last_error();
    /// Whether a device's primary context is alive.
    fn has_primary_context(_device: usize) -> bool {
        false
    }
    /// Says that the thread has used its own default stream.
    fn uses_own_stream(_stream: usize) {}
}

/// Where a call's stream is.
#[derive(Clone, Copy)]
enum On {
    /// It takes none, and uses the default one.
    Default,
    Word(usize),
    /// In the launch configuration that word 0 points to.
    Config,
}

/// What a wrapped function does.
#[derive(Clone, Copy)]
enum Role {
    SetUp,
    /// Gives out the function that word 0 names, through word 1. These are the wrapped ones.
    LookUp(fn() -> &'static [&'static Entry]),
    Launch(Work, On),
    /// A launch that also records the event in this word when it ends.
    LaunchWithEvent(Work, On, usize),
    /// Records the event in word 0 on the stream in word 1.
    RecordEvent,
    /// Makes the stream in word 0 wait for the event in word 1.
    HoldStream,
    WaitStream,
    WaitEvent,
    WaitDevice,
    /// Waits for the context in word 0, or for the current one if that is null.
    WaitContext,
    /// Waits for the device as a side effect, unless word 0 is null.
    Free,
    PollStream,
    PollEvent,
    BeginCapture,
    EndCapture,
    DestroyEvent,
    DestroyStream,
    /// May destroy every stream and event of a device.
    Reset,
    /// The same, but only if it gives up the last use of the primary context of the device in word 0.
    Release,
    /// Adds a node to a graph, whose type starts what this word points to.
    AddNode(usize),
    /// Has the stream in word 0 call the function in word 1, with word 2.
    CallBack(callback::Form),
    /// Has the device tell the host of finished work in another way.
    Signal,
    Unmodelled,
}

impl Role {
    /// Whether it only queues work or waits for it, and so leaves nothing that a later coordinator must know of.
    fn is_routine(self) -> bool {
        use Role::*;
        matches!(
            self,
            Launch(..)
                | LaunchWithEvent(..)
                | CallBack(_)
                | RecordEvent
                | HoldStream
                | WaitStream
                | WaitEvent
                | WaitDevice
                | WaitContext
                | Free
                | PollStream
                | PollEvent
                | DestroyEvent
        )
    }
}

/// Whether a stream has ever been captured. It spares other programs a lock at each call.
static HAS_CAPTURED: AtomicBool = AtomicBool::new(false);

/// One call of the program's.
struct Wrapped<'a> {
    call: &'a DeviceCall,
    entry: &'a Entry,
    args: &'a Args,
}

/// A valid stream.
#[derive(Clone, Copy)]
struct Stream {
    /// What the adapter's own calls take.
    handle: usize,
    key: QueueKey,
}

#[inline(never)]
fn intercept<V: Vendor>(entry: &Entry, role: &Role, args: &Args) -> usize {
    if entry.real().is_none() {
        return NO_DEVICE as usize;
    }
    let is_launch = matches!(role, Role::Launch(..) | Role::LaunchWithEvent(..));
    let Some(call) = (if is_launch { DeviceCall::enter_launch() } else { DeviceCall::enter() }) else {
        return entry.forward(args);
    };
    let wrapped = Wrapped { call: &call, entry, args };
    wrapped.follow::<V>(*role).unwrap_or_else(|| {
        let result = entry.forward(args);
        V::tracker().books().show_finished_work();
        result
    })
}

impl Wrapped<'_> {
    /// Makes the call and follows it on the timeline. `None` if it cannot be followed, and has not been made.
    fn follow<V: Vendor>(&self, role: Role) -> Option<usize> {
        let (tracker, &[first, second, ..]) = (V::tracker(), self.args);
        // What is captured does not run, and a query of ours on any stream could invalidate the capture.
        let capturing = HAS_CAPTURED.load(Relaxed) && !tracker.books().timer.captures.is_empty();
        match role {
            _ if self.call.is_dormant() && role.is_routine() && !capturing => Some(self.forward()),
            Role::SetUp => Some(set_up(self.call, self.entry, self.args)),
            Role::LookUp(entries) => Some(self.on_success(|| self.hand_out_wrapper(entries()))),
            Role::BeginCapture => Some(self.begin_capture::<V>()),
            Role::EndCapture => Some(self.end_capture::<V>()),
            Role::DestroyStream => self.before_destroying_stream::<V>(),
            Role::DestroyEvent => {
                tracker.books().timeline.forget_event(first);
                Some(self.forward())
            }
            Role::Reset => {
                let mut books = tracker.books();
                books.catch_up(self.call, V::current_device());
                warn_if_lost(books.abandon(|_| true));
                books.timer.destroy_events();
                None
            }
            Role::Release => Some(self.release::<V>()),
            Role::AddNode(word) => {
                // SAFETY: the program passes null or a node's parameters.
                match unsafe { (self.args[word] as *const u32).as_ref() }? {
                    &HOST_NODE => self.follow::<V>(Role::Signal),
                    sort if PLAIN_NODES.contains(sort) => None,
                    _ => self.follow::<V>(Role::Unmodelled),
                }
            }
            Role::CallBack(_) if capturing => self.follow::<V>(Role::Signal),
            Role::Signal | Role::Unmodelled => {
                warn_unmodelled(self.call, self.entry);
                if matches!(role, Role::Signal) {
                    tracker.books().show_all_work();
                }
                None
            }
            Role::Launch(work, on) | Role::LaunchWithEvent(work, on, _) if capturing => self.capture::<V>(work, on),
            _ if capturing => None,
            Role::Launch(work, on) => self.launch::<V>(work, on, None),
            Role::LaunchWithEvent(work, on, event) => self.launch::<V>(work, on, Some(event)),
            Role::CallBack(form) => self.call_back::<V>(form),
            Role::RecordEvent => {
                let stream = self.stream::<V>(On::Word(1))?;
                Some(self.on_success(|| tracker.books().timeline.record(first, stream.key, &[])))
            }
            Role::HoldStream => {
                let stream = self.stream::<V>(On::Word(0))?;
                Some(self.on_success(|| tracker.books().timeline.hold(stream.key, Awaited::Events(&[second]))))
            }
            Role::WaitStream => Some(self.wait::<V>(Awaited::Queue(self.stream::<V>(On::Word(0))?.key))),
            Role::WaitEvent => Some(self.wait::<V>(Awaited::Events(&[first]))),
            Role::Free if first == 0 => Some(set_up(self.call, self.entry, self.args)),
            Role::WaitContext if first != 0 => Some(self.wait::<V>(Awaited::Device(first))),
            Role::WaitDevice | Role::WaitContext | Role::Free => {
                Some(self.wait::<V>(Awaited::Device(V::current_device()?)))
            }
            Role::PollStream => Some(self.poll::<V>(Awaited::Queue(self.stream::<V>(On::Word(0))?.key))),
            Role::PollEvent => Some(self.poll::<V>(Awaited::Events(&[first]))),
        }
    }

    fn hand_out_wrapper(&self, entries: &[&Entry]) {
        // SAFETY: the runtime has accepted the name, and written the address.
        let (name, address) = unsafe { (CStr::from_ptr(self.args[0] as *const _), &mut *(self.args[1] as *mut usize)) };
        // The function may be a form of it with a suffix.
        let is_it = |entry: &&&Entry| {
            entry.name.to_bytes().starts_with(name.to_bytes())
                && entry.real().is_some_and(|real| real.addr() == *address)
        };
        *address =
            entries.iter().find(is_it).and_then(|entry| entry.wrapper).map_or(*address, |wrapper| wrapper as usize);
    }

    fn forward(&self) -> usize {
        self.entry.forward(self.args)
    }

    fn on_success(&self, action: impl FnOnce()) -> usize {
        let result = self.forward();
        if status(result) == SUCCESS {
            action();
        }
        result
    }

    fn wait<V: Vendor>(&self, awaited: Awaited) -> usize {
        let mut result = 0;
        V::tracker().wait(self.call, awaited, || {
            result = self.forward();
            status(result) == SUCCESS
        });
        if status(result) == SUCCESS {
            V::restore_last_error();
        }
        result
    }

    fn poll<V: Vendor>(&self, awaited: Awaited) -> usize {
        let mut result = 0;
        let too_early = V::tracker().poll(self.call, awaited, || {
            result = self.forward();
            [SUCCESS, NOT_READY].contains(&status(result)).then_some(status(result) == SUCCESS)
        });
        if status(result) == SUCCESS {
            V::restore_last_error();
        }
        if too_early { NOT_READY as usize } else { result }
    }

    /// The stream's handle for the adapter's own calls, and one that tells the threads' default streams apart.
    fn handles(&self, stream: usize) -> (usize, usize) {
        let name = self.entry.name.to_bytes();
        let per_thread = [&b"_spt"[..], b"_ptsz", b"_ptds"].iter().any(|suffix| name.ends_with(suffix));
        match stream {
            DEFAULT_STREAM if per_thread => (PER_THREAD_STREAM, self.call.thread()),
            // Unlike CUDA, HIP does not let such a call reach the legacy stream.
            LEGACY_STREAM if name.ends_with(b"_spt") => (PER_THREAD_STREAM, self.call.thread()),
            PER_THREAD_STREAM => (PER_THREAD_STREAM, self.call.thread()),
            DEFAULT_STREAM | LEGACY_STREAM => (DEFAULT_STREAM, DEFAULT_STREAM),
            created => (created, created),
        }
    }

    /// Asks the runtime about the call's stream. A query fails only where the program's own call is about to.
    fn stream<V: Vendor>(&self, on: On) -> Option<Stream> {
        /// Where `CUlaunchConfig`, `HIP_LAUNCH_CONFIG` and `hipLaunchConfig_t` all keep it.
        const CONFIG_STREAM_WORD: usize = 4;
        let (handle, unique) = self.handles(match on {
            On::Default => DEFAULT_STREAM,
            On::Word(index) => self.args[index],
            On::Config => {
                // SAFETY: the program passes null or a whole configuration.
                unsafe { (self.args[0] as *const [usize; CONFIG_STREAM_WORD + 1]).as_ref() }?[CONFIG_STREAM_WORD]
            }
        });
        let (device, discipline) = match handle {
            DEFAULT_STREAM => (V::current_device()?, Discipline::Default),
            PER_THREAD_STREAM => (V::current_device()?, Discipline::Blocking),
            _ => {
                let mut flags = 0_u32;
                // SAFETY: the runtime checks the handle, and writes one `unsigned`.
                succeeded(unsafe { V::own(Own::StreamFlags, &[handle, crate::entry::out(&mut flags)]) })?;
                let blocking = flags & NON_BLOCKING_FLAG == 0;
                (V::device_of(handle)?, if blocking { Discipline::Blocking } else { Discipline::InOrder })
            }
        };
        let key = QueueKey { device, handle: unique };
        V::tracker().books().timeline.declare(key, discipline);
        if handle == PER_THREAD_STREAM {
            V::uses_own_stream(unique);
        }
        Some(Stream { handle, key })
    }

    fn begin_capture<V: Vendor>(&self) -> usize {
        let (_, stream) = self.handles(self.args[0]);
        // Noted first, and under the lock that the adapter's queries hold, so that none overlaps the capture.
        HAS_CAPTURED.store(true, Relaxed);
        let is_new = V::tracker().books().timer.captures.insert(stream);
        let result = self.forward();
        if is_new && status(result) != SUCCESS {
            V::tracker().books().timer.captures.remove(&stream);
        }
        result
    }

    fn end_capture<V: Vendor>(&self) -> usize {
        let result = self.forward();
        if !STILL_CAPTURING.contains(&status(result)) {
            V::tracker().books().timer.captures.remove(&self.handles(self.args[0]).1);
        }
        result
    }

    /// Libraries retain and release the context around single copies, and only the driver knows who else holds it.
    fn release<V: Vendor>(&self) -> usize {
        // No other thread may use an event of ours that the call destroys.
        let mut books = V::tracker().books();
        books.catch_up(self.call, V::current_device());
        let result = self.forward();
        if status(result) == SUCCESS && !V::has_primary_context(self.args[0]) {
            books.timer.forget_events();
            warn_if_lost(books.abandon(|_| true));
        }
        result
    }

    fn before_destroying_stream<V: Vendor>(&self) -> Option<usize> {
        let stream = self.args[0];
        if !V::EVENTS_OUTLIVE_STREAMS {
            leave_stream::<V>(Some(self.call), stream);
        }
        Some(self.on_success(|| _ = V::tracker().books().timer.captures.remove(&stream)))
    }
}

/// Stops using the events that were recorded on a stream which is about to end.
fn leave_stream<V: Vendor>(call: Option<&DeviceCall>, stream: usize) {
    let mut books = V::tracker().books();
    call.inspect(|&call| books.catch_up(call, V::current_device()));
    warn_if_lost(books.abandon(|key| key.handle == stream));
    books.timer.forget_stream(stream);
}

fn warn_if_lost(had_work: bool) {
    if had_work {
        causal_engine::host::warn(
            "The program ends streams or contexts that still have work, which then cannot be timed. Gains that depend on \
             that work are unreliable: synchronise a stream before it, its thread or its context ends.",
        );
    }
}

fn succeeded(status: Option<i32>) -> Option<()> {
    (status? == SUCCESS).then_some(())
}
