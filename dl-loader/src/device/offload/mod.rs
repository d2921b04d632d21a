//! OpenMP's offloading to AMD devices, which goes through no runtime with streams. It is followed by OMPT's callbacks.
//!
//! Each construct is one piece of device work, its copies included, timed on the host: the runtime queues them and the
//! kernel together, and waits once. With `nowait` it returns sooner, and the construct's task polls for the end.

mod source;

use super::{names, transfer};
use crate::entry::{Args, Entry, entries, status};
use crate::library;
use causal_engine::device::{Host, Moment};
use causal_engine::host::{DeviceCall, Kernel};
use causal_engine::os::recovery::{guarded, lock};
use causal_engine::os::{objects, tls};
use causal_engine::shared::Sort;
use source::Source;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// `ompt_scope_begin`.
const BEGIN: c_int = 1;
/// By `ompt_target_t`, whose `nowait` forms are 8 higher.
const KINDS: [&str; 4] = ["omp target", "omp target enter data", "omp target exit data", "omp target update"];
/// Constructs that share an engine wait for one another, in an order that no callback tells. Only all together can be sped up.
const OVERLAPPING: [&str; 2] = ["overlapping omp targets", "overlapping omp copies"];
/// A shorter overlap is that of the calls, and not of their work.
const LEAST_OVERLAP_NS: i64 = 200_000;
/// A task whose work ended before its first poll leaves its construct behind.
const MOST_DEFERRED: usize = 8192;

static THREAD_NUMBER: Entry = Entry::unwrapped(c"__kmpc_global_thread_num");
static HANDLE_OF_TASK: Entry = Entry::unwrapped(c"__kmpc_omp_get_target_async_handle_ptr");

static IS_FOLLOWED: AtomicBool = AtomicBool::new(false);
static BOOKS: Mutex<Books> =
    Mutex::new(Books { targets: BTreeMap::new(), latest: BTreeMap::new(), deferred: BTreeMap::new() });

/// A construct, and its index in [`KINDS`].
type Place = (Source, usize);

struct Books {
    targets: BTreeMap<Place, Kernel>,
    /// What was last seen running, by device and by whether it only copies.
    latest: BTreeMap<(c_int, bool), Construct>,
    /// By the address of their task's handle.
    deferred: BTreeMap<usize, Construct>,
}

#[derive(Clone, Copy)]
struct Construct {
    place: Place,
    device: c_int,
    target: Kernel,
    began: Moment,
    /// How long it is known to have run.
    length: i64,
}

impl Construct {
    fn seen_until(&self) -> i64 {
        self.began.real_ns + self.length
    }
}

fn sort_of(place: Place) -> Sort {
    if place.1 > 0 { Sort::Copy } else { Sort::Kernel }
}

impl Books {
    fn target(&mut self, place: Place) -> Option<Kernel> {
        let known = self.targets.get(&place).copied();
        let target = known.or_else(|| Kernel::named(place.0.name(KINDS[place.1]), sort_of(place)))?;
        self.targets.insert(place, target);
        Some(target)
    }

    /// Takes in a construct whose length has grown.
    fn saw(&mut self, call: &DeviceCall, construct: Construct) {
        let copies = construct.place.1 > 0;
        let other = self.latest.insert((construct.device, copies), construct);
        let overlaps = |other: &Construct| {
            let shared =
                other.seen_until().min(construct.seen_until()) - other.began.real_ns.max(construct.began.real_ns);
            other.target != construct.target && shared > LEAST_OVERLAP_NS
        };
        let name = OVERLAPPING[usize::from(copies)];
        if let Some(other) = other.filter(overlaps)
            && let Some(all) = Kernel::named(name, sort_of(construct.place))
        {
            for member in [other.target, construct.target].into_iter().filter(|&member| member != all) {
                call.warn(&format!(
                    "'{}' shares its device with another construct, so it is a part of '{name}'.",
                    member.name()
                ));
            }
            self.targets.extend([(other.place, all), (construct.place, all)]);
        }
    }
}

/// Whether the runtime has told of an AMD device, and so will tell of its work.
pub fn is_followed() -> bool {
    IS_FOLLOWED.load(Relaxed)
}

/// The OpenMP runtime, if libomptarget is loaded and this is the name by which it asks for that.
///
/// It tells a tool nothing unless it finds the runtime so, and Debian's is loaded under another name.
pub fn runtime_called(name: &CStr) -> Option<objects::Object> {
    (name == c"libomp.so").then(|| library::find(c"__tgt_register_lib"))??;
    objects::find(library::find(c"ompt_libomp_connect")?.addr() as u64)
}

/// `ompt_callback_device_initialize`. NVIDIA's devices are followed through their driver, and the host's code is sampled.
pub unsafe extern "C" fn on_device(_number: c_int, kind: *const c_char) {
    // SAFETY: the specification makes it a C string.
    if !kind.is_null() && unsafe { CStr::from_ptr(kind) }.to_bytes().windows(3).any(|part| part == b"gfx") {
        IS_FOLLOWED.store(true, Relaxed);
    }
}

/// `ompt_callback_target_emi`. `own` is a word that the runtime keeps for the tool, from the construct's start to its end.
pub extern "C" fn on_construct(
    kind: c_int,
    edge: c_int,
    device: c_int,
    _task: *mut c_void,
    _target_task: *mut c_void,
    own: Option<&mut Option<Box<Open>>>,
    return_address: u64,
) {
    let Some(own) = own.filter(|_| is_followed()) else { return };
    if edge == BEGIN {
        let place = (Source::take(return_address), (kind - 1).rem_euclid(4) as usize);
        // The word has no value yet, so none must be dropped.
        std::mem::forget(std::mem::replace(own, guarded(|| begin(place, device)).flatten()));
    } else if let Some(open) = own.take() {
        guarded(|| end(*open));
    }
}

/// A construct whose thread is in the runtime.
pub struct Open(DeviceCall, Construct);

fn begin(place: Place, device: c_int) -> Option<Box<Open>> {
    tls::set_caller(place.0.return_address);
    let call = DeviceCall::enter()?;
    let Some(target) = lock(&BOOKS).target(place) else {
        call.withhold("The program has more OpenMP constructs and kernels than the profiler has room for. Profile a smaller part of it.");
        return None;
    };
    let began = call.moment();
    Some(Box::new(Open(call, Construct { place, device, target, began, length: 0 })))
}

fn end(Open(call, mut construct): Open) {
    construct.length = call.moment().real_ns - construct.began.real_ns;
    let handle = handle_in_use();
    let mut books = lock(&BOOKS);
    books.saw(&call, construct);
    if books.deferred.len() >= MOST_DEFERRED {
        books.deferred.clear();
    }
    let ended = handle.map_or(Some(construct), |handle| books.deferred.insert(handle, construct));
    drop(books);
    ended.inspect(|ended| call.record_blocking(ended.target, ended.length));
    call.await_end(construct.target, construct.began, construct.length);
}

/// Where the calling task keeps the handle of work that it may come back to.
fn handle_in_use() -> Option<usize> {
    // SAFETY: these are libomp's signatures, and the second gives null or the address of a word in the running task.
    unsafe {
        let place = HANDLE_OF_TASK.call(&[THREAD_NUMBER.call(&[0])?])?;
        (place as *const usize).as_ref().is_some_and(|&handle| handle != 0).then_some(place)
    }
}

enum Role {
    /// It takes the address of a task's handle, and clears that if the work has ended. It may wait for that.
    Poll,
    Copy,
}

entries! {
    follow;

    __tgt_target_nowait_query => Role::Poll,
    omp_target_memcpy omp_target_memcpy_rect => Role::Copy,
}

fn follow(entry: &Entry, role: &Role, args: &Args) -> usize {
    if entry.real().is_none() {
        return usize::MAX;
    }
    let Some(call) = is_followed().then(DeviceCall::enter).flatten() else { return entry.forward(args) };
    let began = call.moment();
    let result = entry.forward(args);
    let length = call.moment().real_ns - began.real_ns;
    let ended = match role {
        Role::Poll => polled(&call, args[0], began, length),
        Role::Copy => {
            transfer(&call, names::OTHER_COPY, None).filter(|_| status(result) == 0).map(|copy| (copy, began, length))
        }
    };
    match ended {
        Some((target, began, length)) => {
            call.record_blocking(target, length);
            call.await_end(target, began, length);
        }
        None => call.resume_at(call.moment().virtual_ns, false),
    }
    result
}

/// The target, start and length of the task's construct, if this poll found its end.
fn polled(call: &DeviceCall, handle: usize, began: Moment, length: i64) -> Option<(Kernel, Moment, i64)> {
    // SAFETY: the runtime has just used the word.
    let has_ended = unsafe { (handle as *const usize).read() } == 0;
    let mut books = lock(&BOOKS);
    let mut construct = books.deferred.remove(&handle)?;
    // Work that a brief poll finds ended may have been so since the thread last looked.
    let has_run_on = !has_ended || length > LEAST_OVERLAP_NS;
    construct.length = length + if has_run_on { began.real_ns - construct.began.real_ns } else { construct.length };
    books.saw(call, construct);
    if !has_ended {
        books.deferred.insert(handle, construct);
    }
    has_ended.then_some((construct.target, construct.began, construct.length))
}
