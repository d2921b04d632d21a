//! The CUDA driver, `libcuda`, which every form of the CUDA runtime goes through. It keeps no last error.

mod lookup;

use super::On::{Config, Default, Word};
use super::Role::{self, Launch};
use super::callback::Form;
use super::events::EventTimer;
use super::launch::Direction::{OnDevice, ToDevice, ToHost, Unknown};
use super::launch::Work::{Copy, Fill, Graph, Kernel};
use super::{Own, Vendor, intercept, succeeded};
use crate::entry::{Args, Entry, entries, out};
use causal_engine::device::Tracker;
use causal_engine::host;
use lookup::Fetched;
use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

// Of two versions of one function, the older comes first; so does the form for the legacy default stream.
entries! {
    intercept_or_look_up;

    cuGetProcAddress cuGetProcAddress_v2 cuInit cuDevicePrimaryCtxRetain cuCtxCreate_v2 cuCtxCreate_v3 cuCtxCreate_v4
    cuStreamCreate cuStreamCreateWithPriority cuMemAlloc_v2 => Role::SetUp,

    cuLaunchKernel cuLaunchKernel_ptsz cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz
        => Launch(Kernel, Word(8)),
    cuLaunchKernelEx cuLaunchKernelEx_ptsz => Launch(Kernel, Config),
    cuGraphLaunch cuGraphLaunch_ptsz => Launch(Graph, Word(1)),

    cuMemcpyHtoD_v2 cuMemcpyHtoD_v2_ptds cuMemcpyHtoA_v2 cuMemcpyHtoA_v2_ptds => Launch(Copy(ToDevice), Default),
    cuMemcpyDtoH_v2 cuMemcpyDtoH_v2_ptds cuMemcpyAtoH_v2 cuMemcpyAtoH_v2_ptds => Launch(Copy(ToHost), Default),
    cuMemcpyDtoD_v2 cuMemcpyDtoD_v2_ptds cuMemcpyDtoA_v2 cuMemcpyDtoA_v2_ptds cuMemcpyAtoD_v2 cuMemcpyAtoD_v2_ptds
    cuMemcpyAtoA_v2 cuMemcpyAtoA_v2_ptds cuMemcpyPeer cuMemcpyPeer_ptds cuMemcpy3DPeer cuMemcpy3DPeer_ptds
        => Launch(Copy(OnDevice), Default),
    cuMemcpy cuMemcpy_ptds cuMemcpy2D_v2 cuMemcpy2D_v2_ptds cuMemcpy2DUnaligned_v2 cuMemcpy2DUnaligned_v2_ptds
    cuMemcpy3D_v2 cuMemcpy3D_v2_ptds => Launch(Copy(Unknown), Default),
    cuMemcpyHtoDAsync_v2 cuMemcpyHtoDAsync_v2_ptsz => Launch(Copy(ToDevice), Word(3)),
    cuMemcpyDtoHAsync_v2 cuMemcpyDtoHAsync_v2_ptsz => Launch(Copy(ToHost), Word(3)),
    cuMemcpyDtoDAsync_v2 cuMemcpyDtoDAsync_v2_ptsz => Launch(Copy(OnDevice), Word(3)),
    cuMemcpyHtoAAsync_v2 cuMemcpyHtoAAsync_v2_ptsz => Launch(Copy(ToDevice), Word(4)),
    cuMemcpyAtoHAsync_v2 cuMemcpyAtoHAsync_v2_ptsz => Launch(Copy(ToHost), Word(4)),
    cuMemcpyPeerAsync cuMemcpyPeerAsync_ptsz => Launch(Copy(OnDevice), Word(5)),
    cuMemcpy3DPeerAsync cuMemcpy3DPeerAsync_ptsz => Launch(Copy(OnDevice), Word(1)),
    cuMemcpy2DAsync_v2 cuMemcpy2DAsync_v2_ptsz cuMemcpy3DAsync_v2 cuMemcpy3DAsync_v2_ptsz
        => Launch(Copy(Unknown), Word(1)),
    cuMemcpy3DWithAttributesAsync cuMemcpy3DWithAttributesAsync_ptsz => Launch(Copy(Unknown), Word(2)),
    cuMemcpyAsync cuMemcpyAsync_ptsz cuMemPrefetchAsync cuMemPrefetchAsync_ptsz => Launch(Copy(Unknown), Word(3)),
    cuMemPrefetchAsync_v2 cuMemPrefetchAsync_v2_ptsz cuMemcpyWithAttributesAsync cuMemcpyWithAttributesAsync_ptsz
    cuMemcpy3DBatchAsync cuMemcpy3DBatchAsync_ptsz => Launch(Copy(Unknown), Word(4)),
    cuMemcpy3DBatchAsync_v2 cuMemcpy3DBatchAsync_v2_ptsz => Launch(Copy(Unknown), Word(3)),
    cuFabricCpyBatchAsync cuFabricCpyBatchAsync_ptsz => Launch(Copy(Unknown), Word(3)),
    cuMemBatchDecompressAsync cuMemBatchDecompressAsync_ptsz => Launch(Copy(Unknown), Word(4)),
    cuMemPrefetchBatchAsync cuMemPrefetchBatchAsync_ptsz cuMemDiscardAndPrefetchBatchAsync
    cuMemDiscardAndPrefetchBatchAsync_ptsz => Launch(Copy(Unknown), Word(7)),
    cuMemcpyBatchAsync cuMemcpyBatchAsync_ptsz => Launch(Copy(Unknown), Word(8)),
    cuMemcpyBatchAsync_v2 cuMemcpyBatchAsync_v2_ptsz => Launch(Copy(Unknown), Word(7)),

    cuMemsetD8_v2 cuMemsetD8_v2_ptds cuMemsetD16_v2 cuMemsetD16_v2_ptds cuMemsetD32_v2 cuMemsetD32_v2_ptds
    cuMemsetD2D8_v2 cuMemsetD2D8_v2_ptds cuMemsetD2D16_v2 cuMemsetD2D16_v2_ptds cuMemsetD2D32_v2 cuMemsetD2D32_v2_ptds
        => Launch(Fill, Default),
    cuMemsetD8Async cuMemsetD8Async_ptsz cuMemsetD16Async cuMemsetD16Async_ptsz cuMemsetD32Async cuMemsetD32Async_ptsz
        => Launch(Fill, Word(3)),
    cuMemsetD2D8Async cuMemsetD2D8Async_ptsz cuMemsetD2D16Async cuMemsetD2D16Async_ptsz cuMemsetD2D32Async
    cuMemsetD2D32Async_ptsz => Launch(Fill, Word(5)),

    cuEventRecord cuEventRecord_ptsz cuEventRecordWithFlags cuEventRecordWithFlags_ptsz => Role::RecordEvent,
    cuStreamWaitEvent cuStreamWaitEvent_ptsz => Role::HoldStream,
    cuStreamSynchronize cuStreamSynchronize_ptsz => Role::WaitStream,
    cuEventSynchronize => Role::WaitEvent,
    cuCtxSynchronize => Role::WaitDevice,
    cuCtxSynchronize_v2 => Role::WaitContext,
    cuMemFree_v2 cuMemFreeHost => Role::Free,
    cuStreamQuery cuStreamQuery_ptsz => Role::PollStream,
    cuEventQuery => Role::PollEvent,
    cuStreamBeginCapture cuStreamBeginCapture_ptsz cuStreamBeginCapture_v2 cuStreamBeginCapture_v2_ptsz
    cuStreamBeginCaptureToGraph cuStreamBeginCaptureToGraph_ptsz cuStreamBeginCaptureToCig
    cuStreamBeginCaptureToCig_ptsz cuStreamBeginRecaptureToGraph cuStreamBeginRecaptureToGraph_ptsz => Role::BeginCapture,
    cuStreamEndCapture cuStreamEndCapture_ptsz cuStreamEndCaptureToCig cuStreamEndCaptureToCig_ptsz => Role::EndCapture,
    cuEventDestroy_v2 => Role::DestroyEvent,
    cuStreamDestroy_v2 => Role::DestroyStream,
    cuCtxDestroy_v2 cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2 => Role::Reset,
    cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2 => Role::Release,

    cuGraphAddNode => Role::AddNode(4),
    cuGraphAddNode_v2 cuGraphAddNode_v3 => Role::AddNode(5),

    cuStreamAddCallback cuStreamAddCallback_ptsz => Role::CallBack(Form::WithStatus),
    cuLaunchHostFunc cuLaunchHostFunc_ptsz cuLaunchHostFunc_v2 cuLaunchHostFunc_v2_ptsz => Role::CallBack(Form::Plain),
    cuGraphAddHostNode cuStreamWriteValue32 cuStreamWriteValue32_ptsz cuStreamWriteValue32_v2
    cuStreamWriteValue32_v2_ptsz cuStreamWriteValue64 cuStreamWriteValue64_ptsz cuStreamWriteValue64_v2
    cuStreamWriteValue64_v2_ptsz => Role::Signal,
    cuStreamWaitValue32 cuStreamWaitValue32_ptsz cuStreamWaitValue32_v2 cuStreamWaitValue32_v2_ptsz cuStreamWaitValue64
    cuStreamWaitValue64_ptsz cuStreamWaitValue64_v2 cuStreamWaitValue64_v2_ptsz cuStreamBatchMemOp cuStreamBatchMemOp_ptsz
    cuStreamBatchMemOp_v2 cuStreamBatchMemOp_v2_ptsz cuWaitExternalSemaphoresAsync cuWaitExternalSemaphoresAsync_ptsz
    cuSignalExternalSemaphoresAsync cuSignalExternalSemaphoresAsync_ptsz cuIpcOpenEventHandle cuLaunch cuLaunchGrid
    cuLaunchGridAsync cuLaunchCooperativeKernelMultiDevice cuGraphAddEventRecordNode cuGraphAddEventWaitNode
    cuGraphAddExternalSemaphoresSignalNode cuGraphAddExternalSemaphoresWaitNode cuGraphAddBatchMemOpNode cuCtxWaitEvent
    cuCtxRecordEvent cuGreenCtxCreate cuGreenCtxRecordEvent cuGreenCtxWaitEvent cuGraphicsMapResources
    cuGraphicsMapResources_ptsz cuGraphicsUnmapResources cuGraphicsUnmapResources_ptsz => Role::Unmodelled,
}

#[inline(never)]
fn intercept_or_look_up(entry: &Entry, role: &Role, args: &Args) -> usize {
    if lookup::is_lookup(entry) { lookup::look_up(entry, args) } else { intercept::<Cuda>(entry, role, args) }
}

static CREATE_EVENT: Fetched = Fetched::new(c"cuEventCreate");
static RECORD_EVENT: Fetched = Fetched::new(c"cuEventRecord");
static QUERY_EVENT: Fetched = Fetched::new(c"cuEventQuery");
static ELAPSED_TIME: Fetched = Fetched::new(c"cuEventElapsedTime");
static DESTROY_EVENT: Fetched = Fetched::new(c"cuEventDestroy");
static QUERY_STREAM: Fetched = Fetched::new(c"cuStreamQuery");
static STREAM_FLAGS: Fetched = Fetched::new(c"cuStreamGetFlags");
static ADD_CALLBACK: Fetched = Fetched::new(c"cuStreamAddCallback");
static STREAM_CONTEXT: Fetched = Fetched::new(c"cuStreamGetCtx");
static CURRENT_CONTEXT: Fetched = Fetched::new(c"cuCtxGetCurrent");
static PUSH_CONTEXT: Fetched = Fetched::new(c"cuCtxPushCurrent");
static POP_CONTEXT: Fetched = Fetched::new(c"cuCtxPopCurrent");
static PRIMARY_STATE: Fetched = Fetched::new(c"cuDevicePrimaryCtxGetState");
static FUNCTION_NAME: Fetched = Fetched::new(c"cuFuncGetName");
static KERNEL_NAME: Fetched = Fetched::new(c"cuKernelGetName");

struct Cuda;

impl Vendor for Cuda {
    const EVENTS_OUTLIVE_STREAMS: bool = true;
    const TIMING_FLAGS: usize = 0;

    fn tracker() -> &'static Tracker<host::Kernel, EventTimer<Self>> {
        static TRACKER: LazyLock<Tracker<host::Kernel, EventTimer<Cuda>>> =
            LazyLock::new(|| Tracker::new(EventTimer::new()));
        &TRACKER
    }

    unsafe fn own(call: Own, words: &[usize]) -> Option<i32> {
        let function = match call {
            Own::CreateEvent => &CREATE_EVENT,
            Own::RecordEvent => &RECORD_EVENT,
            Own::QueryEvent => &QUERY_EVENT,
            Own::ElapsedTime => &ELAPSED_TIME,
            Own::DestroyEvent => &DESTROY_EVENT,
            Own::QueryStream => &QUERY_STREAM,
            Own::StreamFlags => &STREAM_FLAGS,
            Own::AddCallback => &ADD_CALLBACK,
        };
        // SAFETY: by this function's contract.
        unsafe { function.call(words) }
    }

    fn current_device() -> Option<usize> {
        let mut context = 0_usize;
        // SAFETY: it writes one handle.
        succeeded(unsafe { CURRENT_CONTEXT.call(&[out(&mut context)]) })?;
        (context != 0).then_some(context)
    }

    fn device_of(stream: usize) -> Option<usize> {
        let mut context = 0_usize;
        // SAFETY: the stream is valid, and it writes one handle.
        succeeded(unsafe { STREAM_CONTEXT.call(&[stream, out(&mut context)]) }).map(|()| context)
    }

    fn on_device<R>(context: usize, action: impl FnOnce() -> R) -> Option<R> {
        if Self::current_device() == Some(context) {
            return Some(action());
        }
        // SAFETY: the context is that of a valid stream.
        succeeded(unsafe { PUSH_CONTEXT.call(&[context]) })?;
        let result = action();
        // SAFETY: it undoes the push, and writes one handle.
        unsafe { POP_CONTEXT.call(&[out(&mut 0_usize)]) };
        Some(result)
    }

    /// A launch takes a `CUfunction` or a `CUkernel`, and does not say which.
    fn kernel_name<'a>(function: usize, _is_host_stub: bool) -> Option<&'a CStr> {
        [&FUNCTION_NAME, &KERNEL_NAME].into_iter().find_map(|get_name| {
            let mut name: *const c_char = std::ptr::null();
            // SAFETY: the driver has just accepted the handle, and keeps the name for as long as its module.
            unsafe {
                succeeded(get_name.call(&[out(&mut name), function]))?;
                (!name.is_null()).then(|| CStr::from_ptr(name))
            }
        })
    }

    fn restore_last_error() {}

    fn has_primary_context(device: usize) -> bool {
        let mut is_active = 0_i32;
        // SAFETY: it writes the context's flags and whether it is active, each an `int`.
        succeeded(unsafe { PRIMARY_STATE.call(&[device, out(&mut 0_u32), out(&mut is_active)]) }).is_some()
            && is_active != 0
    }
}
