/* A second unit, with more dead code than a position-independent executable has bytes before its live code. */
#include "probe.h"

#define TEN(x) x x x x x x x x x x

volatile int sink;

void never_called(void) {
    TEN(TEN(TEN(sink++;))) /* @dead */
    shared_inline("dead");
    TEN(TEN(sink++;))
}

void other_unit(void) {
    PROBE("other"); /* @other */
    shared_inline("shared-other"); /* @shared-other */
    AFTER();
}

__attribute__((noinline)) void probe(const char *name) {
    printf("%s %ld\n", name, (long)((char *)__builtin_return_address(0) - &__executable_start));
}
