/* OpenCL: a polling loop is hot, and worth nothing.
 *
 * The host asks again and again whether the kernel has finished. Asking faster gains nothing; a faster relax() or
 * summarise() does. It needs no GPU: PoCL (pocl-opencl-icd) runs it on the CPU.
 *
 *     cc -O2 -g polling.c $(rocprofsys-causal flags) -lOpenCL -o polling
 *     rocprofsys-causal -- ./polling
 */

#define CL_TARGET_OPENCL_VERSION 120
#include "../work.h"

#include <CL/cl.h>
#include <rocprofiler-systems/causal.h>
#include <stdio.h>

static const char *source = "kernel void relax(global float *cell) {"
                            "    float value = *cell;"
                            "    for (int step = 0; step < 1000000; step++) value = 0.5f * value + 1.0f;"
                            "    *cell = value;"
                            "}";

static void check(cl_int error) {
    if (error == CL_SUCCESS) return;
    fprintf(stderr, "OpenCL error %d\n", error);
    exit(1);
}

static void poll(cl_event event) {
    for (cl_int state = CL_QUEUED; state > CL_COMPLETE;) {
        WORK(5000);
        check(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
    }
}

static void summarise(void) { WORK(700000); }

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel relax = clCreateKernel(program, "relax", NULL);
    cl_mem cell = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, sizeof(float), &(float){0}, NULL);
    check(clSetKernelArg(relax, 0, sizeof(cl_mem), &cell));

    for (long step = rounds(argc, argv, 2000); step > 0; step--) {
        cl_event done;
        check(clEnqueueNDRangeKernel(queue, relax, 1, NULL, &(size_t){1}, NULL, 0, NULL, &done));
        check(clFlush(queue));
        poll(done);
        check(clReleaseEvent(done));
        summarise();
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("step");
    }
    return 0;
}
