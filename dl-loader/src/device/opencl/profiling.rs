//! Turns profiling on for every queue, and hides that from a program that did not ask for it.

use super::table::clGetEventInfo;
use super::{QUEUE_PROPERTIES, SUCCESS, info};
use crate::entry::{Args, Entry, status};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

const PROFILING_FLAG: usize = 2;
const QUEUE_PROPERTIES_ARRAY: usize = 0x1098;
const EVENT_COMMAND_QUEUE: usize = 0x11D0;
const PROFILING_INFO_NOT_AVAILABLE: i32 = -7;
const INVALID_VALUE: i32 = -30;

/// The queues whose profiling is hidden, each with the list of properties that the program gave, terminator included.
///
/// Events outlive their queue's release, so an entry stays until another queue gets the same handle.
fn hidden() -> MutexGuard<'static, BTreeMap<usize, Vec<usize>>> {
    static HIDDEN: Mutex<BTreeMap<usize, Vec<usize>>> = Mutex::new(BTreeMap::new());
    causal_engine::os::recovery::lock(&HIDDEN)
}

pub fn create_queue(entry: &Entry, args: &Args) -> usize {
    create(entry, args, (args[2] & PROFILING_FLAG == 0).then_some(args[2] | PROFILING_FLAG), Vec::new())
}

pub fn create_queue_with_properties(entry: &Entry, args: &Args) -> usize {
    let list = args[2] as *const usize;
    let mut given = Vec::new();
    if !list.is_null() {
        // SAFETY: the list is pairs of a name and a value, ended by a zero name.
        unsafe {
            let pairs = (0..).take_while(|pair| *list.add(2 * pair) != 0).count();
            given.extend_from_slice(std::slice::from_raw_parts(list, 2 * pairs + 1));
        }
    }
    let mut pairs = given.as_chunks::<2>().0.to_vec();
    let flags = pairs.iter().position(|&[name, _]| name == QUEUE_PROPERTIES).map_or(0, |index| pairs.remove(index)[1]);
    pairs.extend([[QUEUE_PROPERTIES, flags | PROFILING_FLAG], [0, 0]]);
    create(entry, args, (flags & PROFILING_FLAG == 0).then_some(pairs.as_ptr() as usize), given)
}

/// `with_profiling` replaces the program's properties, unless they have it already or the runtime refuses.
fn create(entry: &Entry, args: &Args, with_profiling: Option<usize>, given: Vec<usize>) -> usize {
    if let Some(properties) = with_profiling {
        let mut args = *args;
        args[2] = properties;
        let queue = entry.forward(&args);
        if queue != 0 {
            hidden().insert(queue, given);
            return queue;
        }
    }
    let queue = entry.forward(args);
    hidden().remove(&queue);
    queue
}

pub fn queue_info(entry: &Entry, args: &Args) -> usize {
    let &[queue, name, size, value, size_needed, ..] = args;
    let Some(given) = hidden().get(&queue).cloned() else { return entry.forward(args) };
    let (value, size_needed) = (value as *mut usize, size_needed as *mut usize);
    match name as u32 as usize {
        QUEUE_PROPERTIES => {
            let result = entry.forward(args);
            if status(result) == SUCCESS && !value.is_null() {
                // SAFETY: the runtime has just written the flags there.
                unsafe { value.write_unaligned(value.read_unaligned() & !PROFILING_FLAG) };
            }
            result
        }
        // SAFETY: this form only asks whether the runtime knows the name.
        QUEUE_PROPERTIES_ARRAY if unsafe { entry.call(&[queue, name, 0, 0, 0]) }.map(status) == Some(SUCCESS) => {
            let bytes = size_of_val(given.as_slice());
            if !value.is_null() && size < bytes {
                return INVALID_VALUE as usize;
            }
            // SAFETY: each is null, or has the room that the program stated.
            unsafe {
                if !value.is_null() {
                    value.cast::<u8>().copy_from_nonoverlapping(given.as_ptr().cast(), bytes);
                }
                if !size_needed.is_null() {
                    size_needed.write_unaligned(bytes);
                }
            }
            SUCCESS as usize
        }
        _ => entry.forward(args),
    }
}

pub fn profiling_info(entry: &Entry, args: &Args) -> usize {
    let queue = info(&clGetEventInfo::ENTRY, args[0], EVENT_COMMAND_QUEUE);
    if queue.is_some_and(|queue| hidden().contains_key(&queue)) {
        PROFILING_INFO_NOT_AVAILABLE as usize
    } else {
        entry.forward(args)
    }
}
