/* One thread that only computes. It also prints how long it took to reach main, and at its end the peak memory of
 * itself and of its parent, which under a profiler is the launcher. */
#include "case.h"

static long peak_kilobytes(int process) {
    long kilobytes = 0;
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", process);
    FILE *status = fopen(line, "r");
    REQUIRE(status);
    while (fgets(line, sizeof line, status) && sscanf(line, "VmHWM: %ld", &kilobytes) != 1) {}
    fclose(status);
    return kilobytes;
}

int main(void) {
    case_begin();
    printf("delay_ms %f\n", (case_started - case_setting("CASE_LAUNCHED", 0)) * 1e3);
    double cost = 0;
    while (cost == 0) {
        WORK(1000);
        cost = measure_unit();
    }
    print_cost(cost);
    printf("peak_kilobytes %ld\nparent_kilobytes %ld\n", peak_kilobytes(getpid()), peak_kilobytes(getppid()));
}
