//! `cuGetProcAddress`, by which the CUDA runtime gets every driver function.
//!
//! One name stands for several functions, chosen by a CUDA version and by the meaning of the default stream. To learn
//! which one the program was given, the driver is asked for each form that has a wrapper, and the addresses are
//! compared. A form from a later CUDA, with other arguments, then matches none and is left alone.

use super::super::{NO_DEVICE, SUCCESS, succeeded};
use super::{ENTRIES, cuGetProcAddress, cuGetProcAddress_v2};
use crate::entry::{Args, Entry, out, status};
use causal_engine::host::warn;
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

const LEGACY_STREAM_FLAG: usize = 1;
const PER_THREAD_STREAM_FLAG: usize = 2;
/// The first version with `cuGetProcAddress`. Every driver that has it accepts this one.
const USUAL_VERSION: usize = 11030;

/// A CUDA version under which the driver gives out the function with this exported name.
fn version_of(exported: &str) -> usize {
    match exported {
        "cuStreamBeginCapture" => 10000,
        "cuCtxCreate_v2" | "cuDevicePrimaryCtxRelease" | "cuDevicePrimaryCtxReset" => 10020,
        "cuCtxCreate_v3" => 11040,
        "cuLaunchKernelEx" => 11060,
        "cuStreamWaitValue32_v2" | "cuStreamWaitValue64_v2" | "cuStreamBatchMemOp_v2" => 11070,
        "cuStreamWriteValue32_v2" | "cuStreamWriteValue64_v2" | "cuGraphAddBatchMemOpNode" => 11070,
        "cuGetProcAddress_v2" => 12000,
        "cuMemPrefetchAsync_v2" | "cuGraphAddNode" => 12020,
        "cuFuncGetName" | "cuKernelGetName" | "cuStreamBeginCaptureToGraph" | "cuGraphAddNode_v2" => 12030,
        "cuGreenCtxCreate" | "cuGreenCtxRecordEvent" | "cuGreenCtxWaitEvent" => 12040,
        "cuCtxCreate_v4" | "cuCtxWaitEvent" | "cuCtxRecordEvent" => 12050,
        "cuMemBatchDecompressAsync" => 12060,
        "cuMemcpyBatchAsync" | "cuMemcpy3DBatchAsync" => 12080,
        "cuCtxSynchronize_v2" | "cuMemcpyBatchAsync_v2" | "cuMemcpy3DBatchAsync_v2" | "cuMemPrefetchBatchAsync" => {
            13000
        }
        "cuMemDiscardAndPrefetchBatchAsync" => 13000,
        "cuLaunchHostFunc_v2" | "cuStreamBeginCaptureToCig" | "cuStreamEndCaptureToCig" => 13010,
        "cuMemcpyWithAttributesAsync" | "cuMemcpy3DWithAttributesAsync" => 13020,
        "cuStreamBeginRecaptureToGraph" => 13030,
        "cuGraphAddNode_v3" => 13040,
        "cuFabricCpyBatchAsync" => 13050,
        _ => USUAL_VERSION,
    }
}

/// A driver function that the adapter calls.
pub struct Fetched {
    entry: Entry,
    exists: OnceLock<bool>,
}

impl Fetched {
    /// `name` has no version suffix.
    pub const fn new(name: &'static CStr) -> Self {
        Self { entry: Entry::unwrapped(name), exists: OnceLock::new() }
    }

    /// Returns the status, or `None` if the driver lacks the function.
    ///
    /// # Safety
    /// `words` must be valid arguments for it.
    pub unsafe fn call(&self, words: &[usize]) -> Option<i32> {
        let name = self.entry.name;
        let fetch = || fetch(name, version_of(&name.to_string_lossy()), LEGACY_STREAM_FLAG);
        self.exists.get_or_init(|| fetch().map(|real| self.entry.bind(real)).is_some()).then_some(())?;
        // SAFETY: by this function's contract.
        unsafe { self.entry.call(words) }.map(status)
    }
}

pub fn is_lookup(entry: &Entry) -> bool {
    std::ptr::eq(entry, &cuGetProcAddress::ENTRY) || std::ptr::eq(entry, &cuGetProcAddress_v2::ENTRY)
}

/// Makes the program's lookup, and swaps the result for its wrapper.
pub fn look_up(entry: &Entry, args: &Args) -> usize {
    if entry.real().is_none() {
        return NO_DEVICE as usize;
    }
    let result = entry.forward(args);
    if status(result) == SUCCESS {
        // SAFETY: the driver has accepted the name, and written the address.
        let (name, address) = unsafe { (CStr::from_ptr(args[0] as *const _), &mut *(args[1] as *mut *mut c_void)) };
        if !address.is_null() {
            *address = wrapper_for(name, *address, args[2] as u32 as usize).unwrap_or(*address);
        }
    }
    result
}

fn wrapper_for(name: &CStr, real: *mut c_void, wanted_version: usize) -> Option<*mut c_void> {
    let mut newest_known = None;
    for entry in ENTRIES {
        let exported = entry.name.to_str().ok()?;
        let per_thread = exported.strip_suffix("_ptsz").or(exported.strip_suffix("_ptds"));
        if exported.split('_').next().map(str::as_bytes) != Some(name.to_bytes()) {
            continue;
        }
        let version = version_of(per_thread.unwrap_or(exported));
        newest_known = newest_known.max(Some(version));
        if fetch(name, version, if per_thread.is_some() { PER_THREAD_STREAM_FLAG } else { LEGACY_STREAM_FLAG })
            == Some(real)
        {
            entry.bind(real);
            return entry.wrapper.map(|wrapper| wrapper as *mut c_void);
        }
    }
    if wanted_version > newest_known? {
        warn(&format!(
            "This CUDA version has a form of {} that the device timeline does not model. If the program calls it, \
             gains are unreliable: check them with a real change.",
            name.to_string_lossy()
        ));
    }
    None
}

fn fetch(name: &CStr, version: usize, flags: usize) -> Option<*mut c_void> {
    let both = [&cuGetProcAddress_v2::ENTRY, &cuGetProcAddress::ENTRY];
    let lookup = both
        .into_iter()
        .find(|entry| entry.bound().is_some())
        .or_else(|| both.into_iter().find(|entry| entry.real().is_some()))?;
    let mut address: *mut c_void = std::ptr::null_mut();
    // SAFETY: both forms take a name, a place for the address, a version and flags; the newer one's status may be null.
    succeeded(unsafe { lookup.call(&[name.as_ptr() as usize, out(&mut address), version, flags, 0]) }.map(status))?;
    (!address.is_null()).then_some(address)
}
