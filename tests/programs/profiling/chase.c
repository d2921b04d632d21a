// Walks a list that no cache holds, and hashes at each node. The processor overlaps the two, so the time is the load's.
#include <stdlib.h>

enum { NODES = 1 << 21, STRIDE = 8 };

int main(int count, char **arguments) {
    long *next = malloc(sizeof *next * NODES * STRIDE), at = 0;
    unsigned long hash = (unsigned long)arguments;
    for (long node = 0; node < NODES; node++) next[node * STRIDE] = (node * 1664525 + 1013904223) % NODES * STRIDE;
    for (long step = 0; step < 3 * NODES; step++) {
        __asm__ volatile("mov (%1,%0,8), %0" : "+r"(at) : "r"(next) : "memory");            // loads
        __asm__ volatile("imul %0, %0\nadd %1, %0" : "+r"(hash) : "r"((unsigned long)count)); // hashes
    }
    free(next);
}
