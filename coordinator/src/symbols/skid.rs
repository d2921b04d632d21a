//! An interrupt waits for the instruction that holds the processor up, and so finds the next one. A sample just after a load, or a
//! division, belongs to that.

use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess};
use std::collections::BTreeSet;

/// The addresses in a function's `code` whose samples are the previous instruction's.
///
/// One that is jumped to has no single predecessor. And at a store, the time is likelier to be that of its own page fault.
pub fn landings(start: u64, code: &[u8]) -> BTreeSet<u64> {
    let (mut factory, mut found, mut jumped_to, mut may_stall) =
        (InstructionInfoFactory::new(), BTreeSet::new(), Vec::new(), false);
    for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
        let memory = factory.info(&instruction).used_memory();
        let only_stores = !memory.is_empty() && memory.iter().all(|used| used.access() == OpAccess::Write);
        found.extend((may_stall && !only_stores).then_some(instruction.ip()));
        jumped_to.push(instruction.near_branch_target());
        let divides = matches!(
            instruction.mnemonic(),
            Mnemonic::Div | Mnemonic::Idiv | Mnemonic::Divsd | Mnemonic::Vdivsd | Mnemonic::Sqrtsd | Mnemonic::Vsqrtsd
        );
        let loads = !only_stores && !memory.is_empty() && !instruction.is_stack_instruction();
        may_stall = (loads || divides) && instruction.flow_control() == FlowControl::Next;
    }
    jumped_to.iter().for_each(|target| _ = found.remove(target));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_gets_the_next_instructions_samples_unless_that_is_a_store_or_the_head_of_a_loop() {
        let (load, store, add, back) = ([0x48, 0x8b, 0x00], [0x48, 0x89, 0x03], [0x48, 0x01, 0xd8], [0x75, 0xfb]);
        let found = |code: &[&[u8]]| Vec::from_iter(landings(100, &code.concat()));
        assert_eq!(found(&[&add, &load, &load, &add, &add]), [106, 109]);
        assert_eq!(found(&[&load, &store, &add]), [0; 0]);
        assert_eq!(found(&[&load, &add, &back]), [0; 0]);
    }
}
