// A stage of a pipeline: `stage produce|consume|relay BLOCKS TURNS` computes so many turns for each block of 16 KiB.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
    if (count < 4) return 2;
    static char block[16384];
    const int reads = strcmp(arguments[1], "produce") != 0, writes = strcmp(arguments[1], "consume") != 0;
    const unsigned long turns = atol(arguments[3]);
    for (long left = atol(arguments[2]); left > 0 && (!reads || fread(block, sizeof block, 1, stdin)); left--) {
        for (unsigned long turn = 0, x = 1; turn < turns; turn++) __asm__ volatile("imul %0, %0" : "+r"(x)); // TARGET
        if (writes) fwrite(block, sizeof block, 1, stdout);
    }
}
