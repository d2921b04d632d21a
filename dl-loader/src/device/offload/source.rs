//! Where a construct stands in the source. OMPT gives only a return address, to which clang gives no line.
//!
//! So the runtime's entry points note their first argument, and jump on with the stack as the program made it.

use crate::entry::Entry;
use crate::library::place_of_call;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};

/// libomp's `ident_t`.
#[repr(C)]
struct Location {
    _flags: [i32; 4],
    /// `;file;function;line;column;;`, with a line of 0 unless the program was built with `-g`.
    text: *const c_char,
}

thread_local! {
    static LATEST: Cell<*const Location> = const { Cell::new(std::ptr::null()) };
}

/// A construct of the program's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    location: usize,
    pub return_address: u64,
}

impl Source {
    /// That of the construct which the calling thread is beginning.
    pub fn take(return_address: u64) -> Source {
        Source { location: LATEST.replace(std::ptr::null()) as usize, return_address }
    }

    /// Call while the construct is under way.
    pub fn name(self, construct: &str) -> String {
        // SAFETY: the program has passed it to the runtime, for a call that has not returned.
        let text = unsafe {
            let text = (self.location as *const Location).as_ref().map(|location| location.text);
            text.filter(|text| !text.is_null()).map(|text| CStr::from_ptr(text).to_string_lossy())
        };
        match text.as_deref().unwrap_or_default().rsplitn(6, ';').collect::<Vec<_>>()[..] {
            [_, _, _, line, _, path] if line != "0" => {
                format!("{construct} at {}:{line}", path.rsplit(['/', ';']).next().unwrap_or_default())
            }
            _ => place_of_call(construct, self.return_address),
        }
    }
}

macro_rules! noting {
    ($($name:ident)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            extern "C" fn note(location: *const Location) -> *mut c_void {
                static ENTRY: Entry = Entry::named(concat!(stringify!($name), "\0"), None);
                LATEST.set(location);
                ENTRY.real().unwrap_or(fail as *mut c_void)
            }
            jump_to_choice!(note)
        }
    )*};
}

/// Without a runtime, this has the program run the construct on the host.
extern "C" fn fail() -> i32 {
    -1
}

noting! {
    __tgt_target_kernel __tgt_target_data_begin_mapper __tgt_target_data_end_mapper __tgt_target_data_update_mapper
    __tgt_target_data_begin_nowait_mapper __tgt_target_data_end_nowait_mapper __tgt_target_data_update_nowait_mapper
}
