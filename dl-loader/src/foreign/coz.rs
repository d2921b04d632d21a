//! What `coz.h` and the `coz` crate look up with `dlsym`.

use super::text;
use causal_engine::points::{self, CounterKind};
use causal_engine::wait;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::NonNull;

/// The program increments the counter itself, and skips that if it is null.
#[unsafe(no_mangle)]
unsafe extern "C" fn _coz_get_counter(kind: c_int, name: *const c_char) -> Option<NonNull<c_void>> {
    let kinds = [CounterKind::Throughput, CounterKind::Begin, CounterKind::End];
    // SAFETY: the name is null or a C string.
    points::counter(kinds.into_iter().find(|&known| known as c_int == kind)?, unsafe { text(name) }?)
}

/// `COZ_CATCH_UP`: the program is about to wake another thread in a way that no wrapper sees.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn _coz_add_delays() {
    enter_wrapper!(catch_up)
}

extern "C" fn catch_up() {
    wait::interact();
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn _coz_pre_block() {
    enter_wrapper!(pre_block)
}

extern "C" fn pre_block() {
    wait::begin_custom();
}

/// A program skips delays if another of its threads ended the wait.
#[unsafe(no_mangle)]
extern "C" fn _coz_post_block(skip_delays: c_int) {
    wait::end_custom(skip_delays != 0);
}
