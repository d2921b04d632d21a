//! Finds the loaded object that holds an address, from a signal handler.
//!
//! glibc 2.35 and later answer that without a lock, also for what `dlopen` has just loaded. With an older one, a
//! list made whenever a thread starts has to do.

use libc::{Elf64_Ehdr, Elf64_Phdr, c_char, c_int, c_void};
use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

/// A loaded executable or library. Valid while code or data of it is in use.
#[derive(Clone, Debug)]
pub struct Object {
    /// Its mapped addresses.
    pub span: Range<u64>,
    /// Run-time address less file address.
    pub bias: u64,
    /// The address of `.eh_frame_hdr`, or 0.
    pub unwind_index: u64,
    name: *const c_char,
}

#[repr(C)]
struct Found {
    flags: u64,
    start: u64,
    end: u64,
    /// The first two members of `struct link_map`.
    link_map: *const (u64, *const c_char),
    unwind_index: u64,
    reserved: [u64; 7],
}

type FindObject = unsafe extern "C" fn(u64, *mut Found) -> c_int;

static FIND_OBJECT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
static LISTED: AtomicUsize = AtomicUsize::new(0);
static UNLOADING: AtomicUsize = AtomicUsize::new(0);
static LIST: [[AtomicU64; 5]; 1024] = [const { [const { AtomicU64::new(0) }; 5] }; 1024];

/// Learns what is loaded, where glibc cannot say so later. Takes the dynamic loader's lock.
pub fn refresh() {
    static NEXT: super::Next = super::Next::new(c"_dl_find_object");
    // Once only: a failed lookup would clear the program's `dlerror` message.
    static LOOKED_UP: AtomicBool = AtomicBool::new(false);
    if !LOOKED_UP.swap(true, Relaxed) {
        FIND_OBJECT.store(NEXT.get(), Relaxed);
    }
    if FIND_OBJECT.load(Relaxed).is_null() {
        let mut count = 0usize;
        // SAFETY: the callback gets `count` back.
        unsafe { libc::dl_iterate_phdr(Some(list_object), (&raw mut count).cast()) };
        LISTED.store(count, Release);
    }
}

/// Empties the list, if there is one, because an object is about to go. [`refresh`] fills it again.
pub fn before_unloading() {
    UNLOADING.fetch_add(1, Acquire);
    LISTED.store(0, Release);
}

/// Ends what [`before_unloading`] began.
pub fn after_unloading() {
    let _ = UNLOADING.fetch_update(Release, Relaxed, |count| count.checked_sub(1));
}

/// In a forked child, the threads that were unloading are gone.
pub(crate) fn after_fork() {
    UNLOADING.store(0, Relaxed);
}

/// Whether some object may be unmapped at any moment. One that has a live frame is not.
pub(crate) fn is_unloading() -> bool {
    UNLOADING.load(Acquire) != 0
}

unsafe extern "C" fn list_object(info: *mut libc::dl_phdr_info, _: usize, count: *mut c_void) -> c_int {
    // SAFETY: glibc passes a valid description, and `refresh` its counter.
    let (info, count) = unsafe { (&*info, &mut *count.cast::<usize>()) };
    // SAFETY: as above.
    let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
    let start = of_type(libc::PT_LOAD).map(|header| info.dlpi_addr + header.p_vaddr).min();
    let end = of_type(libc::PT_LOAD).map(|header| info.dlpi_addr + header.p_vaddr + header.p_memsz).max();
    let index = of_type(libc::PT_GNU_EH_FRAME).map(|header| info.dlpi_addr + header.p_vaddr).next();
    let Some(entry) = LIST.get(*count) else { return 1 };
    let values = [start.unwrap_or(0), end.unwrap_or(0), info.dlpi_addr, index.unwrap_or(0), info.dlpi_name as u64];
    entry.iter().zip(values).for_each(|(cell, value)| cell.store(value, Relaxed));
    *count += 1;
    0
}

/// The object that holds `address`.
pub fn find(address: u64) -> Option<Object> {
    let function = FIND_OBJECT.load(Relaxed);
    if function.is_null() {
        let entries =
            LIST.iter().take(LISTED.load(Acquire)).map(|entry| entry.each_ref().map(|cell| cell.load(Relaxed)));
        return entries
            .map(|[start, end, bias, unwind_index, name]| Object {
                span: start..end,
                bias,
                unwind_index,
                name: name as _,
            })
            .find(|object| object.span.contains(&address));
    }
    let mut found = std::mem::MaybeUninit::<Found>::zeroed();
    // SAFETY: this is `_dl_find_object`, which on success fills in the structure with a live link map.
    unsafe {
        if std::mem::transmute::<*mut c_void, FindObject>(function)(address, found.as_mut_ptr()) != 0 {
            return None;
        }
        let found = found.assume_init();
        let words = found.link_map.cast::<u64>();
        let (bias, name) = (words.read(), words.add(1).read() as *const c_char);
        Some(Object { span: found.start..found.end, bias, unwind_index: found.unwind_index, name })
    }
}

impl Object {
    /// The path that it was loaded by; empty for the executable.
    pub fn name(&self) -> &CStr {
        // SAFETY: the dynamic loader keeps the name while the object is loaded.
        if self.name.is_null() { c"" } else { unsafe { CStr::from_ptr(self.name) } }
    }

    /// The last part of that.
    pub fn file_name(&self) -> &[u8] {
        self.name().to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// Its program headers.
    pub fn segments(&self) -> &[Elf64_Phdr] {
        // The kernel may leave holes in an executable, and glibc then gives the span of one segment only.
        let (address, count) = if self.name().is_empty() {
            // SAFETY: `getauxval` only reads the auxiliary vector, which always has these entries.
            unsafe { (libc::getauxval(libc::AT_PHDR), libc::getauxval(libc::AT_PHNUM)) }
        } else {
            // SAFETY: the first segment is readable, and at least a page long.
            let header = unsafe { (self.span.start as *const Elf64_Ehdr).read_unaligned() };
            let end = header.e_phoff.saturating_add(u64::from(header.e_phnum) * size_of::<Elf64_Phdr>() as u64);
            if !header.e_ident.starts_with(b"\x7fELF") || end > super::PAGE as u64 || !header.e_phoff.is_multiple_of(8)
            {
                return &[];
            }
            (self.span.start + header.e_phoff, header.e_phnum.into())
        };
        // SAFETY: the headers are mapped with the object.
        unsafe { std::slice::from_raw_parts(address as *const Elf64_Phdr, count as usize) }
    }

    /// The pages of its first segment, which the kernel lists as one mapping.
    pub(crate) fn first_mapping(&self) -> Option<Range<u64>> {
        let segment = self.segments().iter().find(|segment| segment.p_type == libc::PT_LOAD)?;
        let (start, page) = (self.bias.wrapping_add(segment.p_vaddr), super::PAGE as u64);
        Some(start / page * page..start.checked_add(segment.p_filesz)?.checked_next_multiple_of(page)?)
    }

    fn segment_at(&self, address: u64) -> Option<&Elf64_Phdr> {
        let file_address = address.wrapping_sub(self.bias);
        self.segments().iter().find(|segment| {
            segment.p_type == libc::PT_LOAD && file_address.wrapping_sub(segment.p_vaddr) < segment.p_filesz
        })
    }

    /// Whether `address` is in a segment that the program cannot write.
    pub fn is_constant(&self, address: u64) -> bool {
        self.segment_at(address).is_some_and(|segment| segment.p_flags & libc::PF_W == 0)
    }

    /// What may be done with the page of `address`, as for `mprotect`.
    pub fn rights_at(&self, address: u64) -> Option<c_int> {
        let flags = self.segment_at(address)?.p_flags;
        let rights = [(libc::PF_R, libc::PROT_READ), (libc::PF_W, libc::PROT_WRITE), (libc::PF_X, libc::PROT_EXEC)];
        Some(rights.into_iter().filter(|(flag, _)| flags & flag != 0).map(|(_, right)| right).sum())
    }

    /// The bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let segment = self.segment_at(address).filter(|segment| segment.p_flags & libc::PF_R != 0)?;
        let end = self.bias.wrapping_add(segment.p_vaddr).wrapping_add(segment.p_filesz);
        // SAFETY: the segment is mapped and readable.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, end.wrapping_sub(address) as usize) })
    }
}
