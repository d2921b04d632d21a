/* A user's own tool for OpenMP and for Kokkos, which says that it was started. */

#include <stdio.h>

static int initialize(void) { return puts("own OMPT tool") >= 0; }
static void finalize(void) {}

void *ompt_start_tool(void) {
    static struct {
        int (*initialize)(void);
        void (*finalize)(void);
        void *data;
    } tool = {initialize, finalize, NULL};
    return &tool;
}

void kokkosp_init_library(void) { puts("own Kokkos tool"); }
