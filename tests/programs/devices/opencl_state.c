/* Prints what a program can see of OpenCL queues, events and buffers, after calls that a profiler follows. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>

#define SHOW(call) printf("%s = %d\n", #call, call)

static cl_context context;
static cl_kernel add_one;

static void use(cl_command_queue queue) {
    cl_queue_properties list[8] = {0};
    cl_command_queue_properties flags = 0;
    size_t bytes = 0;
    SHOW(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    SHOW(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &bytes));
    printf("flags %lu, %zu bytes of properties: %lu %lu\n", flags, bytes, list[0], list[1]);

    const size_t origin[3] = {0}, region[3] = {16, 1, 1}, items = 4;
    cl_int values[4] = {1, 2, 3, 4}, error;
    cl_event written, added, copied;
    cl_ulong start;
    cl_mem from = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, NULL, NULL);
    cl_mem to = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, NULL, NULL);
    SHOW(clSetKernelArg(add_one, 0, sizeof(cl_mem), &from));
    SHOW(clEnqueueFillBuffer(queue, to, values, 4, 0, sizeof values, 0, NULL, NULL));
    SHOW(clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL));
    SHOW(clEnqueueWriteBuffer(queue, from, CL_FALSE, 0, sizeof values, values, 0, NULL, &written));
    SHOW(clEnqueueNDRangeKernel(queue, add_one, 1, NULL, &items, NULL, 1, &written, &added));
    SHOW(clEnqueueNDRangeKernel(queue, add_one, 0, NULL, &items, NULL, 0, NULL, NULL));
    SHOW(clEnqueueCopyBufferRect(queue, from, to, origin, origin, region, 0, 0, 0, 0, 1, &added, &copied));
    SHOW(clWaitForEvents(1, &copied));
    SHOW(clGetEventInfo(added, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof error, &error, NULL));
    printf("status %d\n", error);
    SHOW(clGetEventProfilingInfo(added, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    SHOW(clEnqueueReadBufferRect(queue, to, CL_TRUE, origin, origin, region, 0, 0, 0, 0, values, 0, NULL, NULL));
    cl_int *mapped = clEnqueueMapBuffer(queue, to, CL_TRUE, CL_MAP_READ, 0, sizeof values, 0, NULL, NULL, &error);
    printf("read %d, mapped %d with %d\n", values[0], mapped[3], error);
    SHOW(clEnqueueUnmapMemObject(queue, to, mapped, 0, NULL, NULL));
    SHOW(clFinish(queue));
    SHOW(clReleaseEvent(written) | clReleaseEvent(added) | clReleaseEvent(copied) | clReleaseCommandQueue(queue));
}

int main(void) {
    const char *source = "kernel void add_one(global int *v) { v[get_global_id(0)] += 1; }";
    const cl_queue_properties unordered[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    const cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    SHOW(clBuildProgram(program, 1, &device, "", NULL, NULL));
    add_one = clCreateKernel(program, "add_one", NULL);
    use(clCreateCommandQueue(context, device, 0, NULL));
    use(clCreateCommandQueueWithProperties(context, device, NULL, NULL));
    use(clCreateCommandQueueWithProperties(context, device, unordered, NULL));
    use(clCreateCommandQueueWithProperties(context, device, profiled, NULL));
    SHOW(clFinish(NULL));
    return 0;
}
