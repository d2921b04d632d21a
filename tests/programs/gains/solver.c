// Leaves most of each unit to the code that it is linked with.
#include "work.h"

void solve(void);

int main(void) {
    for (;; count_unit()) {
        solve();
        WORK(280);
    }
}
