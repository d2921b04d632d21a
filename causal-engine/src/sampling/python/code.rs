//! From a code object and an instruction to a frame that is the same in every process.
//!
//! Nothing is remembered by address, since a code object's may soon be another's.

use super::layout::{self, Instruction};
use super::memory::Memory;
use super::{Interpreter, lines};
use crate::shared::{Frame, Shared};

/// A longer path or name loses its end.
const LONGEST: (usize, usize) = (1024, 256);
/// No table of lines is longer, unless the length is garbage.
const LONGEST_TABLE: u64 = 1 << 22;

/// Nothing unless `code` is a code object. `instruction` is what the frame had of [`Instruction`].
#[inline(never)]
pub(super) fn frame_of(
    python: &Interpreter,
    shared: &Shared,
    memory: &mut Memory,
    code: u64,
    instruction: u64,
) -> Option<Frame> {
    let (layout, object) = (python.layout, memory.record::<144>(code)?);
    (object.word(layout::TYPE)? == python.code_type).then_some(())?;
    // Code that begins at no line is the interpreter's own, such as what checks the result of `__init__`.
    let (first_line, table) = (object.integer(layout.first_line).filter(|&line| line > 0)?, object.word(layout.lines)?);
    let length = memory.word(table, layout::LENGTH as u64)?.min(LONGEST_TABLE);
    let table = memory.bytes(table.checked_add(layout::BYTES)?, length);
    // A frame that has not begun is one before its first instruction.
    let line = match layout.instruction {
        Instruction::Index(_) => lines::by_pairs(table, first_line, (instruction as i32).max(0) as u64),
        Instruction::Pointer { start, .. } => {
            let offset = instruction.wrapping_sub(code.wrapping_add(start)).cast_signed();
            lines::by_entries(table, first_line, (offset >= -2).then_some(offset.max(0) as u64 / 2)?)
        }
    }?;
    let (mut file, mut name) = ([0; LONGEST.0], [0; LONGEST.1]);
    let file = text(python, memory, object.word(layout.file)?, &mut file)?;
    let name = text(python, memory, object.word(layout.name)?, &mut name)?;
    Some(Frame::python(shared.python_code(file, name, first_line.cast_unsigned())?, line.max(1).cast_unsigned()))
}

/// A `str` as UTF-8. It has one, two or four bytes for each character.
fn text<'a>(python: &Interpreter, memory: &mut Memory, address: u64, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    const COMPACT: u8 = 32;
    const ASCII: u8 = 64;
    let head = memory.record::<40>(address)?;
    let (length, state) = (head.word(layout::LENGTH)?.min(buffer.len() as u64), head.byte(layout::TEXT_STATE)?);
    let width = Some(state >> 2 & 7).filter(|width| matches!(width, 1 | 2 | 4) && state & COMPACT != 0)?;
    if state & ASCII != 0 {
        let text = buffer.get_mut(..length as usize)?;
        return memory.copy(address.checked_add(python.layout.text.0)?, text).map(|()| &*text);
    }
    let (mut bytes, mut used) =
        (memory.bytes(address.checked_add(python.layout.text.1)?, length * u64::from(width)), 0);
    for _ in 0..length {
        let point = (0..width).try_fold(0u32, |point, place| Some(point | u32::from(bytes.next()?) << (8 * place)))?;
        let mut encoded = [point as u8; 4];
        // Python keeps a path's bytes that are no UTF-8 as surrogates, whose low bits they are.
        let count = char::from_u32(point).map_or(1, |letter| letter.encode_utf8(&mut encoded).len());
        used += buffer.iter_mut().skip(used).zip(encoded).take(count).map(|(slot, byte)| *slot = byte).count();
    }
    buffer.get(..used)
}
