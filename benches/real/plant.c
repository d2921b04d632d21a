/* Gives an unmodified program a line that can really be made faster, by standing in for a library function.
 *
 * Before each call of BEFORE it computes for about the dial's length in nanoseconds, and each call of UNIT is a unit of progress.
 * The dial's setting is the percent of that work to leave out. */
#define _GNU_SOURCE
#include "dial.h"
#include <dlfcn.h>

#ifdef WITH_COZ
#include <coz.h>
#define UNIT_PROGRESS() COZ_PROGRESS_NAMED("unit")
#else
#include <rocprofiler-systems/causal.h>
#define UNIT_PROGRESS() ROCPROFSYS_CAUSAL_PROGRESS_NAMED("unit")
#endif

static inline __attribute__((always_inline)) void compute(void) {
    uint64_t turns = dial[LENGTH] * (100 - atomic_load_explicit(&dial[SETTING], memory_order_relaxed)) / 100 + 1, product = 3;
    __asm__ volatile(".p2align 4\n1: imul %1, %1\ndec %0\njnz 1b" : "+r"(turns), "+r"(product)); /* TARGET */
}

static inline __attribute__((always_inline)) void count_unit(void) {
    UNIT_PROGRESS();
    atomic_fetch_add_explicit(&dial[UNITS], 1, memory_order_relaxed);
    if (!dial[PROCESS]) dial[PROCESS] = getpid();
}

typedef intptr_t word;
typedef word function(word, word, word, word, word, word);

#define STAND_IN(own, name, action)                                                                                  \
    function own __asm__(name);                                                                                      \
    word own(word a, word b, word c, word d, word e, word f) {                                                       \
        static function *next;                                                                                       \
        if (!next) *(void **)&next = dlsym(RTLD_NEXT, name);                                                         \
        action;                                                                                                      \
        return next(a, b, c, d, e, f);                                                                               \
    }

#ifdef UNIT
STAND_IN(planted, BEFORE, compute())
STAND_IN(counted, UNIT, count_unit())
#else
STAND_IN(planted, BEFORE, compute(); count_unit())
#endif
