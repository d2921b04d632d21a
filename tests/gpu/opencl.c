/* gpu.h on the first OpenCL device. Its queues have profiling off, and its launches ask for no event. */
#define CL_TARGET_OPENCL_VERSION 120
#include "gpu.h"

#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) check(call, #call)

/* A CPU takes about a nanosecond a round. */
static const char *source =
    "void spin(global ulong *v, uint n) { ulong x = *v | 1; while (n--) x = x * x ^ n; *v = x; }"
    "kernel void first_kernel(global ulong *v, uint n) { spin(v, n); }"
    "kernel void second_kernel(global ulong *v, uint n) { spin(v, n); }";

static cl_command_queue queues[GPU_STREAMS];
static cl_kernel kernels[2];
static cl_event event;
static cl_mem on_device;
static void *on_host;

static void check(cl_int error, const char *call) {
    if (error == CL_SUCCESS) return;
    fprintf(stderr, "%s failed with %d\n", call, error);
    exit(1);
}

void gpu_open(void) {
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    on_device = clCreateBuffer(context, CL_MEM_READ_WRITE, GPU_BUFFER_BYTES, NULL, NULL);
    on_host = malloc(GPU_BUFFER_BYTES);
    for (int stream = 0; stream < GPU_STREAMS; stream++)
        queues[stream] = clCreateCommandQueue(context, device, 0, NULL);
    for (enum gpu_kernel kernel = GPU_FIRST; kernel <= GPU_SECOND; kernel++) {
        kernels[kernel] = clCreateKernel(program, kernel == GPU_FIRST ? "first_kernel" : "second_kernel", NULL);
        cl_mem value = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(cl_ulong), NULL, NULL);
        CHECK(clSetKernelArg(kernels[kernel], 0, sizeof(cl_mem), &value));
        gpu_launch(0, kernel, 1);
    }
    gpu_wait_for_all();
}

void gpu_launch(int stream, enum gpu_kernel kernel, double us) {
    const cl_uint rounds = (cl_uint)(us * 1000);
    const size_t one = 1;
    CHECK(clSetKernelArg(kernels[kernel], 1, sizeof rounds, &rounds));
    CHECK(clEnqueueNDRangeKernel(queues[stream], kernels[kernel], 1, NULL, &one, &one, 0, NULL, NULL));
    CHECK(clFlush(queues[stream]));
}

void gpu_read(double kilobytes) {
    CHECK(clEnqueueReadBuffer(queues[0], on_device, CL_TRUE, 0, (size_t)(kilobytes * 1000), on_host, 0, NULL, NULL));
}

void gpu_record(int stream) {
    if (event) CHECK(clReleaseEvent(event));
    CHECK(clEnqueueMarkerWithWaitList(queues[stream], 0, NULL, &event));
    CHECK(clFlush(queues[stream]));
}

void gpu_hold(int stream) { CHECK(clEnqueueBarrierWithWaitList(queues[stream], 1, &event, NULL)); }

int gpu_event_is_done(void) {
    cl_int state;
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
    return state == CL_COMPLETE;
}

void gpu_wait(int stream) { CHECK(clFinish(queues[stream])); }

void gpu_wait_for_all(void) {
    for (int stream = 0; stream < GPU_STREAMS; stream++) gpu_wait(stream);
}
