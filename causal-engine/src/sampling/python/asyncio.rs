//! Tells why an event loop's thread reads the clock, from the frames of asyncio that it is in.

use super::Interpreter;
use super::code::is_function;
use super::frames::Walk;
use super::layout::{BASE_TYPE, FLOAT, TYPE};
use super::memory::Memory;
use crate::motion::Purpose;
use crate::{Nanos, SECOND};

const LOOP: &[u8] = b"/asyncio/base_events.py";
const SLEEP: (&[u8], &[u8]) = (b"/asyncio/tasks.py", b"sleep");

/// The purpose of the calling thread's reading.
#[inline(never)]
pub(crate) fn purpose_of_reading() -> Purpose {
    Walk::of_this_thread().and_then(purpose).unwrap_or(Purpose::Other)
}

fn purpose(mut walk: Walk) -> Option<Purpose> {
    let python = super::interpreter()?;
    // SAFETY: any thread may call it at any time. One that is waiting for the GIL reads the clock for that wait.
    (unsafe { (python.holds_gil)() } != 0).then_some(())?;
    let is = |walk: &mut Walk, code, (file, name): (&[u8], &[u8])| is_function(python, walk.memory(), code, file, name);
    let (frame, reader) = walk.next_raw()?;
    if is(&mut walk, reader, SLEEP) {
        return Some(Purpose::ForeignSleep(delay(python, walk.memory(), frame, 0)?));
    }
    is(&mut walk, reader, (LOOP, b"time")).then_some(())?;
    let (frame, caller) = walk.next_raw()?;
    if is(&mut walk, caller, (LOOP, b"_run_once")) {
        return Some(Purpose::Turn);
    }
    // Each of these adds one of its arguments to the reading, and does nothing else with it.
    let argument = if is(&mut walk, caller, (LOOP, b"call_later")) {
        1
    } else {
        is(&mut walk, caller, (b"/asyncio/timeouts.py", b"timeout")).then_some(0)?
    };
    let delay = delay(python, walk.memory(), frame, argument)?;
    Some(Purpose::Timer { delay, is_sleep: walk.next_raw().is_some_and(|(_, code)| is(&mut walk, code, SLEEP)) })
}

/// An argument in seconds that is a `float`, or of a subclass such as NumPy's. A whole number is too long to matter.
fn delay(python: &Interpreter, memory: &mut Memory, frame: u64, argument: u64) -> Option<Nanos> {
    // A reference may have tags in its low bits.
    let object = memory.word(frame, python.layout.locals + 8 * argument)? & !7;
    let class = memory.word(object, TYPE as u64)?;
    (class == python.float_type || memory.word(class, BASE_TYPE)? == python.float_type).then_some(())?;
    Some((f64::from_bits(memory.word(object, FLOAT)?) * SECOND as f64) as Nanos)
}
