/* Makes every ROCTx call and prints the results. It builds as a program, or as a library for load.c. */

#include "roctx.h"

#include <pthread.h>
#include <stdio.h>

static void *stop(void *id) {
    roctxRangeStop(*(uint64_t *)id);
    return NULL;
}

int main(void) {
    for (int i = 0; i < 4; i++) {
        pthread_t thread;
        uint64_t id = roctxRangeStartA("across threads");
        printf("= %lu\n", id);
        printf("= %d\n", roctxRangePushA("outer"));
        printf("= %d\n", roctxRangePushA("inner"));
        roctxMarkA("mark");
        printf("= %d\n", roctxRangePop());
        printf("= %d\n", roctxRangePop());
        if (pthread_create(&thread, NULL, stop, &id) != 0 || pthread_join(thread, NULL) != 0) return 1;
    }
    printf("= %d\n", roctxRangePop());
    roctxRangeStop(123456);
#ifndef OLD
    uint64_t thread = 0;
    printf("= %d\n", roctxGetThreadId(&thread));
    printf("= %d\n", thread != 0);
    printf("= %d\n", roctxProfilerPause(0));
    printf("= %d\n", roctxProfilerResume(0));
    printf("= %d\n", roctxNameOsThread("solver"));
    printf("= %d\n", roctxNameHsaAgent("agent", (void *)0x30));
    printf("= %d\n", roctxNameHipDevice("left GPU", 1));
    printf("= %d\n", roctxNameHipStream("copies", (void *)0x20));
#endif
    return 0;
}
