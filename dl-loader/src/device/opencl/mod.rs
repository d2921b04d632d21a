//! OpenCL, through the functions of its ICD loader.

mod profiling;
mod table;
mod timer;

pub use table::ENTRIES;

use super::{set_up, transfer, warn_unmodelled};
use crate::entry::{Args, Entry, out, status};
use causal_engine::device::{Awaited, Discipline, Host, QueueKey, Request, Tracker, Work};
use causal_engine::host::{DeviceCall, Kernel};
use causal_engine::shared::Sort;
use std::sync::LazyLock;
use timer::{EventTimer, Probe};

const SUCCESS: i32 = 0;
/// `CL_PLATFORM_NOT_FOUND_KHR`, which an ICD loader with no driver returns.
const NO_PLATFORM: i32 = -1001;
const QUEUE_DEVICE: usize = 0x1091;
const QUEUE_PROPERTIES: usize = 0x1093;
const OUT_OF_ORDER_FLAG: u64 = 1;
const KERNEL_FUNCTION_NAME: usize = 0x1190;
const EXECUTION_STATUS: usize = 0x11D3;
const COMPLETE: i32 = 0;
const RUNNING: i32 = 1;

static TRACKER: LazyLock<Tracker<Kernel, EventTimer>> = LazyLock::new(|| Tracker::new(EventTimer::default()));
static KERNEL_INFO: Entry = Entry::unwrapped(c"clGetKernelInfo");

/// A call that enqueues work.
#[derive(Clone, Copy)]
struct Command {
    /// `None` for the kernel in word 1.
    name: Option<&'static str>,
    /// The word that says whether the call blocks.
    blocking: Option<usize>,
    /// The word with the length of the wait list. The list and the place for the new event follow it.
    list: usize,
}

/// What a wrapped function does.
#[derive(Clone, Copy)]
enum Role {
    SetUp,
    /// The same for a call that returns a handle.
    Create,
    CreateQueue,
    CreateQueueWithProperties,
    QueueInfo,
    ProfilingInfo,
    Enqueue(Command),
    /// The same for a call that returns an address.
    Map(Command),
    /// Marks the work before it, which later work waits for if it `holds`. The words are those of its list and event.
    Mark {
        holds: bool,
        list: Option<usize>,
        event: Option<usize>,
    },
    Flush,
    Finish,
    WaitForEvents,
    EventInfo,
    CreateUserEvent,
    Callback,
    Unmodelled,
}

impl Role {
    fn returns_status(self) -> bool {
        !matches!(
            self,
            Self::Create | Self::CreateQueue | Self::CreateQueueWithProperties | Self::Map(_) | Self::CreateUserEvent
        )
    }
}

#[inline(never)]
fn intercept(entry: &Entry, role: &Role, args: &Args) -> usize {
    if entry.real().is_none() {
        return if role.returns_status() { NO_PLATFORM as usize } else { 0 };
    }
    DeviceCall::enter().and_then(|call| follow(&call, entry, *role, args)).unwrap_or_else(|| entry.forward(args))
}

/// Makes the call and follows it on the timeline. `None` if it cannot be followed, and has not been made.
fn follow(call: &DeviceCall, entry: &Entry, role: Role, args: &Args) -> Option<usize> {
    Some(match role {
        Role::Enqueue(_)
        | Role::Map(_)
        | Role::Mark { .. }
        | Role::Flush
        | Role::Finish
        | Role::WaitForEvents
        | Role::EventInfo
            if call.is_dormant() =>
        {
            entry.forward(args)
        }
        Role::SetUp | Role::Create => set_up(call, entry, args),
        Role::CreateQueue => profiling::create_queue(entry, args),
        Role::CreateQueueWithProperties => profiling::create_queue_with_properties(entry, args),
        Role::QueueInfo => profiling::queue_info(entry, args),
        Role::ProfilingInfo => profiling::profiling_info(entry, args),
        Role::Enqueue(command) => enqueue(call, entry, args, command, |result| status(result) == SUCCESS)?,
        Role::Map(command) => enqueue(call, entry, args, command, |address| address != 0)?,
        Role::Mark { holds, list, event } => mark(entry, args, holds, list, event)?,
        Role::Flush => {
            let queue = queue(args[0])?;
            TRACKER.books().timeline.flush(queue, call.moment());
            entry.forward(args)
        }
        Role::Finish => wait(call, entry, args, Awaited::Queue(queue(args[0])?)),
        Role::WaitForEvents => wait(call, entry, args, Awaited::Events(wait_list(args, 0))),
        Role::EventInfo if args[1] as u32 as usize == EXECUTION_STATUS && args[3] != 0 => poll(call, entry, args),
        Role::EventInfo => return None,
        Role::CreateUserEvent => {
            warn_unmodelled(call, entry);
            let event = entry.forward(args);
            TRACKER.books().timeline.forget_event(event);
            event
        }
        Role::Callback | Role::Unmodelled => {
            warn_unmodelled(call, entry);
            if matches!(role, Role::Callback) {
                TRACKER.books().show_all_work();
            }
            return None;
        }
    })
}

fn enqueue(
    call: &DeviceCall,
    entry: &Entry,
    args: &Args,
    command: Command,
    succeeded: fn(usize) -> bool,
) -> Option<usize> {
    let queue = queue(args[0])?;
    let blocked = command.blocking.is_some_and(|index| args[index] as u32 != 0);
    let transfer = command.name.and_then(|name| transfer(call, name, Some(queue)));
    let (after, blocking) = (wait_list(args, command.list), transfer.filter(|_| blocked));
    let mut launch = TRACKER.launch(call, Request { queue, after, blocking, shape: None, overlaps: false });

    let (mut args, mut own_event) = (*args, 0_usize);
    let place = &mut args[command.list + 2];
    let program_wants_event = *place != 0;
    if !program_wants_event && launch.is_timed() {
        *place = out(&mut own_event);
    }
    let place = *place as *const usize;
    let (result, enqueued) = launch.call(|| entry.forward(&args));
    if !succeeded(result) {
        launch.cancel();
        return Some(result);
    }

    // SAFETY: the call succeeded, so it wrote an event wherever it was given a place.
    let event = unsafe { place.as_ref() }.copied();
    let probe =
        event.filter(|_| launch.is_timed()).map(|event| Probe::new(event, program_wants_event, queue.device, enqueued));
    let kernel = if command.name.is_some() {
        transfer
    } else {
        Kernel::launched(call, &kernel_name(args[1]), Sort::Kernel, Some(queue))
    };
    launch.finish(Work { kernel, probe, blocked, event: event.filter(|_| program_wants_event) });
    Some(result)
}

fn mark(entry: &Entry, args: &Args, holds: bool, list: Option<usize>, event: Option<usize>) -> Option<usize> {
    let queue = queue(args[0])?;
    let after = list.map_or(&[][..], |list| wait_list(args, list));
    let in_order = properties(args[0])? & OUT_OF_ORDER_FLAG == 0;
    let result = entry.forward(args);
    if status(result) == SUCCESS {
        let timeline = &mut TRACKER.books().timeline;
        if holds || in_order {
            timeline.hold(queue, if after.is_empty() { Awaited::Queue(queue) } else { Awaited::Events(after) });
        }
        // SAFETY: the call succeeded, so it wrote an event if it was given a place.
        if let Some(&event) = event.and_then(|index| unsafe { (args[index] as *const usize).as_ref() }) {
            timeline.record(event, queue, after);
        }
    }
    Some(result)
}

fn wait(call: &DeviceCall, entry: &Entry, args: &Args, awaited: Awaited) -> usize {
    let mut result = 0;
    TRACKER.wait(call, awaited, || {
        result = entry.forward(args);
        status(result) == SUCCESS
    });
    result
}

fn poll(call: &DeviceCall, entry: &Entry, args: &Args) -> usize {
    let (mut result, state) = (0, args[3] as *mut i32);
    let too_early = TRACKER.poll(call, Awaited::Events(&args[..1]), || {
        result = entry.forward(args);
        // SAFETY: the call succeeded, so it wrote one `cl_int` there.
        let state = (status(result) == SUCCESS).then(|| unsafe { state.read_unaligned() })?;
        (state >= COMPLETE).then_some(state == COMPLETE)
    });
    if too_early {
        // SAFETY: as above.
        unsafe { state.write_unaligned(RUNNING) };
    }
    result
}

/// The events whose number is in the word at `index`.
fn wait_list(args: &Args, index: usize) -> &[usize] {
    let (count, events) = (args[index] as u32 as usize, args[index + 1] as *const usize);
    // SAFETY: the program passes that many events, which last for the call, or null.
    if events.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(events, count) } }
}

/// Asks the runtime about a queue. `None` if it is not one.
fn queue(handle: usize) -> Option<QueueKey> {
    let key = QueueKey { device: info(&table::clGetCommandQueueInfo::ENTRY, handle, QUEUE_DEVICE)?, handle };
    let in_order = properties(handle)? & OUT_OF_ORDER_FLAG == 0;
    TRACKER.books().timeline.declare(key, if in_order { Discipline::InOrder } else { Discipline::Unordered });
    Some(key)
}

fn properties(queue: usize) -> Option<u64> {
    info(&table::clGetCommandQueueInfo::ENTRY, queue, QUEUE_PROPERTIES)
}

/// One number from a `clGet…Info` function.
fn info<T: Default + Copy>(query: &Entry, object: usize, name: usize) -> Option<T> {
    let mut value = T::default();
    // SAFETY: the object is the program's or a retained one, and the runtime writes no more than the given size.
    let result = unsafe { query.call(&[object, name, size_of::<T>(), out(&mut value), 0]) }?;
    (status(result) == SUCCESS).then_some(value)
}

fn kernel_name(kernel: usize) -> Vec<u8> {
    let mut size = 0_usize;
    // SAFETY: the kernel has just been accepted, and the runtime writes no more than the given size.
    unsafe {
        KERNEL_INFO.call(&[kernel, KERNEL_FUNCTION_NAME, 0, 0, out(&mut size)]);
        let mut name = vec![0_u8; size];
        KERNEL_INFO.call(&[kernel, KERNEL_FUNCTION_NAME, size, name.as_mut_ptr() as usize, 0]);
        name.pop();
        name
    }
}
