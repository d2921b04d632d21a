/* A run of 0.25 s with no progress point. Its cost is its length.
 * metric: end-to-end
 * run: 0.25
 * designed: 24
 */
#include "case.h"

static void *helper(void *unused) {
    WORK(140000);
    return unused;
}

int main(void) {
    case_begin();
    pthread_t thread = start_thread(helper);
    WORK(200000 * remaining); /* TARGET */
    pthread_join(thread, NULL);
    WORK(50000);
    print_cost(seconds_now() - case_started);
}
