/* The target runs in the first 40% of the units only, so the whole run gains 40% of what that phase does.
 * run: 0.25
 * designed: 15
 */
#include "case.h"

int main(void) {
    case_begin();
    long units = (long)(case_seconds / 0.001);
    for (long unit = 0; unit < units; unit++) {
        if (unit < units * 4 / 10) {
            WORK(750 * remaining); /* TARGET */
            WORK(250);
        } else {
            WORK(1000);
        }
        UNIT_PROGRESS();
    }
    print_cost((seconds_now() - case_started) / (double)units);
}
