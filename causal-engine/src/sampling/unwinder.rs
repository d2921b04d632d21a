//! Walks a stack without frame pointers, so that time inside a library belongs to the line that called it.
//!
//! It reads the unwind tables where the dynamic loader mapped them, and so needs no list of its own to be kept up to
//! date, and no allocation, when the program loads a library.

use super::cfi::{self, Rule};
use super::modules::{self, Sort};
use crate::os::objects::{self, Object};
use crate::os::{self, stack::Registers};
use crate::shared::{Frame, Shared};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// More frames than fit in a stack of 8 MiB.
const MAX_DEPTH: usize = 1 << 19;

/// Each slot holds a rule, and the rule XORed with its frame, so that a torn pair matches nothing.
static RULES: [(AtomicU64, AtomicU64); 8192] = [const { (AtomicU64::new(0), AtomicU64::new(0)) }; 8192];

fn rule_for(object: &Object, frame: Frame, address: u64) -> Rule {
    let (check, stored) = &RULES[crate::mix(0, frame.0) as usize % RULES.len()];
    let word = stored.load(Relaxed);
    Rule::unpack(word).filter(|_| check.load(Relaxed) ^ word == frame.0).unwrap_or_else(|| {
        let rule = cfi::rule_at(object, address).unwrap_or(Rule::GUESS);
        stored.store(rule.pack(), Relaxed);
        check.store(rule.pack() ^ frame.0, Relaxed);
        rule
    })
}

/// Reads words without ever faulting.
struct Memory {
    /// The part of the thread's stack that is in use.
    live: Range<u64>,
    /// The last page outside it that proved readable: coroutines and signal handlers have stacks of their own.
    proven_page: u64,
}

impl Memory {
    fn word(&mut self, address: u64) -> Option<u64> {
        if !address.is_multiple_of(8) {
            return None;
        }
        let page = address / os::PAGE as u64;
        if !self.live.contains(&address) && page != self.proven_page {
            os::is_readable(address).then_some(())?;
            self.proven_page = page;
        }
        // SAFETY: the address is aligned, and in live stack or in a page that the kernel has just read.
        Some(unsafe { (address as *const u64).read_volatile() })
    }

    /// A caller's frame lies above, unless this one `may_switch` stacks.
    fn caller(&mut self, at: Registers, rule: Rule, may_switch: bool) -> Option<Registers> {
        let (sp, bp_at) = match rule {
            Rule::End => return None,
            Rule::FromSp { offset, saved_bp } => Self::saved_below(at.sp.checked_add(offset.into())?, saved_bp),
            Rule::FromBp { offset, saved_bp } => Self::saved_below(at.bp.checked_add(offset.into())?, saved_bp),
            Rule::Realigned { below } => (self.word(at.bp.checked_sub(below.into())?)?, Some(at.bp)),
            Rule::Stub => (at.sp.checked_add(if at.ip % 16 >= 11 { 16 } else { 8 })?, None),
            Rule::Signal => {
                let registers = at.sp.checked_add(std::mem::offset_of!(libc::ucontext_t, uc_mcontext) as u64)?;
                let mut register = |index: libc::c_int| self.word(registers.wrapping_add(8 * index as u64));
                return Some(Registers {
                    ip: register(libc::REG_RIP)?,
                    sp: register(libc::REG_RSP)?,
                    bp: register(libc::REG_RBP)?,
                });
            }
        };
        let has_switched = may_switch && sp < at.sp;
        // In an epilogue the tables may still place `bp` in a slot that has been popped.
        let bp = match bp_at.filter(|&address| address >= at.sp || has_switched) {
            Some(address) => self.word(address)?,
            None => at.bp,
        };
        (sp > at.sp || has_switched).then_some(Registers { ip: self.word(sp.checked_sub(8)?)?, sp, bp })
    }

    fn saved_below(sp: u64, distance: u16) -> (u64, Option<u64>) {
        (sp, sp.checked_sub(distance.into()).filter(|_| distance != 0))
    }
}

/// Hands `visit` each frame from `at` outwards, with its module's sort and its stack pointer. A caller's frame is an
/// address within its call instruction. `stack` is the calling thread's, or empty. False if there were too many.
pub fn unwind(shared: &Shared, mut at: Registers, stack: Range<u64>, mut visit: impl FnMut(Frame, Sort, u64)) -> bool {
    let mut memory =
        Memory { live: if stack.contains(&at.sp) { at.sp..stack.end } else { 0..0 }, proven_page: u64::MAX };
    let mut module: Option<(Object, (usize, Sort))> = None;
    let mut address = at.ip;
    for _ in 0..MAX_DEPTH {
        if !module.as_ref().is_some_and(|(object, _)| object.span.contains(&address)) {
            module = objects::find(address)
                .and_then(|object| modules::identify(shared, &object).map(|known| (object, known)));
        }
        let rule = module.as_ref().map_or(Rule::GUESS, |(object, (index, sort))| {
            let frame = Frame::new(*index, address.wrapping_sub(object.bias));
            visit(frame, *sort, at.sp);
            rule_for(object, frame, address)
        });
        if module.is_none() {
            visit(Frame::GENERATED, Sort::Working, at.sp);
        }
        // A guessed caller may be any stale address, also one in a library that is being unmapped.
        if module.is_none() && objects::is_unloading() {
            return true;
        }
        // The profiler's own library lends stacks to goroutines.
        let is_ours = module.as_ref().is_some_and(|(object, _)| object.span.contains(&(&raw const RULES as u64)));
        let Some(caller) = memory.caller(at, rule, is_ours).filter(|caller| caller.ip != 0) else { return true };
        address = if rule == Rule::Signal { caller.ip } else { caller.ip - 1 };
        at = caller;
    }
    false
}
