#include <stdio.h>

extern char __executable_start;
void probe(const char *name);

#define PROBE(name) probe(name)
/* Keeps the call before it from becoming a jump. */
#define AFTER() __asm__ volatile("nop")

static inline __attribute__((always_inline)) void shared_inline(const char *name) {
    PROBE(name); /* @shared */
    AFTER();
}
