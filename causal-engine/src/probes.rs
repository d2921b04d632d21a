//! Patches loaded code so that it counts visits to the places that `--progress` names.
//!
//! A probe is a jump to a stub, which adds to a word of the thread's own and then runs the instructions that the jump
//! replaced. It changes no register, flag or live stack, and takes about a nanosecond. An object is patched before any
//! of its code has run.

use crate::counts::polled;
use crate::os::objects::{self, Object};
use crate::os::{self, tls};
use crate::shared::{Module, Recipe, Shared};
use crate::{MILLISECOND, notes, run, sampling};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

const JUMP: usize = 5;
/// Room for a stub.
const STUB: usize = 128;

/// Patches the object that holds `address`, if the run has probes for it and it has not been patched.
pub fn patch_object_at(address: u64) {
    let Some(shared) = run::shared().filter(|shared| shared.settings.has_probes.load(Relaxed) != 0) else { return };
    let Some(object) = objects::find(address) else { return };
    let Some((index, _)) = sampling::identify(shared, &object) else { return };
    shared.modules.get(index).inspect(|module| await_probes(shared, module));
    let mut recipes = shared.probes.of(index);
    recipes.retain(|recipe| {
        let code = object.bytes_from(object.bias.wrapping_add(recipe.at.file_address()));
        recipe.original.len() >= JUMP && code.is_some_and(|code| code.starts_with(&recipe.original))
    });
    if !recipes.is_empty() && apply(shared, &object, &recipes).is_none() {
        notes::warn(
            "A process could not patch its code, so its visits to a --progress place were not counted. Let it make code writable and executable (no MemoryDenyWriteExecute, SELinux's execmod), or mark progress in the source.",
        );
    }
}

/// The first process to load a module waits while the coordinator reads it.
fn await_probes(shared: &Shared, module: &Module) {
    if module.probes.compare_exchange(0, Module::ASKED, Relaxed, Relaxed).is_ok() {
        shared.ring_doorbell();
    }
    while module.probes.load(Acquire) == Module::ASKED && !shared.board.is_abandoned(os::now()) {
        os::futex_wait(&module.probes, Module::ASKED, 50 * MILLISECOND);
    }
    if module.probes.load(Acquire) == Module::ASKED {
        notes::warn(
            "The profiler was too slow to answer a process that loaded code, so visits to a --progress place there were not counted. Run again, or narrow the search with --binary-scope.",
        );
    }
}

fn apply(shared: &Shared, object: &Object, recipes: &[Recipe]) -> Option<()> {
    let length = recipes.len() * STUB;
    let stubs = map_near(object, length)?;
    let places = (stubs..).step_by(STUB);
    for (recipe, at) in recipes.iter().zip(places.clone()) {
        let code = stub(recipe, object.bias, at)?;
        // SAFETY: the mapping is new, and has room for a stub each.
        unsafe { std::ptr::copy_nonoverlapping(code.as_ptr(), at as *mut u8, code.len()) };
    }
    let (run, write) = (libc::PROT_READ | libc::PROT_EXEC, libc::PROT_WRITE);
    // SAFETY: the stubs are complete.
    unsafe { os::protect(stubs..stubs + length as u64, run) }.ok()?;
    for (recipe, to) in recipes.iter().zip(places) {
        let from = object.bias.wrapping_add(recipe.at.file_address());
        let [a, b, c, d] = distance(from + JUMP as u64, to)?;
        polled::watch_place(recipe.place, recipe.point);
        shared.points.get(recipe.point)?.is_polled.store(1, Relaxed);
        // SAFETY: the bytes are those that the recipe was made for, no thread runs them yet, and they stay executable.
        unsafe {
            os::protect(from..from + JUMP as u64, run | write).ok()?;
            (from as *mut [u8; JUMP]).write([0xe9, a, b, c, d]);
            os::protect(from..from + JUMP as u64, run).ok()?;
        }
    }
    Some(())
}

fn distance(from: u64, to: u64) -> Option<[u8; 4]> {
    i32::try_from(to.wrapping_sub(from) as i64).ok().map(i32::to_le_bytes)
}

/// The code of a recipe's stub at the address `at`.
fn stub(recipe: &Recipe, bias: u64, at: u64) -> Option<Vec<u8>> {
    let word = i32::try_from(tls::visits_offset(recipe.place)).ok()?.to_le_bytes();
    let (before, after) = recipe.moved.split_at_checked(recipe.counts_at.into())?;
    let parts: [&[u8]; 10] = [
        before,
        // lea rsp, [rsp - 128], past what a leaf function keeps there; push rax
        &[0x48, 0x8d, 0x64, 0x24, 0x80, 0x50],
        // mov rax, fs:[word]
        &[0x64, 0x48, 0x8b, 0x04, 0x25],
        &word,
        // lea rax, [rax + 1], which leaves the flags alone
        &[0x48, 0x8d, 0x40, 0x01],
        // mov fs:[word], rax
        &[0x64, 0x48, 0x89, 0x04, 0x25],
        &word,
        // pop rax
        &[0x58],
        // lea rsp, [rsp + 128]
        &[0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0],
        after,
    ];
    let mut code = parts.concat();
    let counting = code.len() - recipe.moved.len();
    for link in &recipe.links {
        let start = if link.field < recipe.counts_at { 0 } else { counting };
        let (field, end) = (start + usize::from(link.field), start + usize::from(link.end));
        code.get_mut(field..field + 4)?.copy_from_slice(&distance(at + end as u64, bias.wrapping_add(link.to))?);
    }
    (code.len() <= STUB).then_some(code)
}

/// New memory within reach of a 32-bit jump. It goes below the object, so that no heap is hemmed in.
fn map_near(object: &Object, length: usize) -> Option<u64> {
    const STEP: u64 = 1 << 16;
    let start = object.span.start / STEP * STEP;
    (1..1 << 14).map_while(|steps| start.checked_sub(steps * STEP)).find(|&address| os::map_at(address, length))
}
