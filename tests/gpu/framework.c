/* Uses the CUDA driver as PyTorch and XLA do, for Python to call. A kernel is known by a number, and times are in µs. */
#include "framework.h"
#include "driver.h"
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>

enum { KERNELS = 400 };

static CUfunction kernels[KERNELS], all_reduce;
static CUstream for_collectives;
static CUevent ready, reduced;
static CUcontext context;
static double steps_per_us;
static sem_t ordered, done, finished;

/* What the autograd thread is to do. */
static struct {
    int layers, per_bucket;
    double host_us, kernel_us, bucket_us;
} order;

void compute(double us) {
    uint64_t turns = (uint64_t)(us * steps_per_us) + 1, product = 3;
    __asm__ volatile(".p2align 4\n1: imul %1, %1\ndec %0\njnz 1b" : "+r"(turns), "+r"(product) : : "memory");
}

static void launch(CUfunction kernel, CUstream stream, double us, unsigned overlaps) {
    int64_t nanoseconds = (int64_t)(us * 1000);
    void *arguments[] = {&nanoseconds};
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    attribute.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream, &attribute, overlaps};
    CALL(cuLaunchKernelEx, 11060, &config, kernel, arguments, NULL);
}

/* So many eager operators: the dispatcher's work, and then a launch. */
void operate(int kernel, int count, double host_us, double kernel_us) {
    while (count--) {
        compute(host_us);
        launch(kernels[kernel], NULL, kernel_us, 0);
    }
}

/* The same for kernels that may start before the one before has ended. */
void overlap(int kernel, int count, double kernel_us) {
    while (count--) launch(kernels[kernel], NULL, kernel_us, 1);
}

/* As `tensor.item()` waits. */
void synchronise(void) { CALL(cuStreamSynchronize, 2000, NULL); }

/* As `tensor.to("cuda")` copies from pageable memory. */
void to_device(double us) {
    CALL(cuMemcpyHtoDAsync, 3020, 0, &order, (size_t)(us * 1000), NULL);
    synchronise();
}

static void start_reducing(double us) {
    CALL(cuEventRecord, 2000, ready, NULL);
    CALL(cuStreamWaitEvent, 3020, for_collectives, ready, 0);
    launch(all_reduce, for_collectives, us, 0);
    CALL(cuEventRecord, 2000, reduced, for_collectives);
}

/* As `dist.all_reduce`. */
void reduce(double us) {
    start_reducing(us);
    CALL(cuStreamWaitEvent, 3020, NULL, reduced, 0);
}

/* As DDP does, it reduces gradients while it computes the next ones, and its first bucket is a small one. */
static void *autograd(void *unused) {
    CALL(cuCtxPushCurrent, 4000, context);
    for (;;) {
        while (sem_wait(&ordered)) continue;
        for (int layer = 1; layer <= order.layers; layer++) {
            operate(KERNELS - 1, 1, order.host_us, order.kernel_us);
            if (order.per_bucket && layer % order.per_bucket == 0) {
                start_reducing(layer == order.per_bucket ? order.bucket_us / 25 : order.bucket_us);
            }
        }
        if (order.per_bucket) CALL(cuStreamWaitEvent, 3020, NULL, reduced, 0);
        sem_post(&done);
    }
    return unused;
}

/* As `loss.backward()`: it returns once another thread has launched everything. */
void backward(int layers, double host_us, double kernel_us, int per_bucket, double bucket_us) {
    order.layers = layers;
    order.host_us = host_us;
    order.kernel_us = kernel_us;
    order.per_bucket = per_bucket;
    order.bucket_us = bucket_us;
    sem_post(&ordered);
    while (sem_wait(&done)) continue;
}

static void post(void *semaphore) { sem_post(semaphore); }

/* As XLA learns that a result is ready. */
void announce(void) { CALL(cuLaunchHostFunc, 10000, NULL, post, &finished); }

void block_until_ready(void) {
    while (sem_wait(&finished)) continue;
}

void open_device(double steps) {
    steps_per_us = steps;
    CUmodule module = NULL;
    CALL(cuInit, 2000, 0);
    CALL(cuDevicePrimaryCtxRetain, 7000, &context, 0);
    CALL(cuCtxPushCurrent, 4000, context);
    for (int kernel = 0; kernel < KERNELS; kernel++) {
        char name[32];
        snprintf(name, sizeof name, "kernel_%03d", kernel);
        CALL(cuModuleGetFunction, 2000, &kernels[kernel], module, name);
    }
    CALL(cuModuleGetFunction, 2000, &all_reduce, module, "ncclDevKernel_AllReduce");
    CALL(cuStreamCreate, 2000, &for_collectives, CU_STREAM_NON_BLOCKING);
    CALL(cuEventCreate, 2000, &ready, CU_EVENT_DISABLE_TIMING);
    CALL(cuEventCreate, 2000, &reduced, CU_EVENT_DISABLE_TIMING);
    sem_init(&ordered, 0, 0);
    sem_init(&done, 0, 0);
    sem_init(&finished, 0, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, autograd, NULL);
}
