// An event loop around two functions, whose time is spread over many lines.
#include "work.h"

__attribute__((noinline)) static void parse(void) {
    WORK(90);
    WORK(90);
    WORK(90);
    WORK(90);
    WORK(90);
    WORK(90);
    WORK(180); // hottest
}

__attribute__((noinline)) static void format(void) {
    WORK(70);
    WORK(70);
    WORK(70);
    WORK(70);
}

__attribute__((noinline)) static void event_loop(void) {
    for (;; count_unit()) {
        parse();
        format();
    }
}

int main(void) { event_loop(); }
