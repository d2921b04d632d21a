//! Go's runtime does without the C library, so the engine must be put in its way by other means.

mod calls;
mod clock;

use causal_engine::os::objects::Object;
use causal_engine::stand_down::stand_down;

/// The type and the name of the note that holds Go's build ID.
const NOTE: &[u8] = b"\x04\0\0\0Go\0\0";

/// The tag of a library that an object needs.
const NEEDED: u64 = 1;

/// Where `text` first is in one of an object's segments that is `wanted`.
fn find(object: &Object, wanted: impl Fn(&libc::Elf64_Phdr) -> bool, text: &[u8]) -> Option<u64> {
    object.segments().iter().filter(|segment| wanted(segment)).find_map(|segment| {
        let start = object.bias.wrapping_add(segment.p_vaddr);
        let bytes = object.bytes_from(start)?.get(..segment.p_filesz as usize)?;
        Some(start + bytes.windows(text.len()).position(|window| window == text)? as u64)
    })
}

/// Call before any code of the object has run.
pub fn patch(object: &Object) {
    if find(object, |segment| segment.p_type == libc::PT_NOTE, NOTE).is_none() {
        return;
    }
    // With no C library of its own, Go takes over the thread pointer.
    if crate::rebind::dynamic_entry(object, NEEDED).is_none() {
        stand_down(
            "it is a Go program without cgo. To profile it, build it with CGO_ENABLED=1 and -ldflags=-linkmode=external.",
        );
    } else {
        clock::stand_in();
        calls::patch(object);
    }
}
