/* Two functions with the same machine code. */
#include "probe.h"

__attribute__((noinline)) void left_twin(const char *name) {
    PROBE(name); /* @left */
    AFTER();
}

__attribute__((noinline)) void right_twin(const char *name) {
    PROBE(name); /* @right */
    AFTER();
}

int main(void) {
    left_twin("left");
    right_twin("right");
    PROBE("main"); /* @main */
    return 0;
}
