/* Nine visits, as a library for load.c. */

#include <rocprofiler-systems/causal.h>

int main(void) {
    for (int i = 0; i < 9; i++) {
        if (rocprofsys_causal_progress("unit") != 0) return 1;
    }
    return 0;
}
