//! Gives each loaded object its index in the shared table of modules, which is the same in every process.

use crate::os::{self, objects::Object};
use crate::shared::{Module, Shared};
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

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
/// The executable's index, found at the start: later its link may be gone, as after `pthread_exit` or `chroot`.
static EXECUTABLE: AtomicUsize = AtomicUsize::new(usize::MAX);

/// The module's index, and whether it is a parallel runtime.
pub(crate) fn identify(shared: &Shared, object: &Object) -> Option<(usize, bool)> {
    let name = object.name();
    let digest = crate::digest(object.bias ^ object.unwind_index.rotate_left(32), name.to_bytes());
    let slot = &KNOWN[digest as usize % KNOWN.len()];
    let mut entry = slot.load(Relaxed);
    if entry >> 16 != digest >> 16 {
        let file_name = name.to_bytes().rsplit(|&byte| byte == b'/').next()?;
        let is_runtime = RUNTIMES.iter().any(|runtime| file_name.starts_with(runtime));
        let index = if name.is_empty() { executable() } else { register_library(shared, object) }?;
        entry = digest & !0xffff | if is_runtime { IS_RUNTIME } else { 0 } | index as u64;
        slot.store(entry, Relaxed);
    }
    Some(((entry & INDEX) as usize, entry & IS_RUNTIME != 0))
}

/// Forgets which module is where, because a rebuilt library may come back under the same name.
pub(crate) fn forget_modules() {
    KNOWN.iter().filter(|slot| slot.load(Relaxed) != 0).for_each(|slot| slot.store(0, Relaxed));
}

fn executable() -> Option<usize> {
    Some(EXECUTABLE.load(Relaxed)).filter(|&index| index != usize::MAX)
}

pub(crate) fn announce_executable(shared: &Shared) {
    const LINK: &CStr = c"/proc/thread-self/exe";
    let mut buffer = [0; libc::PATH_MAX as usize];
    let path = os::read_link(LINK, &mut buffer).unwrap_or_default();
    let mark = |module: &Module| module.is_executable.store(1, Relaxed);
    if let Some(index) = shared.intern(&shared.modules, key_of(LINK), &[b"", path], mark) {
        shared.modules.get(index).inspect(|module| mark(module));
        EXECUTABLE.store(index, Relaxed);
    }
}

/// The vDSO has a name but no file.
fn key_of(path: &CStr) -> u64 {
    os::stat(path).map_or_else(|_| crate::digest(0, path.to_bytes()), |file| Module::key(file.st_dev, file.st_ino))
}

/// The entry's name is a directory and a path, which may be relative to it.
#[inline(never)]
fn register_library(shared: &Shared, object: &Object) -> Option<usize> {
    let mut buffer = [0; libc::PATH_MAX as usize];
    // The program may have changed directory since it loaded a library by a relative path.
    let (folder, path) = match object.name() {
        name if name.to_bytes().starts_with(b"/") => (&[][..], name),
        name => match mapped_path(object, &mut buffer) {
            Some(path) => (&[][..], path),
            None => (os::read_link(c"/proc/thread-self/cwd", &mut buffer).unwrap_or_default(), name),
        },
    };
    shared.intern(&shared.modules, key_of(path), &[folder, path.to_bytes()], |_| {})
}

/// The kernel's path for an object's file. `buffer` must be zeroed.
fn mapped_path<'a>(object: &Object, buffer: &'a mut [u8]) -> Option<&'a CStr> {
    let (mapping, mut link) = (object.first_mapping()?, [0; 64]);
    // `write!` would bring in paths that panic and that free memory.
    let range = hexadecimal(mapping.start).chain(*b"-").chain(hexadecimal(mapping.end));
    link.iter_mut().zip(b"/proc/self/map_files/".iter().copied().chain(range)).for_each(|(slot, byte)| *slot = byte);
    os::read_link(CStr::from_bytes_until_nul(&link).ok()?, buffer)?;
    CStr::from_bytes_until_nul(buffer).ok()
}

/// Digits without leading zeroes, which the kernel would refuse.
fn hexadecimal(number: u64) -> impl Iterator<Item = u8> {
    let prefixes = (0..16).rev().map(move |place| number >> (4 * place)).filter(|&prefix| prefix != 0);
    prefixes.map(|prefix| b"0123456789abcdef"[prefix as usize % 16])
}
