/* Prints all that a program can see of the simulated CUDA driver's state, after calls that a profiler follows. */
#include "driver.h"

static void launch(CUfunction kernel, CUstream stream, int64_t us) {
    int64_t nanoseconds = us * 1000;
    void *arguments[] = {&nanoseconds};
    CALL(cuLaunchKernel, 4000, kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL);
}

int main(int argc, char **argv) {
    (void)argv;
    per_thread_streams = argc > 1;
    CUcontext near, far, current;
    CUstream stream, far_stream;
    CUfunction kernel;
    CUgraph graph;
    CUgraphExec executable;
    CALL(cuInit, 2000, 0);
    CALL(cuDevicePrimaryCtxRetain, 7000, &near, 0);
    CALL(cuDevicePrimaryCtxRetain, 7000, &far, 1);
    CALL(cuCtxPushCurrent, 4000, far);
    CALL(cuStreamCreate, 2000, &far_stream, 0);
    CALL(cuCtxPushCurrent, 4000, near);
    CALL(cuStreamCreate, 2000, &stream, CU_STREAM_NON_BLOCKING);
    CALL(cuModuleGetFunction, 2000, &kernel, NULL, "_Z5scaleIfEvPT_");

    launch(kernel, far_stream, 100);
    CALL(cuCtxGetCurrent, 4000, &current);
    printf("context kept: %d\n", current == near);

    /* As UCX does around each copy. */
    CUkernel of_library;
    CALL(cuLibraryGetKernel, 12000, &of_library, NULL, "from_a_library");
    launch((CUfunction)of_library, stream, 20000);
    CALL(cuDevicePrimaryCtxRetain, 7000, &current, 0);
    CALL(cuDevicePrimaryCtxRelease, 11000, 0);
    CALL(cuStreamSynchronize, 2000, stream);

    CUgraphNodeParams node = {.type = argc > 1 ? CU_GRAPH_NODE_TYPE_WAIT_EVENT : CU_GRAPH_NODE_TYPE_KERNEL};
    CUlaunchAttribute attributes[2] = {{.id = CU_LAUNCH_ATTRIBUTE_PRIORITY}, {.id = CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT}};
    const CUlaunchConfig config = {.hStream = stream, .attrs = attributes, .numAttrs = (unsigned)argc};
    CALL(cuGraphAddNode, 12020, NULL, NULL, NULL, 0, &node);
    CALL(cuLaunchKernelEx, 11060, &config, kernel, (void *[]){&(int64_t){1000}}, NULL);

    launch(kernel, NULL, 5000);
    CALL(cuStreamBeginCapture, 10010, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    launch(kernel, stream, 100);
    launch(kernel, NULL, 100);
    CALL(cuStreamEndCapture, 10000, stream, &graph);
    CALL(cuGraphInstantiateWithFlags, 11040, &executable, graph, 0);
    CALL(cuGraphLaunch, 10000, executable, stream);
    CALL(cuCtxSynchronize, 2000);
    CALL(cuStreamQuery, 2000, stream);

    launch(kernel, stream, 1000);
    CALL(cuDevicePrimaryCtxReset, 11000, 0);
    launch(kernel, CU_STREAM_LEGACY, 100);
    CALL(cuStreamSynchronize, 2000, CU_STREAM_LEGACY);

    launch(kernel, NULL, 20000);
    CALL(cuDevicePrimaryCtxRelease, 11000, 0);
    launch(kernel, NULL, 100);
    CALL(cuCtxSynchronize, 2000);

    long (*from_the_future)(long) = (long (*)(long))driver_function("cuStreamQuery", 99000);
    long (*count)(const char *) = (long (*)(const char *))driver_function("simulator_count", 12000);
    printf("%ld, missing: %p\n", from_the_future(41), driver_function("cuMemcpyAsync", 12000));
    printf("%ld waits, %ld misuses\n", count("waits"), count("misuses"));
    return 0;
}
