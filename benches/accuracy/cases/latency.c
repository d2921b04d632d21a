/* Requests that begin on a client thread and end on a server thread, four in flight. The cost is their mean latency.
 * The closed-loop client sends when one returns. The fixed-rate client sends four every 10 ms.
 * variants: closed-loop fixed-rate
 * designed(closed-loop): 37
 * designed(fixed-rate): 35
 */
#include "case.h"
#include <semaphore.h>

enum { IN_FLIGHT = 4, SLOTS = 1 << 16 };

static sem_t requests, returned;
static double sent_at[SLOTS];

static void *client(void *unused) {
    for (long request = 0;; request++) {
        if (is_variant("closed-loop")) {
            while (sem_wait(&returned)) {}
            WORK(200);
        } else {
            struct timespec burst = to_timespec(case_started + (double)(request / IN_FLIGHT) * 0.010);
            if (request % IN_FLIGHT == 0) {
                while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &burst, NULL)) {}
            }
        }
        sent_at[request % SLOTS] = seconds_now();
        UNIT_BEGIN();
        sem_post(&requests);
    }
    return unused;
}

int main(void) {
    case_begin();
    sem_init(&requests, 0, 0);
    sem_init(&returned, 0, IN_FLIGHT);
    start_thread(client);
    double total = 0;
    long served = 0;
    while (!is_time_up() || served % IN_FLIGHT) {
        while (sem_wait(&requests)) {}
        WORK(1000 * remaining); /* TARGET */
        WORK(400);
        UNIT_END();
        total += seconds_now() - sent_at[served++ % SLOTS];
        sem_post(&returned);
    }
    print_cost(total / (double)served);
}
