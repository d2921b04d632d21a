// With -DRUNTIME, an OpenCL runtime that gives a kernel's name an absurd length. Without, a program that launches it.
#include <stddef.h>

int clEnqueueNDRangeKernel(void *, void *, unsigned, void *, void *, void *, unsigned, void *, void **);
extern size_t name_length;
extern int launches;

#ifdef RUNTIME
#include <string.h>

size_t name_length;
int launches;

int clGetCommandQueueInfo(void *queue, unsigned name, size_t size, void *value, size_t *needed) {
    (void)queue, (void)name, (void)needed;
    memset(value, 0, size);
    return 0;
}

int clGetKernelInfo(void *kernel, unsigned name, size_t size, void *value, size_t *needed) {
    (void)kernel, (void)name, (void)size, (void)value;
    if (needed) *needed = name_length;
    return 0;
}

int clEnqueueNDRangeKernel(void *queue, void *kernel, unsigned dimensions, void *offset, void *size, void *group,
                           unsigned count, void *events, void **event) {
    (void)queue, (void)kernel, (void)dimensions, (void)offset, (void)size, (void)group, (void)count, (void)events, (void)event;
    launches++;
    return 0;
}
#else
#include "scenario.h"

static void launch_with(size_t length) {
    name_length = length;
    for (int i = 0; i < 3; i++) say("status %d\n", clEnqueueNDRangeKernel(&length, &length, 1, 0, 0, 0, 0, 0, 0));
    say("%d launches\n", launches);
}

static void panic(void) { launch_with((size_t)-1); }

static void out_of_memory(void) { launch_with((size_t)1 << 60); }

SCENARIOS(ONCE(panic), ONCE(out_of_memory))
#endif
