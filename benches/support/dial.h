/* The file $DIAL, which live.rs has open too: a setting and a length to follow, the ID of the process that counts and, a cache
 * line on, the units done and the nanoseconds spent in the target. Without the variable the setting stays 0. */
#pragma once
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SETTING = 0, LENGTH = 1, PROCESS = 2, UNITS = 8, SPENT = 9, WORDS = 16 };

/* Other constructors may make calls before the file is mapped. */
static atomic_ulong early[WORDS], *dial = early;

__attribute__((constructor)) static void map_dial(void) {
    const char *path = getenv("DIAL");
    if (!path) return;
    int file = open(path, O_RDWR);
    void *mapped = mmap(NULL, sizeof early, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED) abort();
    close(file);
    dial = mapped;
}
