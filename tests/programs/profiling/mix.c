// Spends known times in its own code, an inlined function, libc, the kernel and sleep.
#define _GNU_SOURCE
#include "work.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char buffer[1 << 20];

__attribute__((noinline)) void heavy(void) {
    SPIN; // in heavy
}

__attribute__((always_inline)) static inline void folded(void) {
    SPIN; // in folded
}

__attribute__((noinline)) void parse(void) {
    for (int i = 0; i < 500; i++) sink += (unsigned long)strtod("3.14159265358979323846264338327950288e17", NULL); // in libc
}

__attribute__((noinline)) void copy(int zeros) {
    sink += (unsigned long)read(zeros, buffer, sizeof buffer); // in the kernel
}

__attribute__((noinline)) void doze(void) {
    sink += (unsigned long)usleep(2000); // asleep
}

int main(void) {
    int zeros = open("/dev/zero", O_RDONLY);
    FOR_MS(400, heavy());
    FOR_MS(150, folded());
    FOR_MS(150, parse());
    FOR_MS(150, copy(zeros));
    for (int i = 0; i < 75; i++) doze();
    return 0;
}
