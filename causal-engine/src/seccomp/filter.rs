//! Runs a classic BPF program on a system call of which only some arguments are known. Arithmetic only.

use libc::{c_long, sock_filter};

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
/// A filter that takes more steps than this to follow is taken to forbid the call.
const MOST_STEPS: u32 = 100_000;
/// So is one that branches more often on what is not known.
const MOST_BRANCHES: u32 = 64;

/// A system call.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Its number.
    pub number: c_long,
    /// The indices and values of the arguments that are always the same.
    pub known: &'static [(usize, i32)],
}

impl Call {
    /// The word at `offset` of `struct seccomp_data`.
    fn word(&self, offset: u32) -> Option<u32> {
        let argument = |index: u32| self.known.iter().find(|(known, _)| *known == index as usize).map(|known| known.1);
        match offset {
            0 => Some(self.number as u32),
            4 => Some(AUDIT_ARCH_X86_64),
            16.. => argument(offset / 8 - 2).map(|value| if offset.is_multiple_of(8) { value as u32 } else { 0 }),
            _ => None,
        }
    }
}

/// Whether `filter` lets the call through, whatever its other arguments are.
pub fn allows(filter: &[sock_filter], call: &Call) -> bool {
    follow(filter, call, None, 0, &mut 0)
}

/// `value` is the accumulator. The other registers are taken to be unknown.
fn follow(mut rest: &[sock_filter], call: &Call, mut value: Option<u32>, branches: u32, steps: &mut u32) -> bool {
    use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_IMM, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_K};
    while let Some((&sock_filter { code, jt, jf, k }, after)) = rest.split_first().filter(|_| *steps < MOST_STEPS) {
        let (class, detail) = (u32::from(code) & 7, u32::from(code) & !7);
        let skip = |count: u32| after.get(count as usize..).unwrap_or_default();
        (rest, *steps) = (after, *steps + 1);
        match (class, detail) {
            (libc::BPF_RET, _) => {
                let action = if detail == BPF_K { Some(k) } else { value }.map(|it| it & libc::SECCOMP_RET_ACTION_FULL);
                return matches!(action, Some(libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG));
            }
            (libc::BPF_LD, BPF_ABS) => value = call.word(k),
            (libc::BPF_LD, BPF_IMM) => value = Some(k),
            (BPF_ALU, BPF_AND) => value = value.map(|value| value & k).or((k == 0).then_some(0)),
            (BPF_JMP, BPF_JA) => rest = skip(k),
            (BPF_JMP, _) => {
                let holds = value.and_then(|value| match detail {
                    BPF_JEQ => Some(value == k),
                    BPF_JGT => Some(value > k),
                    BPF_JGE => Some(value >= k),
                    BPF_JSET => Some(value & k != 0),
                    _ => None,
                });
                if holds.is_none()
                    && !(branches < MOST_BRANCHES && follow(skip(jt.into()), call, value, branches + 1, steps))
                {
                    return false;
                }
                rest = skip(if holds == Some(true) { jt } else { jf }.into());
            }
            (libc::BPF_LDX | libc::BPF_ST | libc::BPF_STX, _) => {}
            _ => value = None,
        }
    }
    false
}
