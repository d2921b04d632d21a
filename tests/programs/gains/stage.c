// A stage of a pipeline. The one that writes takes three quarters as long over a block as the one that reads.
#include "work.h"

int main(int count, char **arguments) {
    static char block[16384];
    for (int left = 6000; strcmp(arguments[count - 1], "write") == 0 && left > 0; left--) {
        WORK(300);
        fwrite(block, sizeof block, 1, stdout);
    }
    while (strcmp(arguments[count - 1], "read") == 0 && fread(block, sizeof block, 1, stdin)) WORK(400); // reads
}
