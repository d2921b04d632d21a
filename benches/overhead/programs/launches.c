/* The host's time for a launch of a 10 µs kernel on a busy stream of the simulated CUDA device. */
#include "case.h"
#include "framework.h"

enum { LAUNCHES = 500 };

int main(void) {
    setenv("SIMULATED_QUEUE_DEPTH", "1024", 1);
    open_device(0);
    case_begin();
    double launching = 0, launches = 0;
    while (measure_unit() == 0) {
        double start = seconds_now();
        for (int kernel = 0; kernel < LAUNCHES; kernel++) operate(kernel % 100, 1, 0, 10);
        launching += seconds_now() - start;
        launches += LAUNCHES;
        synchronise();
    }
    printf("event_ns %f\n", launching / launches * 1e9);
}
