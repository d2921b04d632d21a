/* What the examples have in common: a stand-in for real work, and a length that the command line can set. */

#ifndef EXAMPLES_WORK_H_
#define EXAMPLES_WORK_H_

#include <stdlib.h>

/* About a nanosecond a step. It is a macro, so its time belongs to the line that uses it. */
#define WORK(steps)                                     \
    for (unsigned long i = 0, x = 1; i < (steps); i++) { \
        x *= 6364136223846793005UL;                      \
        __asm__ volatile("" : "+r"(x));                  \
    }

static inline long rounds(int argc, char **argv, long fallback) {
    return argc > 1 ? strtol(argv[1], NULL, 10) : fallback;
}

#endif
