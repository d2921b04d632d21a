//! Gives each loaded object its index in the shared table of modules, which is the same in every process.

use crate::os::{self, objects::Object};
use crate::shared::{Module, Shared};
use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Libraries that wait for peers by spinning, or with futex calls that no wrapper sees.
const RUNTIMES: [&[u8]; 10] = [
    b"libgomp",
    b"libomp.",
    b"libomp-",
    b"libiomp",
    b"libtbb.",
    b"libopen-pal",
    b"libmpi.",
    b"libmpich",
    b"mca_btl_",
    b"mca_pml_",
];

const INDEX: u64 = 0x7fff;
const IS_RUNTIME: u64 = 0x8000;

/// A digest of an object's name and place, above its index and flag.
static KNOWN: [AtomicU64; 2048] = [const { AtomicU64::new(0) }; 2048];

/// The module's index, and whether it is a parallel runtime.
pub(super) fn identify(shared: &Shared, object: &Object) -> Option<(usize, bool)> {
    let name = object.name();
    let digest = crate::digest(object.bias ^ object.unwind_index.rotate_left(32), name.to_bytes());
    let slot = &KNOWN[digest as usize % KNOWN.len()];
    let mut entry = slot.load(Relaxed);
    if entry >> 16 != digest >> 16 {
        let file_name = name.to_bytes().rsplit(|&byte| byte == b'/').next()?;
        let is_runtime = RUNTIMES.iter().any(|runtime| file_name.starts_with(runtime));
        entry = digest & !0xffff | if is_runtime { IS_RUNTIME } else { 0 } | register(shared, name)? as u64;
        slot.store(entry, Relaxed);
    }
    Some(((entry & INDEX) as usize, entry & IS_RUNTIME != 0))
}

pub(super) fn announce_executable(shared: &Shared) {
    register(shared, c"");
}

/// The entry's name is a directory and a path, which may be relative to it.
#[inline(never)]
fn register(shared: &Shared, name: &CStr) -> Option<usize> {
    let is_executable = name.is_empty();
    let mut buffer = [0; libc::PATH_MAX as usize];
    let link = os::read_link(if is_executable { c"/proc/self/exe" } else { c"/proc/self/cwd" }, &mut buffer);
    // The vDSO has a name but no file.
    let key = match os::stat(if is_executable { c"/proc/self/exe" } else { name }) {
        Ok(status) => Module::key(status.st_dev, status.st_ino),
        Err(_) => crate::digest(0, name.to_bytes()),
    };
    let link = link.unwrap_or_default();
    let parts = if is_executable { [&[][..], link] } else { [link, name.to_bytes()] };
    let index = shared
        .intern(&shared.modules, key, &parts, |module| module.is_executable.store(is_executable.into(), Relaxed))?;
    if is_executable {
        shared.modules.get(index)?.is_executable.store(1, Relaxed);
    }
    Some(index)
}
