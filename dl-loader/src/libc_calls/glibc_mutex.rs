//! Shortcuts into a glibc mutex: taking a free one, because reaching glibc through a wrapper costs about as much again,
//! and waiting for one, so that a wake-up can be stretched before the next try.
//!
//! They are used only once taking has been seen to leave each type of mutex just as this glibc does, and only if no
//! other library stands between the loader and glibc. Freeing a mutex is always left to glibc.

use causal_engine::os::{self, Next, objects};
use libc::{c_int, c_void, pthread_mutex_t};
use std::ffi::CStr;
use std::mem::transmute;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicUsize};

/// The start of `struct __pthread_mutex_s`.
#[repr(C)]
pub struct Mutex {
    /// 0 if free, 1 if held, and 2 if a thread may be waiting. A robust mutex has its owner here, and `FUTEX_WAITERS`.
    word: AtomicI32,
    depth: AtomicI32,
    owner: AtomicI32,
    users: AtomicI32,
    kind: AtomicI32,
}

/// The bits of `kind` that say normal, recursive, error-checking or adaptive.
const TYPE: c_int = 3;
const PROCESS_SHARED: c_int = 128;
const NO_ELISION: c_int = 512;
/// A mutex with no other bits is not robust, and has no priority protocol.
const SIMPLE: c_int = TYPE | PROCESS_SHARED | NO_ELISION;

/// What another library may stand in for, to follow mutexes.
const CALLS: [&CStr; 5] =
    [c"pthread_mutex_lock", c"pthread_mutex_trylock", c"pthread_mutex_unlock", c"mtx_lock", c"mtx_unlock"];

type Call = unsafe extern "C" fn(*mut pthread_mutex_t) -> c_int;

/// Where glibc keeps a thread's ID, from the thread pointer. 0 while mutexes are left to glibc.
static ID_OFFSET: AtomicUsize = AtomicUsize::new(0);

impl Mutex {
    /// # Safety
    /// `address` must be that of a `pthread_mutex_t` or an `mtx_t`, which outlives the result's use.
    #[inline(always)]
    pub unsafe fn at<'a>(address: *mut c_void) -> &'a Mutex {
        // SAFETY: the caller vouches for it.
        unsafe { &*address.cast() }
    }

    /// Whether a thread may be waiting for it.
    #[inline(always)]
    pub fn has_waiters(&self) -> bool {
        matches!(self.word.load(Relaxed), 2 | ..0)
    }

    /// Whether other processes may use it.
    pub fn is_between_processes(&self) -> bool {
        self.kind.load(Relaxed) & PROCESS_SHARED != 0
    }

    /// Takes it if it is free and [simple](SIMPLE). Otherwise changes nothing.
    #[inline(always)]
    pub fn take_if_free(&self) -> bool {
        let id_offset = ID_OFFSET.load(Relaxed);
        id_offset != 0 && self.take(id_offset)
    }

    /// Whether the calling thread holds it once, and it is [simple](SIMPLE).
    pub fn is_held_simply(&self) -> bool {
        self.is_simple_and_own() == Some(true) && self.depth.load(Relaxed) <= 1
    }

    fn is_simple_and_own(&self) -> Option<bool> {
        let id_offset = ID_OFFSET.load(Relaxed);
        (id_offset != 0 && self.kind.load(Relaxed) & !SIMPLE == 0)
            .then(|| self.owner.load(Relaxed) == thread_id(id_offset))
    }

    /// Takes it as glibc does, making each wait on its futex through `sleep`. False, with nothing changed, if it is not
    /// simple, spins first, or is the calling thread's already.
    #[inline(always)]
    pub fn take_by_waiting(&self, sleep: impl Fn(&dyn Fn())) -> bool {
        let kind = self.kind.load(Relaxed);
        if self.is_simple_and_own() != Some(false) || kind & TYPE == libc::PTHREAD_MUTEX_ADAPTIVE_NP {
            return false;
        }
        let operation = libc::FUTEX_WAIT | if kind & PROCESS_SHARED == 0 { libc::FUTEX_PRIVATE_FLAG } else { 0 };
        while self.word.load(Relaxed) == 2 || self.word.swap(2, Acquire) != 0 {
            sleep(&|| {
                // SAFETY: the call only reads the word.
                _ = unsafe {
                    os::programs_syscall(libc::SYS_futex, [self.word.as_ptr() as usize, operation as usize, 2, 0])
                }
            });
        }
        self.own(kind, ID_OFFSET.load(Relaxed));
        true
    }

    #[inline(always)]
    fn take(&self, id_offset: usize) -> bool {
        let kind = self.kind.load(Relaxed);
        // Reading the word first costs more than the rare failed exchange that it would spare.
        let is_taken = kind & !SIMPLE == 0 && self.word.compare_exchange(0, 1, Acquire, Relaxed).is_ok();
        if is_taken {
            self.own(kind, id_offset);
        }
        is_taken
    }

    #[inline(always)]
    fn own(&self, kind: c_int, id_offset: usize) {
        if kind & TYPE == libc::PTHREAD_MUTEX_RECURSIVE {
            self.depth.store(1, Relaxed);
        }
        self.owner.store(thread_id(id_offset), Relaxed);
        self.users.store(self.users.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

/// The ID that glibc compares an owner with. After a raw `fork` or a `vfork`, it is not the kernel's.
#[inline(always)]
fn thread_id(offset: usize) -> c_int {
    let id;
    // SAFETY: glibc gave the offset, which lies in the thread's descriptor.
    unsafe {
        std::arch::asm!("mov {:e}, fs:[{}]", out(reg) id, in(reg) offset, options(nostack, readonly, preserves_flags));
    }
    id
}

/// Turns the shortcuts on, if that is safe in this process.
pub fn enable() {
    if let Some(offset) = id_offset_if_faithful() {
        ID_OFFSET.store(offset, Relaxed);
    }
}

fn id_offset_if_faithful() -> Option<usize> {
    // For debuggers, glibc 2.34 and later export the field's width in bits, its length and its offset.
    let field = Next::new(c"_thread_db_pthread_tid").get();
    let glibc = objects::find(field as u64)?.span;
    // SAFETY: the symbol is three such words.
    let [32, 1, offset] = (unsafe { field.cast::<[u32; 3]>().read() }) else { return None };
    // A race detector or a lock tracer has to see every call.
    if !CALLS.iter().all(|name| glibc.contains(&(Next::new(name).get() as u64))) {
        return None;
    }
    let [lock, unlock] = [c"pthread_mutex_lock", c"pthread_mutex_unlock"].map(|name| Next::new(name).get());
    // SAFETY: these are glibc's functions, which have this type.
    let [lock, unlock] = unsafe { transmute::<[*mut c_void; 2], [Call; 2]>([lock, unlock]) };
    let mut kinds = (0..=SIMPLE).filter(|kind| kind & !SIMPLE == 0);
    kinds.all(|kind| is_faithful(kind, offset as usize, lock, unlock)).then_some(offset as usize)
}

/// Whether glibc's `lock` and [`Mutex::take`] leave the same bytes in a new mutex. With lock elision they do not.
fn is_faithful(kind: c_int, id_offset: usize, lock: Call, unlock: Call) -> bool {
    let [mut theirs, mut ours] = [libc::PTHREAD_MUTEX_INITIALIZER; 2];
    // SAFETY: both are mutexes of this function's own, which differ from a static initialiser only in their kind.
    unsafe {
        let view = |mutex: *mut pthread_mutex_t| Mutex::at(mutex.cast());
        view(&raw mut theirs).kind.store(kind, Relaxed);
        view(&raw mut ours).kind.store(kind, Relaxed);
        let is_taken = view(&raw mut ours).take(id_offset) && lock(&raw mut theirs) == 0;
        let bytes = transmute::<pthread_mutex_t, [u8; size_of::<pthread_mutex_t>()]>;
        let is_same = bytes(ours) == bytes(theirs);
        is_taken && unlock(&raw mut theirs) == 0 && is_same
    }
}
