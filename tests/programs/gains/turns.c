// Two threads take turns of 100 and 300 microseconds, so half of the longer one is worth about 35%. The argument says
// how the shorter waits for its turn. As a library, `run` does the same.
#include "work.h"
#include <linux/io_uring.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static sem_t asked, answered;
static int answers[2], by_pipe;

static void *answer(void *unused) {
    for (;;) {
        while (sem_wait(&asked)) {}
        WORK(300); // target
        if (by_pipe ? write(answers[1], "!", 1) != 1 : sem_post(&answered)) abort();
    }
    return unused;
}

static void read_through_ring(void) {
    static struct io_uring_params layout;
    static struct io_uring_sqe *entry;
    static char *rings, byte;
    static int ring;
    if (!rings) {
        if ((ring = (int)syscall(SYS_io_uring_setup, 1, &layout)) < 0) exit(77);
        rings = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
        entry = mmap(NULL, sizeof *entry, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    }
    *entry = (struct io_uring_sqe){.opcode = IORING_OP_READ, .fd = answers[0], .addr = (uintptr_t)&byte, .len = 1};
    unsigned *head = (unsigned *)(rings + layout.cq_off.head), *tail = (unsigned *)(rings + layout.cq_off.tail);
    __atomic_add_fetch((unsigned *)(rings + layout.sq_off.tail), 1, __ATOMIC_RELEASE);
    for (int fresh = 1; __atomic_load_n(tail, __ATOMIC_ACQUIRE) == *head; fresh = 0) {
        syscall(SYS_io_uring_enter, ring, fresh, 1, IORING_ENTER_GETEVENTS, NULL, 0);
    }
    __atomic_add_fetch(head, 1, __ATOMIC_RELEASE);
}

int run(const char *way) {
    by_pipe = strcmp(way, "semaphore") != 0;
    if (sem_init(&asked, 0, 0) || sem_init(&answered, 0, 0) || pipe(answers)) abort();
    start_thread(answer);
    for (char byte;; count_unit()) {
        WORK(100);
        sem_post(&asked);
        if (!by_pipe) {
            while (sem_wait(&answered)) {}
        } else if (strcmp(way, "ring") == 0) {
            read_through_ring();
        } else if (read(answers[0], &byte, 1) != 1) {
            abort();
        }
    }
}

int main(int count, char **arguments) { return count < 2 || run(arguments[1]); }
