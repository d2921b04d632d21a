/* A stand-in for ROCTx that prints each call and gives results that no other implementation would. */

#include "roctx.h"

#include <stdio.h>

void roctxMarkA(const char *message) { printf("mark %s\n", message); }
int roctxRangePushA(const char *message) { return printf("push %s\n", message); }
int roctxRangePop(void) { return printf("pop\n"); }
uint64_t roctxRangeStartA(const char *message) { return 1000 + printf("start %s\n", message); }
void roctxRangeStop(uint64_t id) { printf("stop %lu\n", id); }

#ifndef OLD
int roctxGetThreadId(uint64_t *id) { return *id = 77, 1; }
int roctxProfilerPause(uint64_t thread) { return printf("pause %lu\n", thread); }
int roctxProfilerResume(uint64_t thread) { return printf("resume %lu\n", thread); }
int roctxNameOsThread(const char *name) { return printf("thread %s\n", name); }
int roctxNameHsaAgent(const char *name, const void *agent) { return printf("agent %s %p\n", name, agent); }
int roctxNameHipDevice(const char *name, int device) { return printf("device %s %d\n", name, device); }
int roctxNameHipStream(const char *name, const void *stream) { return printf("stream %s %p\n", name, stream); }
#endif
