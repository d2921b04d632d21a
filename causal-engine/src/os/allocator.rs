//! The system's allocator, for code that must not abort when memory runs out.

use std::alloc::{GlobalAlloc, Layout, System};

/// Calls its function whenever an allocation fails. If that returns, the failure takes its usual course.
pub struct Watched(pub fn());

impl Watched {
    fn checked(&self, memory: *mut u8) -> *mut u8 {
        if memory.is_null() {
            self.0();
        }
        memory
    }
}

// SAFETY: every call goes to the system's allocator, and one that fails has changed nothing.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same.
        self.checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        self.checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        self.checked(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}
