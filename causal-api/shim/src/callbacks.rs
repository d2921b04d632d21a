//! The functions of `causal_api.h`. Without a profiler each is a load, a test and a return.

use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering};

/// `rocprofsys_causal_callbacks_t`: begin, end, progress and annotated progress.
#[derive(Default)]
#[repr(C)]
pub struct Callbacks([*mut c_void; 4]);

static SLOTS: [AtomicPtr<c_void>; 4] = [const { AtomicPtr::new(null_mut()) }; 4];

crate::freestanding::fill_from_loader!("rocprofsys_dl_fill_callbacks", Callbacks, register);

fn register(callbacks: Callbacks) {
    for (slot, callback) in SLOTS.iter().zip(callbacks.0) {
        slot.store(callback, Ordering::Release);
    }
}

/// Replaces all four slots.
///
/// # Safety
/// Each pointer is null or a function of its slot's type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocprofsys_causal_register_callbacks(callbacks: Callbacks) {
    register(callbacks);
}

/// Assembly, because the compiler's version straddles a cache line in some builds, which makes it a fifth slower.
macro_rules! forward {
    ($name:ident($($argument:ident: $type:ty),*), $slot:literal) => {
        /// Jumps to the function in its slot, or returns -1.
        ///
        /// # Safety
        /// The arguments are as `causal_api.h` describes.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            core::arch::naked_asm!(
                // The function has a section to itself, so this aligns its start and adds no padding.
                ".p2align 5",
                ".cfi_startproc",
                "mov r11, qword ptr [rip + {slots} + 8 * {slot}]",
                "test r11, r11",
                "jnz 2f",
                "mov eax, -1",
                "ret",
                "2: jmp r11",
                ".cfi_endproc",
                slots = sym SLOTS,
                slot = const $slot,
            )
        }
    };
}

forward!(rocprofsys_causal_begin(label: *const c_char), 0);
forward!(rocprofsys_causal_end(label: *const c_char), 1);
forward!(rocprofsys_causal_progress(label: *const c_char), 2);
forward!(rocprofsys_causal_annotated_progress(label: *const c_char, values: *mut c_void, count: usize), 3);
