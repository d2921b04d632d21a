//! The HIP runtime, `libamdhip64`. Its symbols are versioned, and the unversioned wrappers satisfy every version.

use super::On::{Config, Default, Word};
use super::Role::{self, Launch, LaunchWithEvent};
use super::callback::Form;
use super::events::EventTimer;
use super::launch::Direction::{OnDevice, ToDevice, ToHost, Unknown};
use super::launch::Work::{Copy, CopyByKind, Fill, Graph, Kernel, Stub};
use super::{Own, Vendor, intercept, leave_stream, succeeded};
use crate::entry::{Entry, entries, out, status};
use causal_engine::device::Tracker;
use causal_engine::host::{self, DeviceCall};
use causal_engine::os::{object_of, recovery};
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::LazyLock;

entries! {
    intercept::<Hip>;

    hipGetProcAddress hipGetProcAddress_spt hipGetDriverEntryPoint hipGetDriverEntryPoint_spt => Role::LookUp(|| ENTRIES),

    hipInit hipGetDeviceCount hipGetDevice hipSetDevice hipSetDeviceFlags hipDeviceGet hipDeviceGetAttribute
    hipGetDeviceProperties hipGetDevicePropertiesR0600 hipRuntimeGetVersion hipDriverGetVersion hipMemGetInfo hipMalloc
    hipMallocManaged hipHostMalloc hipStreamCreate hipStreamCreateWithFlags hipStreamCreateWithPriority hipEventCreate
    hipEventCreateWithFlags hipModuleLoad hipModuleLoadData hipGraphInstantiate => Role::SetUp,

    hipLaunchKernel hipLaunchKernel_spt hipLaunchCooperativeKernel hipLaunchCooperativeKernel_spt
        => Launch(Stub, Word(7)),
    hipLaunchKernelExC => Launch(Stub, Config),
    hipExtLaunchKernel => LaunchWithEvent(Stub, Word(7), 9),
    hipModuleLaunchKernel hipModuleLaunchCooperativeKernel => Launch(Kernel, Word(8)),
    hipDrvLaunchKernelEx => Launch(Kernel, Config),
    // Older releases export this one only with C++ linkage.
    hipExtModuleLaunchKernel
    _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j
        => LaunchWithEvent(Kernel, Word(8), 12),
    hipGraphLaunch hipGraphLaunch_spt => Launch(Graph, Word(1)),

    hipMemcpy hipMemcpy_spt => Launch(CopyByKind(3), Default),
    hipMemcpyAsync hipMemcpyAsync_spt hipMemcpyWithStream => Launch(CopyByKind(3), Word(4)),
    hipMemcpyToSymbol hipMemcpyToSymbol_spt hipMemcpyFromSymbol hipMemcpyFromSymbol_spt
        => Launch(CopyByKind(4), Default),
    hipMemcpyToSymbolAsync hipMemcpyToSymbolAsync_spt hipMemcpyFromSymbolAsync hipMemcpyFromSymbolAsync_spt
        => Launch(CopyByKind(4), Word(5)),
    hipMemcpyToArray hipMemcpyFromArray hipMemcpyFromArray_spt => Launch(CopyByKind(5), Default),
    hipMemcpy2D hipMemcpy2D_spt => Launch(CopyByKind(6), Default),
    hipMemcpy2DAsync hipMemcpy2DAsync_spt => Launch(CopyByKind(6), Word(7)),
    hipMemcpy2DToArray hipMemcpy2DToArray_spt hipMemcpy2DFromArray hipMemcpy2DFromArray_spt
        => Launch(CopyByKind(7), Default),
    hipMemcpy2DToArrayAsync hipMemcpy2DToArrayAsync_spt hipMemcpy2DFromArrayAsync hipMemcpy2DFromArrayAsync_spt
        => Launch(CopyByKind(7), Word(8)),
    hipMemcpyHtoD hipMemcpyHtoA => Launch(Copy(ToDevice), Default),
    hipMemcpyDtoH hipMemcpyAtoH => Launch(Copy(ToHost), Default),
    hipMemcpyDtoD hipMemcpyPeer hipMemcpyAtoA hipMemcpyAtoD hipMemcpyDtoA hipMemcpy2DArrayToArray
        => Launch(Copy(OnDevice), Default),
    hipMemcpyHtoDAsync => Launch(Copy(ToDevice), Word(3)),
    hipMemcpyDtoHAsync => Launch(Copy(ToHost), Word(3)),
    hipMemcpyDtoDAsync => Launch(Copy(OnDevice), Word(3)),
    hipMemcpyHtoAAsync => Launch(Copy(ToDevice), Word(4)),
    hipMemcpyAtoHAsync => Launch(Copy(ToHost), Word(4)),
    hipMemcpyPeerAsync => Launch(Copy(OnDevice), Word(5)),
    hipMemcpy3D hipMemcpy3D_spt hipMemcpyParam2D hipDrvMemcpy3D hipDrvMemcpy2DUnaligned
        => Launch(Copy(Unknown), Default),
    hipMemcpy3DAsync hipMemcpy3DAsync_spt hipMemcpyParam2DAsync hipDrvMemcpy3DAsync => Launch(Copy(Unknown), Word(1)),
    hipMemPrefetchAsync => Launch(Copy(Unknown), Word(3)),
    hipMemcpy3DPeer => Launch(Copy(OnDevice), Default),
    hipMemcpy3DPeerAsync => Launch(Copy(OnDevice), Word(1)),
    hipMemcpy3DBatchAsync => Launch(Copy(Unknown), Word(4)),

    hipMemset hipMemset_spt hipMemsetD8 hipMemsetD16 hipMemsetD32 hipMemset2D hipMemset2D_spt hipMemset3D
    hipMemset3D_spt hipMemsetD2D8 hipMemsetD2D16 hipMemsetD2D32 => Launch(Fill, Default),
    hipMemsetAsync hipMemsetAsync_spt hipMemsetD8Async hipMemsetD16Async hipMemsetD32Async => Launch(Fill, Word(3)),
    hipMemset2DAsync hipMemset2DAsync_spt hipMemsetD2D8Async hipMemsetD2D16Async hipMemsetD2D32Async => Launch(Fill, Word(5)),
    hipMemset3DAsync hipMemset3DAsync_spt => Launch(Fill, Word(1)),

    hipEventRecord hipEventRecord_spt hipEventRecordWithFlags => Role::RecordEvent,
    hipStreamWaitEvent hipStreamWaitEvent_spt => Role::HoldStream,
    hipStreamSynchronize hipStreamSynchronize_spt => Role::WaitStream,
    hipEventSynchronize => Role::WaitEvent,
    hipDeviceSynchronize => Role::WaitDevice,
    hipFree hipHostFree hipFreeHost hipFreeArray hipHostUnregister => Role::Free,
    hipStreamQuery hipStreamQuery_spt => Role::PollStream,
    hipEventQuery => Role::PollEvent,
    hipStreamBeginCapture hipStreamBeginCapture_spt hipStreamBeginCaptureToGraph => Role::BeginCapture,
    hipStreamEndCapture hipStreamEndCapture_spt => Role::EndCapture,
    hipEventDestroy => Role::DestroyEvent,
    hipStreamDestroy => Role::DestroyStream,
    hipDeviceReset => Role::Reset,
    hipGraphAddNode => Role::AddNode(4),

    hipStreamAddCallback hipStreamAddCallback_spt => Role::CallBack(Form::WithStatus),
    hipLaunchHostFunc hipLaunchHostFunc_spt => Role::CallBack(Form::Plain),
    hipGraphAddHostNode hipStreamWriteValue32 hipStreamWriteValue64 => Role::Signal,
    hipStreamWaitValue32 hipStreamWaitValue64 hipStreamBatchMemOp hipWaitExternalSemaphoresAsync
    hipSignalExternalSemaphoresAsync hipIpcOpenEventHandle hipLaunchByPtr hipLaunchCooperativeKernelMultiDevice
    hipExtLaunchMultiKernelMultiDevice hipModuleLaunchCooperativeKernelMultiDevice hipHccModuleLaunchKernel
    hipGraphAddEventRecordNode hipGraphAddEventWaitNode hipGraphAddExternalSemaphoresSignalNode
    hipGraphAddExternalSemaphoresWaitNode hipGraphAddBatchMemOpNode hipGraphicsMapResources hipGraphicsUnmapResources
    hipCtxSynchronize hipGreenCtxCreate hipExecutionCtxStreamCreate hipExecutionCtxSynchronize hipExecutionCtxRecordEvent
    hipExecutionCtxWaitEvent hipMemcpyBatchAsync hipExtMemcpyBatchAsync hipMemPrefetchAsync_v2 hipMemPrefetchBatchAsync
    hipMemDiscardAndPrefetchBatchAsync hipDrvMemDiscardAndPrefetchBatchAsync => Role::Unmodelled,
}

static STREAM_FLAGS: Entry = Entry::unwrapped(c"hipStreamGetFlags");
static STREAM_DEVICE: Entry = Entry::unwrapped(c"hipGetStreamDeviceId");
static ELAPSED_TIME: Entry = Entry::unwrapped(c"hipEventElapsedTime");
static KERNEL_NAME: Entry = Entry::unwrapped(c"hipKernelNameRef");
static STUB_NAME: Entry = Entry::unwrapped(c"hipKernelNameRefByPtr");
static PEEK_AT_LAST_ERROR: Entry = Entry::unwrapped(c"hipPeekAtLastError");
static TAKE_LAST_ERROR: Entry = Entry::unwrapped(c"hipGetLastError");

struct Hip;

impl Vendor for Hip {
    /// Querying an event follows a pointer to the stream that it was recorded on.
    const EVENTS_OUTLIVE_STREAMS: bool = false;
    /// `hipEventDisableSystemFence`, without which recording an event flushes the device's caches.
    const TIMING_FLAGS: usize = 0x2000_0000;

    fn tracker() -> &'static Tracker<host::Kernel, EventTimer<Self>> {
        static TRACKER: LazyLock<Tracker<host::Kernel, EventTimer<Hip>>> =
            LazyLock::new(|| Tracker::new(EventTimer::new()));
        &TRACKER
    }

    unsafe fn own(call: Own, words: &[usize]) -> Option<i32> {
        let entry = match call {
            Own::CreateEvent => &hipEventCreateWithFlags::ENTRY,
            Own::RecordEvent => &hipEventRecord::ENTRY,
            Own::QueryEvent => &hipEventQuery::ENTRY,
            Own::ElapsedTime => &ELAPSED_TIME,
            Own::DestroyEvent => &hipEventDestroy::ENTRY,
            Own::QueryStream => &hipStreamQuery::ENTRY,
            Own::StreamFlags => &STREAM_FLAGS,
            Own::AddCallback => &hipStreamAddCallback::ENTRY,
        };
        // SAFETY: by this function's contract; the two calls on the last error take no arguments.
        unsafe {
            let was_clear = succeeded(PEEK_AT_LAST_ERROR.call(&[]).map(status)).is_some();
            let result = entry.call(words).map(status);
            // From ROCm 7 on, a failure stays until it is taken.
            if was_clear && succeeded(result).is_none() {
                TAKE_LAST_ERROR.call(&[]);
            }
            result
        }
    }

    fn current_device() -> Option<usize> {
        let mut device = 0_i32;
        // SAFETY: it writes one `int`.
        succeeded(unsafe { hipGetDevice::ENTRY.call(&[out(&mut device)]) }.map(status))?;
        device.try_into().ok()
    }

    fn device_of(stream: usize) -> Option<usize> {
        // SAFETY: the stream is valid.
        status(unsafe { STREAM_DEVICE.call(&[stream]) }?).try_into().ok()
    }

    fn on_device<R>(device: usize, action: impl FnOnce() -> R) -> Option<R> {
        // SAFETY: it takes a device's number.
        let select = |device| succeeded(unsafe { hipSetDevice::ENTRY.call(&[device]) }.map(status));
        let current = Self::current_device()?;
        if current == device {
            return Some(action());
        }
        select(device)?;
        let result = action();
        select(current).map(|()| result)
    }

    fn kernel_name<'a>(function: usize, is_host_stub: bool) -> Option<&'a CStr> {
        // A launch that finds no such stub takes it for a module's handle. Unlike a stub, that lies in no binary.
        let is_stub = || is_host_stub && !object_of(function).is_null();
        // SAFETY: the runtime has just accepted the function, and keeps its name for as long as its module. The second
        // argument is the default stream.
        unsafe {
            let name = is_host_stub.then(|| STUB_NAME.call(&[function, 0])).flatten().filter(|&name| name != 0);
            let name =
                name.or_else(|| (function != 0 && !is_stub()).then(|| KERNEL_NAME.call(&[function])).flatten())?;
            (name != 0).then(|| CStr::from_ptr(name as *const _))
        }
    }

    /// The runtime's own thread-local destructor ends the stream. Ours is registered later, and so runs earlier.
    fn uses_own_stream(stream: usize) {
        struct OwnStream(Cell<usize>);
        impl Drop for OwnStream {
            fn drop(&mut self) {
                recovery::guarded(|| leave_stream::<Hip>(DeviceCall::enter().as_ref(), self.0.get()));
            }
        }
        thread_local!(static OWN: OwnStream = const { OwnStream(Cell::new(0)) });
        let _ = OWN.try_with(|own| own.0.set(stream));
    }

    /// Before ROCm 7, and for `hipExtGetLastError` since, the last error is simply the result of the latest call.
    fn restore_last_error() {
        Self::current_device();
    }
}
