// One function's loop is in the cache line of its first instruction. Its caller has a line to itself.
#define ALONE __attribute__((noinline, aligned(64)))

static volatile int sink;

ALONE void loops_at_once(void) {
    for (int i = 0; i < 1000000; i++) sink = i;
}

ALONE void calls_the_loop(void) {
    loops_at_once();
    sink = 0;
}

ALONE void run_all(void) {
    for (int i = 0; i < 200; i++) calls_the_loop();
}

int main(void) {
    run_all();
    return 0;
}
