// Three quarters of the time is spent 10,000 frames below the target, whose half is so worth about 37%. The frames are
// those of 200 different calls.
#include "work.h"

#define CALL(n) case n: descend(depth - 1); __asm__ volatile("" : : "i"(n)); break;
#define TEN(n) CALL(n##0) CALL(n##1) CALL(n##2) CALL(n##3) CALL(n##4) CALL(n##5) CALL(n##6) CALL(n##7) CALL(n##8) CALL(n##9)
#define HUNDRED(n) TEN(n##0) TEN(n##1) TEN(n##2) TEN(n##3) TEN(n##4) TEN(n##5) TEN(n##6) TEN(n##7) TEN(n##8) TEN(n##9)

__attribute__((noinline)) static void descend(int depth) {
    if (depth == 0) WORK(3000);
    switch (depth ? 100 + depth % 200 : 0) { HUNDRED(1) HUNDRED(2) }
}

__attribute__((noinline)) void outermost(void) {
    descend(10000);
    WORK(400);
}

int main(void) {
    for (;; count_unit()) {
        outermost();
        WORK(1100);
    }
}
