//! Gives each loaded object its index in the shared table of modules, which is the same in every process.

use crate::os::{self, objects::Object};
use crate::shared::{Module, Shared};
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// What sort of code a module holds, as far as spins go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    /// The executable, or a language's runtime: its time is work, whoever calls it, and it has no pool of threads.
    Working,
    /// Any other library.
    Other,
    /// A runtime that waits for peers by spinning, or with futex calls that no wrapper sees, and that calls the program back.
    Threads,
    /// A library that polls for messages, through the drivers and clocks that it calls.
    Messages,
}

/// By the starts of their file names.
const SORTS: [(&str, Sort); 26] = [
    ("libc.", Sort::Working),
    ("libc-", Sort::Working),
    ("libstdc++", Sort::Working),
    ("libc++", Sort::Working),
    ("libpthread", Sort::Working),
    ("libpython", Sort::Working),
    ("librocprof", Sort::Working),
    ("libgomp", Sort::Threads),
    ("libomp.", Sort::Threads),
    ("libomp-", Sort::Threads),
    ("libiomp", Sort::Threads),
    ("libtbb.", Sort::Threads),
    ("libopen-pal", Sort::Messages),
    ("libmpi.", Sort::Messages),
    ("libmpich", Sort::Messages),
    ("mca_btl_", Sort::Messages),
    ("mca_pml_", Sort::Messages),
    // Cray's are named for their compilers, as in `libmpi_gnu_123.so`.
    ("libmpi_gnu", Sort::Messages),
    ("libmpi_cray", Sort::Messages),
    ("libmpi_intel", Sort::Messages),
    ("libmpi_nvidia", Sort::Messages),
    ("libmpi_amd", Sort::Messages),
    ("libmpi_aocc", Sort::Messages),
    ("libucp.", Sort::Messages),
    ("libuct", Sort::Messages),
    ("libfabric", Sort::Messages),
];

/// The bits of a module's index, which its sort follows.
const INDEX_BITS: u64 = 14;

/// A digest of an object's name and place, above its sort and index.
static KNOWN: [AtomicU64; 2048] = [const { AtomicU64::new(0) }; 2048];
/// The executable's index, found at the start: later its link may be gone, as after `pthread_exit` or `chroot`.
static EXECUTABLE: AtomicUsize = AtomicUsize::new(usize::MAX);

/// The module's index and sort.
pub(crate) fn identify(shared: &Shared, object: &Object) -> Option<(usize, Sort)> {
    let name = object.name();
    let digest = crate::digest(object.bias ^ object.unwind_index.rotate_left(32), name.to_bytes());
    let slot = &KNOWN[digest as usize % KNOWN.len()];
    let mut entry = slot.load(Relaxed);
    if entry >> 16 != digest >> 16 {
        let known = SORTS.iter().find(|(start, _)| object.file_name().starts_with(start.as_bytes()));
        let sort = known.map_or(if name.is_empty() { Sort::Working } else { Sort::Other }, |&(_, sort)| sort);
        let index = if name.is_empty() { executable() } else { register_library(shared, object) }?;
        if let Some(module) = shared.modules.get(index).filter(|_| sort == Sort::Messages) {
            module.passes_messages.store(1, Relaxed);
            shared.job.passes_messages.store(1, Relaxed);
        }
        entry = digest & !0xffff | (sort as u64) << INDEX_BITS | index as u64;
        slot.store(entry, Relaxed);
    }
    let sort = [Sort::Working, Sort::Other, Sort::Threads, Sort::Messages][(entry >> INDEX_BITS) as usize % 4];
    Some(((entry % (1 << INDEX_BITS)) as usize, sort))
}

/// Forgets which module is where, because a rebuilt library may come back under the same name.
pub(crate) fn forget_modules() {
    KNOWN.iter().filter(|slot| slot.load(Relaxed) != 0).for_each(|slot| slot.store(0, Relaxed));
}

fn executable() -> Option<usize> {
    Some(EXECUTABLE.load(Relaxed)).filter(|&index| index != usize::MAX)
}

pub(crate) fn announce_executable(shared: &Shared) {
    // The first is quicker to reach in a new process, and is gone once the main thread has ended.
    let (link, key) = match os::stat(c"/proc/self/exe") {
        Ok(file) => (c"/proc/self/exe", Module::key(file.st_dev, file.st_ino)),
        Err(_) => (c"/proc/thread-self/exe", key_of(c"/proc/thread-self/exe")),
    };
    let mark = |module: &Module| module.is_executable.store(1, Relaxed);
    let add = || {
        let mut buffer = [0; libc::PATH_MAX as usize];
        shared.intern(&shared.modules, key, &[b"", os::read_link(link, &mut buffer).unwrap_or_default()], mark)
    };
    if let Some(index) = shared.modules.find(key).or_else(add) {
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
