//! The wrapped OpenCL functions.

use super::super::names::{FILL, ON_DEVICE, OTHER_COPY, TO_DEVICE, TO_HOST};
use super::Role::{self, Enqueue, Map, Mark};
use super::{Command, intercept};
use crate::entry::entries;

const MAP: &str = "map memory";
const UNMAP: &str = "unmap memory";

const fn kernel(list: usize) -> Command {
    Command { name: None, blocking: None, list }
}

const fn named(name: &'static str, list: usize) -> Command {
    Command { name: Some(name), blocking: None, list }
}

const fn may_block(name: &'static str, blocking: usize, list: usize) -> Command {
    Command { name: Some(name), blocking: Some(blocking), list }
}

entries! {
    intercept;

    clGetPlatformIDs clGetDeviceIDs clCreateSubDevices => Role::SetUp,
    clCreateContext clCreateContextFromType => Role::Create,
    clCreateCommandQueue => Role::CreateQueue,
    clCreateCommandQueueWithProperties => Role::CreateQueueWithProperties,
    clGetCommandQueueInfo => Role::QueueInfo,
    clGetEventProfilingInfo => Role::ProfilingInfo,

    clEnqueueNDRangeKernel => Enqueue(kernel(6)),
    clEnqueueTask => Enqueue(kernel(2)),
    clEnqueueNativeKernel => Enqueue(named("native kernel", 7)),
    clEnqueueReadBuffer => Enqueue(may_block(TO_HOST, 2, 6)),
    clEnqueueReadBufferRect => Enqueue(may_block(TO_HOST, 2, 11)),
    clEnqueueReadImage => Enqueue(may_block(TO_HOST, 2, 8)),
    clEnqueueWriteBuffer => Enqueue(may_block(TO_DEVICE, 2, 6)),
    clEnqueueWriteBufferRect => Enqueue(may_block(TO_DEVICE, 2, 11)),
    clEnqueueWriteImage => Enqueue(may_block(TO_DEVICE, 2, 8)),
    clEnqueueCopyBuffer clEnqueueCopyImage clEnqueueCopyImageToBuffer clEnqueueCopyBufferToImage
        => Enqueue(named(ON_DEVICE, 6)),
    clEnqueueCopyBufferRect => Enqueue(named(ON_DEVICE, 10)),
    clEnqueueSVMMemcpy => Enqueue(may_block(OTHER_COPY, 1, 5)),
    clEnqueueMigrateMemObjects => Enqueue(named(OTHER_COPY, 4)),
    clEnqueueSVMMigrateMem => Enqueue(named(OTHER_COPY, 5)),
    clEnqueueFillBuffer => Enqueue(named(FILL, 6)),
    clEnqueueFillImage clEnqueueSVMMemFill => Enqueue(named(FILL, 5)),
    clEnqueueMapBuffer => Map(may_block(MAP, 2, 6)),
    clEnqueueMapImage => Map(may_block(MAP, 2, 8)),
    clEnqueueSVMMap => Enqueue(may_block(MAP, 1, 5)),
    clEnqueueUnmapMemObject => Enqueue(named(UNMAP, 3)),
    clEnqueueSVMUnmap => Enqueue(named(UNMAP, 2)),

    clEnqueueMarkerWithWaitList => Mark { holds: false, list: Some(1), event: Some(3) },
    clEnqueueBarrierWithWaitList => Mark { holds: true, list: Some(1), event: Some(3) },
    clEnqueueMarker => Mark { holds: false, list: None, event: Some(1) },
    clEnqueueBarrier => Mark { holds: true, list: None, event: None },
    clEnqueueWaitForEvents => Mark { holds: true, list: Some(1), event: None },
    clEnqueueSVMFree => Mark { holds: false, list: Some(5), event: Some(7) },
    clFlush => Role::Flush,
    clFinish => Role::Finish,
    clWaitForEvents => Role::WaitForEvents,
    clGetEventInfo => Role::EventInfo,

    clCreateUserEvent => Role::CreateUserEvent,
    clSetEventCallback => Role::Callback,
    clEnqueueAcquireGLObjects clEnqueueReleaseGLObjects clEnqueueAcquireEGLObjectsKHR clEnqueueReleaseEGLObjectsKHR
        => Role::Unmodelled,
}
