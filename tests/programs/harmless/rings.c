// Waits on an io_uring, through the C library and by the bare instruction. None may fail with EINTR.
#include "scenario.h"
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static int questions[2], answers[2];

static void *answer(void *unused) {
    for (char byte; read(questions[0], &byte, 1) == 1;) CHECK(write(answers[1], &byte, 1) == 1);
    return unused;
}

static long through_libc(long ring, long submit, long wait) {
    return syscall(SYS_io_uring_enter, ring, submit, wait, wait ? IORING_ENTER_GETEVENTS : 0, 0L, 0L);
}

static long how;

static long bare(long ring, long submit, long wait) {
    register long flags __asm__("r10") = how | (wait ? IORING_ENTER_GETEVENTS : 0), mask __asm__("r8") = 0, size __asm__("r9") = 0;
    long result = SYS_io_uring_enter;
    __asm__ volatile("syscall" : "+a"(result) : "D"(ring), "S"(submit), "d"(wait), "r"(flags), "r"(mask), "r"(size) : "rcx", "r11", "memory");
    return result;
}

static void exchange(long (*enter)(long, long, long)) {
    struct io_uring_params layout = {0};
    long ring = syscall(SYS_io_uring_setup, 4, &layout), failures = 0;
    CHECK(ring >= 0 && pipe(questions) == 0 && pipe(answers) == 0);
    char *indices = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, (int)ring, IORING_OFF_SQ_RING), byte = 0;
    struct io_uring_sqe *request = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, (int)ring, IORING_OFF_SQES);
    if (how & IORING_ENTER_REGISTERED_RING) {
        struct io_uring_rsrc_update place = {.offset = 0, .data = (size_t)ring};
        CHECK(syscall(SYS_io_uring_register, ring, IORING_REGISTER_RING_FDS, &place, 1) == 1);
        ring = place.offset;
    }
    start(answer, NULL, 0);
    for (int turn = 0; turn < 30000; turn++) {
        *request = (struct io_uring_sqe){.opcode = IORING_OP_READ, .fd = answers[0], .addr = (size_t)&byte, .len = 1};
        __atomic_fetch_add((unsigned *)(indices + layout.sq_off.tail), 1, __ATOMIC_SEQ_CST);
        CHECK(enter(ring, 1, 0) == 1 && write(questions[1], &byte, 1) == 1);
        while (enter(ring, 0, 1) < 0) failures++;
        __atomic_fetch_add((unsigned *)(indices + layout.cq_off.head), 1, __ATOMIC_SEQ_CST);
    }
    say("%ld waits failed\n", failures);
}

static void wrapped(void) { exchange(through_libc); }

static void unwrapped(void) { exchange(bare); }

static void registered(void) {
    how = IORING_ENTER_REGISTERED_RING;
    exchange(bare);
}

SCENARIOS(ONCE(wrapped), ONCE(unwrapped), ONCE(registered))
