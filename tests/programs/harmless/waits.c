// Sixty-four threads take turns through a lock of the program's own making.
#include "scenario.h"
#include <linux/futex.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum { THREADS = 64, TURNS = 20 };

static atomic_int word;
static sem_t permit;
static long turns;
static void (*lock)(void), (*unlock)(void);

// No wrapper sees this call.
static void raw_futex(long operation, long value) {
    register long timeout __asm__("r10") = 0;
    long result = SYS_futex;
    __asm__ volatile("syscall" : "+a"(result) : "D"(&word), "S"(operation), "d"(value), "r"(timeout) : "rcx", "r11", "memory");
    CHECK(result != -EINTR);
}

static void lock_futex(void) {
    while (atomic_exchange(&word, 1)) raw_futex(FUTEX_WAIT_PRIVATE, 1);
}

static void unlock_futex(void) {
    word = 0;
    raw_futex(FUTEX_WAKE_PRIVATE, 1);
}

static void lock_yielding(void) {
    while (atomic_exchange(&word, 1)) sched_yield();
}

static void unlock_yielding(void) { word = 0; }

static void lock_semaphore(void) { CHECK(sem_wait(&permit) == 0); }

static void unlock_semaphore(void) { CHECK(sem_post(&permit) == 0); }

__attribute__((noinline)) static void critical_section(void) {
    long before = *(volatile long *)&turns;
    work(200);
    *(volatile long *)&turns = before + 1;
}

static void *take_turns(void *unused) {
    for (int turn = 0; turn < TURNS; turn++) {
        lock();
        critical_section();
        unlock();
    }
    return unused;
}

static void contend(void (*take)(void), void (*give)(void)) {
    pthread_t threads[THREADS];
    lock = take, unlock = give, turns = 0;
    for (int i = 0; i < THREADS; i++) threads[i] = start(take_turns, NULL, 0);
    for (int i = 0; i < THREADS; i++) join(threads[i]);
    say("%ld turns\n", turns);
}

static void futex(void) { contend(lock_futex, unlock_futex); }

static void yielding(void) { contend(lock_yielding, unlock_yielding); }

static void semaphore(void) {
    sem_init(&permit, 0, 1);
    contend(lock_semaphore, unlock_semaphore);
}

SCENARIOS(REPEATED(futex), REPEATED(yielding), REPEATED(semaphore))
