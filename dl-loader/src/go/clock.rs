//! Go reads the clocks through the kernel's vDSO, which it finds in the auxiliary vector. It is given a copy whose
//! `clock_gettime` is ours. Its waits are relative, and it looks at the clock after each, so those need no change.

use crate::libc_calls::clocks::clock_gettime;
use crate::rebind::symbols;
use causal_engine::os::{self, objects};
use libc::{AT_SYSINFO_EHDR, Elf64_Sym};

unsafe extern "C" {
    static __libc_stack_end: *mut u64;
}

/// The place of the vDSO's address in the auxiliary vector, which follows the arguments and the environment on the first stack.
fn entry_of(vdso: u64) -> Option<*mut u64> {
    /// More than the kernel passes.
    const MOST_WORDS: usize = 1 << 22;
    // SAFETY: the dynamic loader has set it to the count of arguments, and the vector has this entry.
    unsafe {
        let mut words = (1..MOST_WORDS).map(|index| __libc_stack_end.add(index));
        words.find(|word| word.cast::<[u64; 2]>().read() == [AT_SYSINFO_EHDR, vdso]).map(|word| word.add(1))
    }
}

pub fn stand_in() -> Option<()> {
    // SAFETY: it only reads the auxiliary vector.
    let start = unsafe { libc::getauxval(AT_SYSINFO_EHDR) };
    // A copy is no loaded object, so this is done once.
    let vdso = objects::find(start)?;
    let size = ((vdso.span.end - start) as usize).next_multiple_of(os::PAGE);
    let (entry, symbols) = (entry_of(start)?, symbols(&vdso)?);
    let copy = os::map_guarded(os::PAGE + size).ok()?.as_ptr().wrapping_add(os::PAGE);
    // SAFETY: the vDSO is mapped in whole pages, the copy is as long, and the symbols lie within it.
    unsafe {
        copy.copy_from(start as *const u8, size);
        for symbol in symbols.filter(|symbol| (*symbol.entry).st_info & 0xf == 2) {
            let is_clock = symbol.is_named(c"__vdso_clock_gettime");
            let function =
                if is_clock { clock_gettime as *const () as u64 } else { vdso.bias + (*symbol.entry).st_value };
            let copied = copy.add(symbol.entry.addr() - start as usize).cast::<Elf64_Sym>();
            (*copied).st_value = function.wrapping_sub(vdso.bias.wrapping_add(copy.addr() as u64).wrapping_sub(start));
        }
        entry.write(copy.addr() as u64);
    }
    Some(())
}
