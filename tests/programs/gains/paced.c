// Loops whose pace the clock sets, in the way that the argument names.
#include "work.h"

int main(int count, char **arguments) {
    const char *way = arguments[count - 1];
    const double frame = 0.008, began = seconds_on(CLOCK_MONOTONIC);
    if (strcmp(way, "fixed-time") == 0) {
        while (seconds_on(CLOCK_MONOTONIC) < began + 0.2) WORK(100);
        return 0;
    }
    for (long frames = 1;; frames++, count_unit()) {
        double due = strcmp(way, "rest-of-frame") == 0 ? seconds_on(CLOCK_MONOTONIC) + frame : began + frame * (double)frames;
        WORK(strcmp(way, "rest-of-frame") == 0 ? 300 : 4000);
        double left = due - seconds_on(CLOCK_MONOTONIC);
        if (left > 0) usleep((useconds_t)(left * 1e6)); // the sleep
    }
}
