//! Makes room for a jump in a function: picks the instructions to replace, and rewrites them to run elsewhere.

use super::flow::Flow;
use causal_engine::shared::Link;
use iced_x86::{Code, ConstantOffsets, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The length of a jump.
const JUMP: u64 = 5;
/// So many instructions near the one that was meant are tried in its place.
const MOST_TRIED: usize = 128;

/// Instructions that a jump can replace, and code that does the same anywhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detour {
    /// The first instruction's address.
    pub address: u64,
    /// Their bytes.
    pub original: Vec<u8>,
    /// The code, which ends by jumping back.
    pub moved: Vec<u8>,
    /// Its distances to the binary's addresses.
    pub links: Vec<Link>,
    /// Where in it a visit is counted.
    pub counts_at: u8,
}

impl Detour {
    /// The addresses that it takes up.
    pub fn span(&self) -> Range<u64> {
        self.address..self.address + self.original.len() as u64
    }

    /// Adds an instruction that ends in a distance to `to`.
    fn link(&mut self, opening: &[u8], to: u64) {
        self.moved.extend(opening);
        let field = self.moved.len() as u8;
        self.moved.extend([0; 4]);
        self.links.push(Link { field, end: field + 4, to });
    }

    /// Adds the next instruction, unless it cannot run elsewhere.
    fn push(&mut self, Decoded { instruction, bytes, offsets }: &Decoded) -> Option<()> {
        let target = instruction.near_branch_target();
        match instruction.flow_control() {
            // An indirect branch must go on finding its landing mark.
            _ if instruction.mnemonic() == Mnemonic::Endbr64 => return None,
            FlowControl::Next | FlowControl::Return | FlowControl::IndirectBranch => {
                let start = self.moved.len();
                self.moved.extend(*bytes);
                self.links.extend(instruction.is_ip_rel_memory_operand().then(|| Link {
                    field: (start + offsets.displacement_offset()) as u8,
                    end: self.moved.len() as u8,
                    to: instruction.ip_rel_memory_address(),
                }));
            }
            FlowControl::UnconditionalBranch if instruction.is_jmp_short_or_near() => self.link(&[0xe9], target),
            // The conditions are numbered from 1, in the order of their opcodes.
            FlowControl::ConditionalBranch if instruction.is_jcc_short_or_near() => {
                self.link(&[0x0f, 0x7f + instruction.condition_code() as u8], target);
            }
            FlowControl::Call if instruction.code() == Code::Call_rel32_64 => {
                // The callee returns to the function itself, where unwinding knows its way:
                // push rax; push rax; lea rax, [next]; mov [rsp + 8], rax; pop rax; jmp callee
                self.link(&[0x50, 0x50, 0x48, 0x8d, 0x05], instruction.next_ip());
                self.link(&[0x48, 0x89, 0x44, 0x24, 0x08, 0x58, 0xe9], target);
            }
            _ => return None,
        }
        Some(())
    }
}

struct Decoded<'a> {
    instruction: Instruction,
    bytes: &'a [u8],
    offsets: ConstantOffsets,
}

/// A function's instructions, with the padding that follows it.
pub struct Function<'a> {
    entry: u64,
    instructions: BTreeMap<u64, Decoded<'a>>,
    targets: BTreeSet<u64>,
    /// Whether `targets` has every place that a jump leads to.
    knows_all_targets: bool,
}

fn is_padding(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

impl<'a> Function<'a> {
    /// `is_whole` says that `pieces` are known to be all of its code. `gaps` belong to no function.
    pub fn new(pieces: &[(u64, &'a [u8])], gaps: &[(u64, &'a [u8])], is_whole: bool) -> Self {
        let decode = |&(address, code): &(u64, &'a [u8])| {
            let mut decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
            std::iter::from_fn(move || {
                let (start, instruction) = (decoder.position(), decoder.can_decode().then(|| decoder.decode())?);
                Some(Decoded {
                    instruction,
                    bytes: &code[start..decoder.position()],
                    offsets: decoder.get_constant_offsets(&instruction),
                })
            })
        };
        let padding = gaps.iter().flat_map(|gap| decode(gap).take_while(|decoded| is_padding(&decoded.instruction)));
        let instructions: BTreeMap<_, _> =
            pieces.iter().flat_map(decode).chain(padding).map(|decoded| (decoded.instruction.ip(), decoded)).collect();
        let with =
            |flow| instructions.values().map(|decoded| decoded.instruction).filter(move |it| it.flow_control() == flow);
        let jumps = with(FlowControl::ConditionalBranch).chain(with(FlowControl::UnconditionalBranch));
        let targets: BTreeSet<_> = jumps.map(|jump| jump.near_branch_target()).collect();
        // A jump out of the known code may lead to a cold piece, which may jump back anywhere.
        let is_closed = is_whole || targets.iter().all(|target| instructions.contains_key(target));
        let knows_all_targets = is_closed && with(FlowControl::IndirectBranch).next().is_none();
        Function { entry: pieces.first().map_or(0, |piece| piece.0), instructions, targets, knows_all_targets }
    }

    /// A detour that runs exactly as often as the instruction at `address`, and that `is_free` allows.
    pub fn detour_for(&self, address: u64, flow: &Flow, is_free: impl Fn(&Range<u64>) -> bool) -> Option<Detour> {
        let mut near: Vec<u64> = self.instructions.keys().copied().collect();
        near.sort_by_key(|at| at.abs_diff(address));
        near.truncate(MOST_TRIED);
        let possible =
            || near.iter().filter_map(|&at| self.detour_at(at, JUMP)).filter(|detour| is_free(&detour.span()));
        possible().find(|detour| flow.run_alike(address, detour.address)).or_else(|| {
            let mut leading_up =
                near.iter().filter_map(|&at| self.detour_up_to(at)).filter(|detour| is_free(&detour.span()));
            leading_up.find(|detour| flow.run_alike(address, detour.span().end))
        })
    }

    /// A detour of the instructions before `end`, which counts as it goes on there. That must be the only way to `end`,
    /// as it is to a bare `ret` after a loop.
    fn detour_up_to(&self, end: u64) -> Option<Detour> {
        (self.knows_all_targets && !self.targets.contains(&end) && end != self.entry).then_some(())?;
        let (&start, _) = self.instructions.range(..=end.checked_sub(JUMP)?).next_back()?;
        let detour = self.detour_at(start, end - start)?;
        let jump_back =
            detour.links.last().filter(|link| link.to == end && detour.moved[usize::from(link.field) - 1] == 0xe9)?;
        Some(Detour { counts_at: jump_back.field - 1, ..detour.clone() })
    }

    fn detour_at(&self, address: u64, length: u64) -> Option<Detour> {
        let mut detour = Detour { address, original: Vec::new(), moved: Vec::new(), links: Vec::new(), counts_at: 0 };
        let is_mark = |decoded: &Decoded| decoded.instruction.mnemonic() == Mnemonic::Endbr64;
        let is_prologue = self.instructions.range(self.entry.min(address)..address).all(|(_, it)| is_mark(it))
            && address >= self.entry;
        let mut has_left = false;
        while detour.span().end < address.checked_add(length)? {
            let at = detour.span().end;
            let decoded = self.instructions.get(&at)?;
            // Nothing may jump into the middle of the new jump.
            if at > address && (self.targets.contains(&at) || !(self.knows_all_targets || is_prologue)) {
                return None;
            }
            if has_left {
                is_padding(&decoded.instruction).then_some(())?
            } else {
                detour.push(decoded)?
            }
            has_left |=
                !matches!(decoded.instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch);
            detour.original.extend(decoded.bytes);
        }
        if !has_left {
            detour.link(&[0xe9], detour.span().end);
        }
        Some(detour)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detour(code: &[u8], gap: &[u8]) -> Option<Detour> {
        detour_for(0x100, code, gap)
    }

    fn detour_for(address: u64, code: &[u8], gap: &[u8]) -> Option<Detour> {
        let pieces = [(0x100, code)];
        let function = Function::new(&pieces, &[(0x100 + code.len() as u64, gap)], true);
        function.detour_for(address, &Flow::new(0x100, pieces.into_iter()), |_| true)
    }

    #[test]
    fn a_loop_at_the_start_is_left_alone_and_its_exit_counted() {
        // mov eax, edi; 1: dec eax; jnz 1b; mov eax, 1; ret
        let found = detour(&[0x89, 0xf8, 0xff, 0xc8, 0x75, 0xfc, 0xb8, 1, 0, 0, 0, 0xc3], &[]).unwrap();
        assert_eq!((found.address, &found.links[..]), (0x106, &[Link { field: 6, end: 10, to: 0x10b }][..]));
    }

    #[test]
    fn an_exit_that_has_no_room_is_counted_on_the_way_there() {
        // 1: inc rax; dec dword [rdi]; jnz 1b; ret
        let found = detour_for(0x107, &[0x48, 0xff, 0xc0, 0xff, 0x0f, 0x75, 0xf9, 0xc3], &[]).unwrap();
        assert_eq!(
            (found.span(), &found.moved[usize::from(found.counts_at)..]),
            (0x100..0x107, &[0xe9, 0, 0, 0, 0][..])
        );
    }

    #[test]
    fn a_short_branch_becomes_a_long_one() {
        // test edi, edi; je +3; inc rax; ret
        let found = detour(&[0x85, 0xff, 0x74, 0x03, 0x48, 0xff, 0xc0, 0xc3], &[]).unwrap();
        assert_eq!((&found.moved[..4], found.links[0].to), (&[0x85, 0xff, 0x0f, 0x84][..], 0x107));
    }

    #[test]
    fn a_bare_return_needs_padding_after_it() {
        assert_eq!(detour(&[0xc3], &[0xcc; 4]).unwrap().moved, [0xc3]);
        assert_eq!(detour(&[0xc3], &[0xcc, 0x55, 0x55, 0x55]), None);
    }
}
