//! Read-only file mappings that survive the truncation of their file.
//!
//! Touching a page past the end of a mapped file raises SIGBUS, and a rebuild in mid-run can shorten any file that we
//! map. The handler here puts zeros in that page's place, which the parsers treat as any other damage.

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const PAGE: usize = 4096;

/// The start and end of each live mapping; a start of 0 marks a free slot. Further files are read instead.
static GUARDED: [(AtomicUsize, AtomicUsize); 1024] = [const { (AtomicUsize::new(0), AtomicUsize::new(0)) }; 1024];
static PREVIOUS_ACTION: OnceLock<Option<SigAction>> = OnceLock::new();

/// Bytes that are cheap to share: a mapped file or a decompressed section.
#[derive(Clone, Debug)]
pub struct Bytes(Rc<Storage>);

#[derive(Debug)]
enum Storage {
    Mapped { map: memmap2::Mmap, slot: usize },
    Owned(Vec<u8>),
}

impl Bytes {
    pub fn map(mut file: &File) -> io::Result<Self> {
        PREVIOUS_ACTION.get_or_init(|| {
            let flags = SaFlags::SA_SIGINFO | SaFlags::SA_ONSTACK;
            // SAFETY: the handler uses only atomics and system calls.
            unsafe {
                sigaction(Signal::SIGBUS, &SigAction::new(SigHandler::SigAction(on_fault), flags, SigSet::empty()))
            }
            .ok()
        });
        // SAFETY: another process may change the bytes. They are only parsed, with bounds checks, and a page that
        // disappears is replaced.
        let map = unsafe { memmap2::Mmap::map(file) }?;
        let start = map.as_ptr() as usize;
        let Some(slot) = GUARDED.iter().position(|(free, _)| free.compare_exchange(0, start, SeqCst, SeqCst).is_ok())
        else {
            let mut copy = Vec::new();
            io::Read::read_to_end(&mut file, &mut copy)?;
            return Ok(copy.into());
        };
        GUARDED[slot].1.store(start + map.len(), SeqCst);
        Ok(Self(Rc::new(Storage::Mapped { map, slot })))
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Rc::new(Storage::Owned(bytes)))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.0 {
            Storage::Mapped { map, .. } => map,
            Storage::Owned(bytes) => bytes,
        }
    }
}

// SAFETY: the bytes lie behind an `Rc` that is never mutated, so moving the handle does not move them.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares that `Rc`.
unsafe impl gimli::CloneStableDeref for Bytes {}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Self::Mapped { slot, .. } = *self {
            GUARDED[slot].1.store(0, SeqCst);
            GUARDED[slot].0.store(0, SeqCst);
        }
    }
}

extern "C" fn on_fault(signal: libc::c_int, info: *mut libc::siginfo_t, _context: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` to an `SA_SIGINFO` handler.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr() as usize) };
    let holds = |(start, end): &(AtomicUsize, AtomicUsize)| (start.load(SeqCst)..end.load(SeqCst)).contains(&address);
    if code == libc::BUS_ADRERR && GUARDED.iter().any(holds) {
        let page = (address & !(PAGE - 1)) as *mut libc::c_void;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the page belongs to a live mapping of ours, which unmaps it with the rest.
        if unsafe { libc::mmap(page, PAGE, libc::PROT_READ, flags, -1, 0) } == page {
            return;
        }
    }
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: this restores the action that was in force before, and hands it the signal.
    unsafe {
        let _ = sigaction(Signal::SIGBUS, PREVIOUS_ACTION.get().and_then(Option::as_ref).unwrap_or(&default));
        libc::raise(signal);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn pages_cut_from_a_mapped_file_read_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[7; 3 * PAGE]).unwrap();
        let bytes = Bytes::map(&file).unwrap();
        file.set_len(PAGE as u64).unwrap();
        assert_eq!((bytes[0], bytes[PAGE], bytes[3 * PAGE - 1]), (7, 0, 0));
    }
}
