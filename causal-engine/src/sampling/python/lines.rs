//! From an instruction to its line, by a code object's table. Instructions are counted in units of two bytes.
//!
//! One that has no line, such as the compiler's own clean-up, gets that of the instruction before it.

/// The table of 3.10: pairs of a length in bytes and a step in lines.
pub(super) fn by_pairs(mut table: impl Iterator<Item = u8>, first_line: i32, instruction: u64) -> Option<i32> {
    const NO_LINE: i8 = i8::MIN;
    let (mut line, mut end) = (first_line, 0);
    while end <= 2 * instruction {
        let (length, step) = (table.next()?, table.next()?.cast_signed());
        line = line.wrapping_add(if step == NO_LINE { 0 } else { step.into() });
        end += u64::from(length);
    }
    Some(line)
}

/// The later table. Only an entry's first byte has its top bit set, above four bits of form and three of length.
pub(super) fn by_entries(mut table: impl Iterator<Item = u8>, first_line: i32, instruction: u64) -> Option<i32> {
    let (mut line, mut end) = (first_line, 0);
    while end <= instruction {
        let head = table.find(|byte| byte & 0x80 != 0)?;
        line = line.wrapping_add(match head >> 3 & 15 {
            form @ 10..=12 => i32::from(form) - 10,
            13 | 14 => signed(&mut table)?,
            _ => 0,
        });
        end += u64::from(head & 7) + 1;
    }
    Some(line)
}

/// Six bits to a byte, lowest first, with the sign in the lowest of all.
fn signed(table: &mut impl Iterator<Item = u8>) -> Option<i32> {
    let mut number = 0u32;
    for shift in [0, 6, 12, 18, 24] {
        let byte = table.next()?;
        number |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            let size = (number >> 1).cast_signed();
            return Some(if number & 1 == 0 { size } else { -size });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_may_step_back_or_cover_nothing_or_have_no_line() {
        let table = [4, 1, 0, 127, 2, 3, 2, 0x80, 2, (-100i8).cast_unsigned()];
        let lines: Vec<_> = (0..6).map(|at| by_pairs(table.into_iter(), 10, at)).collect();
        assert_eq!(lines, [Some(11), Some(11), Some(141), Some(141), Some(41), None]);
    }

    #[test]
    fn every_form_of_entry_is_followed() {
        let (short, next_line, long, bare, none) =
            (0x80, 0x80 | 11 << 3, 0x80 | 14 << 3, 0x80 | 13 << 3, 0x80 | 15 << 3);
        let table = [short | 1, 0x12, next_line, 4, 9, long, 64 | 8, 3, 0, 1, 2, none, bare, 7];
        let lines: Vec<_> = (0..7).map(|at| by_entries(table.into_iter(), 10, at)).collect();
        assert_eq!(lines, [Some(10), Some(10), Some(11), Some(111), Some(111), Some(108), None]);
    }
}
