//! Copies from the interpreter's memory without ever faulting.

use crate::os::{self, PAGE};

pub(super) enum Memory {
    /// What only the calling thread, which is not running meanwhile, could give up. These pages have proved readable.
    Own([u64; 8]),
    /// What another thread may unmap at any moment, and so only the kernel can copy.
    Moving,
}

impl Memory {
    pub fn own() -> Memory {
        Memory::Own([u64::MAX; 8])
    }

    /// Fills `buffer`, which is shorter than a page.
    pub fn copy(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let last = address.checked_add(buffer.len().saturating_sub(1) as u64)?;
        match self {
            Memory::Own(proven) => {
                for page in [address, last].map(|address| address / PAGE as u64) {
                    let slot = &mut proven[page as usize % 8];
                    (*slot == page || os::is_readable(page * PAGE as u64)).then(|| *slot = page)?;
                }
                // SAFETY: the kernel has just read from both pages.
                unsafe { buffer.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, buffer.len()) };
                Some(())
            }
            Memory::Moving => {
                let to = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
                let from = libc::iovec { iov_base: address as *mut _, ..to };
                let arguments = [os::thread_id() as usize, &raw const to as usize, 1, &raw const from as usize, 1, 0];
                // SAFETY: the call writes only to the buffer.
                (unsafe { os::syscall(libc::SYS_process_vm_readv, arguments) } == Ok(buffer.len())).then_some(())
            }
        }
    }

    /// The start of a structure.
    pub fn record<const N: usize>(&mut self, address: u64) -> Option<Record<N>> {
        let mut bytes = [0; N];
        address.is_multiple_of(8).then_some(())?;
        self.copy(address, &mut bytes).map(|()| Record(bytes))
    }

    /// The word at `offset` in a structure.
    pub fn word(&mut self, address: u64, offset: u64) -> Option<u64> {
        self.record::<8>(address.checked_add(offset).filter(|_| address != 0)?)?.word(0)
    }

    /// The bytes of an array, up to the first that cannot be read.
    pub fn bytes(&mut self, address: u64, length: u64) -> impl Iterator<Item = u8> {
        const PART: usize = 256;
        let (mut part, mut next) = ([0; PART], 0);
        std::iter::from_fn(move || {
            let left = length.checked_sub(next).filter(|&left| left > 0)?;
            if (next as usize).is_multiple_of(PART) {
                self.copy(address.checked_add(next)?, part.get_mut(..PART.min(left as usize))?)?;
            }
            next += 1;
            Some(part[(next - 1) as usize % PART])
        })
    }
}

/// A copy of a structure.
pub(super) struct Record<const N: usize>([u8; N]);

impl<const N: usize> Record<N> {
    pub fn byte(&self, offset: usize) -> Option<u8> {
        self.0.get(offset).copied()
    }

    pub fn integer(&self, offset: usize) -> Option<i32> {
        self.0.get(offset..)?.first_chunk().map(|&bytes| i32::from_ne_bytes(bytes))
    }

    pub fn word(&self, offset: usize) -> Option<u64> {
        self.0.get(offset..)?.first_chunk().map(|&bytes| u64::from_ne_bytes(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_read_what_is_there_and_refuse_what_is_not() {
        let data: Vec<u8> = (0..=255).cycle().take(1000).collect();
        let guard = os::map_guarded(2 * PAGE).unwrap().as_ptr() as u64;
        for mut memory in [Memory::own(), Memory::Moving] {
            assert_eq!(memory.bytes(data.as_ptr() as u64, 1000).collect::<Vec<_>>(), data);
            assert_eq!(memory.word(guard, PAGE as u64), Some(0));
            for address in [8, guard + PAGE as u64 - 8, u64::MAX - 7] {
                assert!(memory.record::<16>(address).is_none(), "{address:#x}");
            }
        }
    }
}
