//! Reduces an object's call frame information at one address to the rule for finding the caller.

use crate::os::objects::Object;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, Pointer, Register, RegisterRule, UnwindContext,
    UnwindContextStorage, UnwindSection, UnwindTableRow, X86_64,
};

/// Where the canonical frame address, the stack pointer just before the call, comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    /// This is the outermost frame.
    End,
    /// `sp + offset`. The caller's `bp` is `saved_bp` bytes below it, or untouched if that is 0.
    FromSp { offset: u32, saved_bp: u16 },
    /// `bp + offset`, likewise.
    FromBp { offset: u32, saved_bp: u16 },
    /// The word `below` bytes under `bp`: GCC's frames that realign the stack.
    Realigned { below: u16 },
    /// A lazy-binding stub, which has pushed a word in its last five bytes.
    Stub,
    /// The return from a signal handler, with the interrupted registers on the stack.
    Signal,
}

impl Rule {
    /// For code with no information: a conventional frame pointer.
    pub const GUESS: Rule = Rule::FromBp { offset: 16, saved_bp: 16 };

    pub fn pack(self) -> u64 {
        match self {
            Rule::End => 1,
            Rule::FromSp { offset, saved_bp } => 2 | u64::from(saved_bp) << 16 | u64::from(offset) << 32,
            Rule::FromBp { offset, saved_bp } => 3 | u64::from(saved_bp) << 16 | u64::from(offset) << 32,
            Rule::Realigned { below } => 4 | u64::from(below) << 16,
            Rule::Stub => 5,
            Rule::Signal => 6,
        }
    }

    pub fn unpack(word: u64) -> Option<Rule> {
        let (offset, saved_bp) = ((word >> 32) as u32, (word >> 16) as u16);
        Some(match word as u8 {
            1 => Rule::End,
            2 => Rule::FromSp { offset, saved_bp },
            3 => Rule::FromBp { offset, saved_bp },
            4 => Rule::Realigned { below: saved_bp },
            5 => Rule::Stub,
            6 => Rule::Signal,
            _ => return None,
        })
    }
}

struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 24];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// The rule at `address`, which is in `object`.
#[inline(never)]
pub(super) fn rule_at(object: &Object, address: u64) -> Option<Rule> {
    rule_in(|start| object.bytes_from(start), object.unwind_index, address)
}

/// The rule at `address`, from the tables whose index is at `unwind_index` in the memory that `bytes_from` reads.
#[inline(always)]
fn rule_in<'a>(bytes_from: impl Fn(u64) -> Option<&'a [u8]>, unwind_index: u64, address: u64) -> Option<Rule> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(unwind_index);
    let index = EhFrameHdr::new(bytes_from(unwind_index)?, LittleEndian).parse(&bases, 8).ok()?;
    let Pointer::Direct(start) = index.eh_frame_ptr() else { return None };
    let bases = bases.set_eh_frame(start);
    let bytes = bytes_from(start)?;
    let section = EhFrame::new(bytes, LittleEndian);
    let entry = index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()?;
    if entry.is_signal_trampoline() {
        return Some(Rule::Signal);
    }
    let mut context = UnwindContext::<usize, OnStack>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
    if row.register(X86_64::RA) != Some(RegisterRule::Offset(-8)) {
        return Some(Rule::End);
    }
    let saved_bp = match row.register(X86_64::RBP) {
        Some(RegisterRule::Offset(offset)) => u16::try_from(offset.wrapping_neg()).ok()?,
        _ => 0,
    };
    Some(match *row.cfa() {
        CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => {
            Rule::FromSp { offset: offset.try_into().ok()?, saved_bp }
        }
        CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
            Rule::FromBp { offset: offset.try_into().ok()?, saved_bp }
        }
        CfaRule::RegisterAndOffset { .. } => Rule::End,
        CfaRule::Expression(expression) => match *bytes.get(expression.offset..)?.get(..expression.length)? {
            // DW_OP_breg6 with a one-byte negative offset, DW_OP_deref
            [0x76, offset @ 0x40..0x80, 0x06] => Rule::Realigned { below: 0x80 - u16::from(offset) },
            // DW_OP_breg7 8, DW_OP_breg16 0, and arithmetic on the low bits of that
            [0x77, 0x08, 0x80, 0x00, ..] => Rule::Stub,
            _ => Rule::End,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mix;
    use crate::os::objects;

    /// `gimli` has assertions of its own, and no table may trip one.
    #[test]
    fn damaged_tables_give_a_rule_or_none_and_never_panic() {
        const OFTEN_SPECIAL: [u8; 8] = [0, 0x0a, 0x0b, 0x0f, 0x10, 0x7f, 0x80, 0xff];
        objects::refresh();
        let libc = objects::find(libc::getpid as *const () as u64).unwrap();
        let whole = libc.bytes_from(libc.unwind_index).unwrap();
        let entries = u32::from_le_bytes(whole[8..12].try_into().unwrap()) as usize;
        let (mut found, mut state) = (0, 1);
        let mut below = |bound: usize| {
            state = mix(state, 1);
            state as usize % bound
        };
        for round in 0..600 {
            let mut bytes = whole.to_vec();
            // Every entry depends on the index's header, or on the first of the common entries that follow the index.
            let shared = if round % 4 == 0 { below(12) } else { 12 + 8 * entries + below(128) };
            for place in (0..whole.len() / 50).map(|_| below(whole.len())).chain([shared]).collect::<Vec<_>>() {
                bytes[place] = if below(2) == 0 { OFTEN_SPECIAL[below(8)] } else { below(256) as u8 };
            }
            let bytes_from = |start: u64| bytes.get(start.checked_sub(libc.unwind_index)? as usize..);
            for _ in 0..200 {
                let address = libc.span.start + below((libc.unwind_index - libc.span.start) as usize) as u64;
                found += usize::from(rule_in(bytes_from, libc.unwind_index, address).is_some());
            }
        }
        assert!(found > 10_000, "the damage is too harsh to reach the instructions: {found}");
    }
}
