/* No annotations at all: name the function whose calls count as progress, or time whole runs.
 *
 *     cc -O2 -g unmodified.c -o unmodified
 *     rocprofsys-causal --progress handle_record -- ./unmodified
 *     rocprofsys-causal -e -n 30 -- ./unmodified 200
 */

#include "work.h"

/* Each function keeps code of its own, as it would in a larger program. */
#define SEPARATE __attribute__((noinline))

SEPARATE static void parse(void) { WORK(250000); }
SEPARATE static void compress(void) { WORK(750000); }

SEPARATE void handle_record(void) {
    parse();
    compress();
}

int main(int argc, char **argv) {
    for (long left = rounds(argc, argv, 5000); left > 0; left--) handle_record();
    return 0;
}
