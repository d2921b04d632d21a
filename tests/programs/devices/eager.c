/* WAY: uses the simulated CUDA driver as a framework does, and prints how many events were recorded. */
#include "driver.h"
#include "framework.h"
#include <pthread.h>
#include <rocprofiler-systems/causal.h>
#include <string.h>

enum { ROUNDS = 200, GRAPHS = 40 };

/* Each of two threads drives a device, and waits for a collective that needs the other's half. */
static void *drive(void *device) {
    CUcontext context;
    CUfunction kernel;
    CALL(cuDevicePrimaryCtxRetain, 7000, &context, (CUdevice)(intptr_t)device);
    CALL(cuCtxPushCurrent, 4000, context);
    CALL(cuModuleGetFunction, 2000, &kernel, NULL, "ncclDevKernel_AllReduce");
    for (int round = 0; round < ROUNDS; round++) {
        compute(device ? 500 : 0);
        CALL(cuLaunchKernel, 4000, kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&(int64_t){200000}}, NULL);
        synchronise();
        if (device) ROCPROFSYS_CAUSAL_PROGRESS_NAMED("round");
    }
    return NULL;
}

static void launch_graphs(void) {
    for (int index = 0; index < GRAPHS; index++) {
        CUstream stream;
        CUgraph graph;
        CUgraphExec executable;
        CALL(cuStreamCreate, 2000, &stream, 0);
        CALL(cuStreamBeginCapture, 10010, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
        CALL(cuStreamEndCapture, 10000, stream, &graph);
        CALL(cuGraphInstantiateWithFlags, 11040, &executable, graph, 0);
        CALL(cuGraphLaunch, 10000, executable, NULL);
    }
    synchronise();
}

static void take_rounds(const char *way) {
    for (int round = 0; round < ROUNDS; round++) {
        if (!strcmp(way, "short")) operate(0, 200, 0, 5);
        if (!strcmp(way, "pageable")) to_device(2000);
        if (!strcmp(way, "long") || !strcmp(way, "callbacks")) operate(0, 1, 0, 4000);
        if (!strcmp(way, "callbacks")) {
            announce();
            block_until_ready();
        } else {
            synchronise();
        }
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("round");
    }
}

int main(int count, char **arguments) {
    const char *way = arguments[count - 1];
    open_device(1000);
    if (!strcmp(way, "two-devices")) {
        pthread_t other;
        pthread_create(&other, NULL, drive, (void *)1);
        drive(NULL);
        pthread_join(other, NULL);
    } else if (!strcmp(way, "graphs")) {
        launch_graphs();
    } else {
        take_rounds(way);
    }
    printf("%ld\n", ((long (*)(const char *))driver_function("simulator_count", 0))("records"));
}
