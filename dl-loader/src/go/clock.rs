//! Go reads the clocks through the kernel's vDSO, which it finds in the auxiliary vector. It is given a copy whose
//! `clock_gettime` is ours. Its waits are relative, and it looks at the clock after each, so none can end
//! too early or hang.

use crate::libc_calls::clocks::get_time;
use crate::rebind::symbols;
use causal_engine::os::{self, objects};
use causal_engine::{MILLISECOND, clock, mix, wait};
use libc::{AT_SYSINFO_EHDR, Elf64_Sym, c_int, clockid_t, timespec};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

unsafe extern "C" {
    static __libc_stack_end: *mut u64;
}

/// The milliseconds to add to a poll of one, of two, and of more. Go rounds the last of a timer's polls up to a whole one, which
/// must last as long on its clock as it does alone.
pub static LONGER_POLLS: [AtomicU32; 3] = [const { AtomicU32::new(0) }; 3];

#[unsafe(naked)]
unsafe extern "C" fn clock_gettime() {
    enter_wrapper!(read_clock)
}

/// Go reads the clock just before each poll.
unsafe extern "C" fn read_clock(clock: clockid_t, time: *mut timespec) -> c_int {
    // SAFETY: the call is the program's own.
    let result = unsafe { get_time(clock, time) };
    if wait::is_slowed() || LONGER_POLLS[2].load(Relaxed) != 0 {
        let (now, pace) = clock::pace();
        // Rounding at random keeps the mean.
        let chance = mix(0, now / MILLISECOND) % MILLISECOND;
        for (length, longer) in (1..).map(|count| count * MILLISECOND).zip(&LONGER_POLLS) {
            let more = ((pace.slice(now, length) - length + chance) / MILLISECOND) as u32;
            if longer.load(Relaxed) != more {
                longer.store(more, Relaxed);
            }
        }
    }
    result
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
