/* Prints which optional runtimes it can find. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    const char *symbols[] = {"MPI_Init", "MPI_Allreduce", "roctxRangePushA", "roctxProfilerPause"};
    for (int i = 0; i < 4; i++) {
        printf("%d", dlsym(RTLD_DEFAULT, symbols[i]) != NULL);
        printf("%d\n", dlerror() != NULL);
    }
    return 0;
}
