// Loops whose pace a clock sets, in the way that the first argument names. The second names the clock.
#include "work.h"

int main(int count, char **arguments) {
    const char *way = arguments[count - 2];
    const clockid_t clock = strcmp(arguments[count - 1], "calendar") == 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    const double frame = 0.008, began = seconds_on(clock);
    if (strcmp(way, "fixed-time") == 0) {
        while (seconds_on(clock) < began + 0.2) WORK(100);
        return 0;
    }
    for (long frames = 1;; frames++, count_unit()) {
        double due = strcmp(way, "rest-of-frame") == 0 ? seconds_on(clock) + frame : began + frame * (double)frames;
        WORK(strcmp(way, "rest-of-frame") == 0 ? 300 : 4000); // the work
        double left = due - seconds_on(clock);
        if (left > 0) usleep((useconds_t)(left * 1e6));
    }
}
