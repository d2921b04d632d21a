//! Decodes `rocprofsys_annotation_t`.

use super::text;
use causal_engine::notes::{self, Value};
use causal_engine::os::recovery::guarded;
use causal_engine::points;
use std::ffi::{c_char, c_void};

/// Those of one call beyond this many are ignored.
const MOST_PER_CALL: usize = 64;

#[repr(C)]
pub struct Annotation {
    name: *const c_char,
    kind: usize,
    value: *const c_void,
}

/// Keeps each annotation as the latest of its name at the point `label`.
///
/// # Safety
/// `label` is null or a C string, and `annotations` is null or holds `count` of them as `annotation.h` describes.
pub unsafe fn record(label: *const c_char, annotations: *const Annotation, count: usize) {
    if annotations.is_null() || !points::are_counted() {
        return;
    }
    // SAFETY: by this function's contract.
    unsafe {
        let Some(label) = text(label) else { return };
        for annotation in std::slice::from_raw_parts(annotations, count.min(MOST_PER_CALL)) {
            if let (Some(name), Some(value)) = (text(annotation.name), guarded(|| annotation.decode()).flatten()) {
                notes::annotate(label, name, value);
            }
        }
    }
}

impl Annotation {
    /// # Safety
    /// The value is null, or what its type says.
    unsafe fn decode(&self) -> Option<Value<'_>> {
        const POINTER: usize = 6;
        if self.kind == POINTER {
            return Some(Value::Pointer(self.value as usize));
        }
        if self.value.is_null() {
            return None;
        }
        // SAFETY: by this function's contract. The numbers are those of `rocprofsys_annotation_type_t`.
        unsafe {
            Some(match self.kind {
                1 => Value::Text(text(self.value.cast())?),
                2 | 4 => Value::Unsigned(self.read()),
                3 => Value::Signed(self.read()),
                5 => Value::Float(self.read()),
                7 => Value::Signed(self.read::<i32>().into()),
                8 => Value::Unsigned(self.read::<u32>().into()),
                // By way of its shortest decimal form, or 0.1f would be shown as 0.10000000149011612.
                9 => Value::Float(format!("{:e}", self.read::<f32>()).parse().ok()?),
                10 => Value::Signed(self.read::<i16>().into()),
                11 => Value::Unsigned(self.read::<u16>().into()),
                _ => return None,
            })
        }
    }

    /// # Safety
    /// The value points to a `T`, which may be in a packed structure.
    unsafe fn read<T>(&self) -> T {
        // SAFETY: by this function's contract.
        unsafe { self.value.cast::<T>().read_unaligned() }
    }
}
