/* Prints a name and the return address of each marked call, relative to the executable's base. */
#include "probe.h"

void other_unit(void);

__attribute__((noinline)) void outlined(void) {
    PROBE("outlined"); /* @outlined */
    AFTER();
}

static inline __attribute__((always_inline)) void inner(const char *name) {
    PROBE(name); /* @inner */
    AFTER();
}

__attribute__((noinline)) void first_caller(void) {
    inner("first"); /* @first */
    AFTER();
}

__attribute__((noinline)) void second_caller(void) {
    inner("second"); /* @second */
    AFTER();
}

int main(void) {
    outlined();
    first_caller();
    second_caller();
    other_unit();
    PROBE("main"); /* @main */
    shared_inline("shared-app"); /* @shared-app */
    return 0;
}
