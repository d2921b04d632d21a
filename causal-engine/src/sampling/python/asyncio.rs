//! Tells why an event loop's thread reads the clock, from the frames of asyncio that it is in.

use super::Interpreter;
use super::code::is_function;
use super::frames::Walk;
use super::layout::{BASE_TYPE, FLOAT, TYPE};
use super::memory::Memory;
use crate::motion::Purpose;
use crate::{Nanos, SECOND};

const LOOP: &[u8] = b"/asyncio/base_events.py";

/// The purpose of the calling thread's reading.
#[inline(never)]
pub(crate) fn purpose_of_reading() -> Purpose {
    Walk::of_this_thread().and_then(purpose).unwrap_or(Purpose::Other)
}

fn purpose(mut walk: Walk) -> Option<Purpose> {
    let python = super::interpreter()?;
    let (_, reader) = walk.next_raw()?;
    is_function(python, walk.memory(), reader, LOOP, b"time").then_some(())?;
    let (frame, caller) = walk.next_raw()?;
    let mut is = |file, name| is_function(python, walk.memory(), caller, file, name);
    // Each of these adds its argument `delay` to the reading.
    let argument = if is(LOOP, b"_run_once") {
        return Some(Purpose::Turn);
    } else if is(LOOP, b"call_later") {
        1
    } else {
        is(b"/asyncio/timeouts.py", b"timeout").then_some(0)?
    };
    // A reference may have tags in its low bits.
    let delay = walk.memory().word(frame, python.layout.locals + 8 * argument)? & !7;
    let delay = seconds(python, walk.memory(), delay)?;
    let is_sleep = walk
        .next_raw()
        .is_some_and(|(_, code)| is_function(python, walk.memory(), code, b"/asyncio/tasks.py", b"sleep"));
    Some(Purpose::Timer { delay: (delay * SECOND as f64) as Nanos, is_sleep })
}

/// The value of a `float`, or of an object of a subclass such as NumPy's. A whole number is too long to matter.
fn seconds(python: &Interpreter, memory: &mut Memory, object: u64) -> Option<f64> {
    let class = memory.word(object, TYPE as u64)?;
    (class == python.float_type || memory.word(class, BASE_TYPE)? == python.float_type).then_some(())?;
    memory.word(object, FLOAT).map(f64::from_bits)
}
