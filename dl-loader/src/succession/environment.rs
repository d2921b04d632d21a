//! Takes a library out of an environment, and puts the clock's lag in, without allocating.
//!
//! Each function needs an `environment` that is null, unreadable, or C strings with a null pointer after the last.

use causal_engine::clock::LAG_VARIABLE;
use causal_engine::os::{self, PAGE};
use causal_engine::shared::ADDRESS_VARIABLE;
use causal_engine::wall_time;
use std::ffi::{CStr, c_char};

/// As `execve` takes it.
pub type Environment = *const *const c_char;

/// The variables by which the library is loaded.
const LISTS: [&[u8]; 3] = [b"LD_PRELOAD=", b"KOKKOS_TOOLS_LIBS=", b"KOKKOS_PROFILE_LIBRARY="];

/// That of this process.
pub fn own_environment() -> Environment {
    unsafe extern "C" {
        static mut environ: Environment;
    }
    // SAFETY: the C library reads it at the same moments.
    unsafe { environ }
}

pub(super) unsafe fn variables<'a>(environment: Environment) -> impl Iterator<Item = &'a CStr> {
    let places = (0..).map(move |index| environment.wrapping_add(index));
    // SAFETY: by this module's contract.
    places.map_while(|place| unsafe { place.as_ref()?.as_ref().map(|first| CStr::from_ptr(first)) })
}

/// Where `library` is in a variable that lists it, with one separator if it has neighbours.
fn find(variable: &[u8], library: &CStr) -> Option<std::ops::Range<usize>> {
    let first = LISTS.iter().find(|name| variable.starts_with(name))?.len();
    let mut start = first;
    for entry in variable.get(first..)?.split(|byte| b": ;".contains(byte)) {
        let end = start + entry.len();
        if entry == library.to_bytes() {
            return Some(if start > first { start - 1..end } else { start..variable.len().min(end + 1) });
        }
        start = end + 1;
    }
    None
}

/// Whether the environment has the library loaded.
pub(super) unsafe fn names(environment: Environment, library: &CStr) -> bool {
    // An `exec` reports a bad address, and does not crash.
    // SAFETY: by this module's contract.
    !os::faults(environment as u64)
        && unsafe { variables(environment) }.any(|variable| find(variable.to_bytes(), library).is_some())
}

/// Writes the clock's lag into its variable, which the launcher has made, and which is therefore writable.
pub(super) unsafe fn note_lag(environment: Environment) {
    let address_in = |variable: &CStr| {
        let value = variable.to_bytes().strip_prefix(ADDRESS_VARIABLE.to_bytes())?.strip_prefix(b"=")?;
        // SAFETY: it ends where the variable does.
        Some(unsafe { CStr::from_ptr(value.as_ptr().cast()) })
    };
    // SAFETY: by this module's contract.
    let address = unsafe { variables(environment) }.find_map(address_in);
    let ((name, digits), lag) = (LAG_VARIABLE, wall_time::lag_to_bequeath(address));
    let is_it = |variable: &&CStr| {
        variable
            .to_bytes()
            .strip_prefix(name.to_bytes())
            .is_some_and(|rest| matches!(rest, [b'=', value @ ..] if value.len() == digits))
    };
    // SAFETY: by this module's contract. The digits end the string.
    unsafe {
        for variable in variables(environment).filter(|_| lag > 0).filter(is_it) {
            let end = variable.as_ptr().cast_mut().add(variable.count_bytes());
            (0..digits).for_each(|place| {
                end.sub(place + 1).write(b"0123456789abcdef"[(lag >> (4 * place)) as usize % 16].cast_signed())
            });
        }
    }
}

/// Shortens the variables that list the library, which must be writable.
pub(super) unsafe fn erase(environment: Environment, library: &CStr) {
    // SAFETY: by this module's contract. The rest of a string, with its NUL, moves towards its start.
    unsafe {
        for text in variables(environment).map(|variable| variable.as_ptr().cast_mut()) {
            while let Some(found) = find(CStr::from_ptr(text).to_bytes(), library) {
                text.add(found.start).copy_from(text.add(found.end), libc::strlen(text) + 1 - found.end);
            }
        }
    }
}

/// Runs `call` with a copy of the environment that lacks the library, and the variables that held nothing else.
pub(super) unsafe fn without<T>(environment: Environment, library: &CStr, call: impl FnOnce(Environment) -> T) -> T {
    let lists = |variable: &CStr| find(variable.to_bytes(), library).is_some();
    // SAFETY: by this module's contract. The room holds a pointer to each variable, a null one, and the copied strings.
    unsafe {
        let count = variables(environment).count();
        let text: usize = variables(environment).filter(|it| lists(it)).map(|it| it.count_bytes() + 1).sum();
        on_stack((count + 1) * size_of::<usize>() + text, |room| {
            let copy = room.cast::<*const c_char>();
            let (mut slot, mut text) = (copy, copy.add(count + 1).cast::<c_char>());
            for variable in variables(environment).take(count) {
                slot.write(variable.as_ptr());
                if lists(variable) {
                    text.copy_from(variable.as_ptr(), variable.count_bytes() + 1);
                    erase([text.cast_const(), std::ptr::null()].as_ptr(), library);
                    if LISTS.contains(&CStr::from_ptr(text).to_bytes()) {
                        continue;
                    }
                    slot.write(text);
                    text = text.add(variable.count_bytes() + 1);
                }
                slot = slot.add(1);
            }
            slot.write(std::ptr::null());
            call(copy)
        })
    }
}

/// Runs `work` with `size` bytes of the stack. A mapping would stay behind in the parent of a `vfork` child.
fn on_stack<T, F: FnOnce(*mut u8) -> T>(size: usize, work: F) -> T {
    unsafe extern "C-unwind" fn enter<T, F: FnOnce(*mut u8) -> T>(room: *mut u8, state: *mut ()) {
        // SAFETY: it is the pair below.
        let (work, result) = unsafe { &mut *state.cast::<(Option<F>, std::mem::MaybeUninit<T>)>() };
        work.take().map(|work| result.write(work(room)));
    }
    let mut state = (Some(work), std::mem::MaybeUninit::<T>::uninit());
    // SAFETY: `enter` gets the pair, and fills in the result.
    unsafe {
        call_below(size, (&raw mut state).cast(), enter::<T, F>);
        state.1.assume_init()
    }
}

/// Calls `function` with the room that it has made and `state`. It touches each page, so as not to jump over a guard.
#[unsafe(naked)]
unsafe extern "C-unwind" fn call_below(
    size: usize,
    state: *mut (),
    function: unsafe extern "C-unwind" fn(*mut u8, *mut ()),
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "2: mov eax, {page}",
        "cmp rdi, rax",
        "cmovb rax, rdi",
        "sub rsp, rax",
        "or byte ptr [rsp], 0",
        "sub rdi, rax",
        "jnz 2b",
        "and rsp, -16",
        "mov rdi, rsp",
        "call rdx",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        page = const PAGE,
    )
}
