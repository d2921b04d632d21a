//! Runs when the library is loaded, and when the process exits.

use causal_engine::{os, process};

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH: extern "C" fn() = finish;

extern "C" fn start() {
    let errno = os::errno();
    crate::interpose::resolve_all();
    if process::join().is_some() {
        crate::annotations::register_with_shim();
    }
    os::set_errno(errno);
}

extern "C" fn finish() {
    process::before_exit();
}
