// Limits its own memory, without privileges, and says what it reads back and how much it can then map.
#include "scenario.h"
#include <linux/capability.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define MEGABYTE (1ul << 20)
#define THREADS 40

static pthread_barrier_t barrier;

static void show(const char *when) {
    struct rlimit space, data, locks;
    CHECK(getrlimit(RLIMIT_AS, &space) == 0 && syscall(SYS_getrlimit, RLIMIT_DATA, &data) == 0);
    CHECK(prlimit(getpid(), RLIMIT_LOCKS, NULL, &locks) == 0);
    printf("%s: %lu %lu, %lu %lu, %lu\n", when, space.rlim_cur, space.rlim_max, data.rlim_cur, data.rlim_max, locks.rlim_cur);
    fflush(stdout);
}

// Whether so many megabytes fit, and whether four more do. Alone, the program itself takes less than three.
static void try(size_t megabytes, int rights) {
    for (size_t size = megabytes * MEGABYTE; size <= (megabytes + 4) * MEGABYTE; size += 4 * MEGABYTE) {
        void *memory = mmap(NULL, size, rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        printf("%zu MB: %s\n", size / MEGABYTE, memory == MAP_FAILED ? "no" : "yes");
        if (memory != MAP_FAILED) munmap(memory, size);
    }
}

static void *meet_twice(void *unused) {
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

static void set(int resource, rlim_t soft, rlim_t hard) {
    struct rlimit new = {soft, hard};
    printf("set: %d\n", syscall(SYS_prlimit64, 0, resource, &new, NULL) == 0 ? 0 : errno);
}

int main(int argc, char **argv) {
    char *again[] = {argv[0], "child", NULL}, *statically[] = {"./static", "child", NULL};
    if (argc > 1) {
        show("child");
        try(60, PROT_NONE);
        try(29, PROT_WRITE);
        return 0;
    }
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0, 0, 0}, {0, 0, 0}};
    CHECK(syscall(SYS_capset, &header, none) == 0);
    limit(RLIMIT_AS, 64 * MEGABYTE);
    set(RLIMIT_DATA, 32 * MEGABYTE + 5, RLIM_INFINITY);
    show("first");
    try(60, PROT_NONE);
    try(29, PROT_WRITE);
    set(RLIMIT_AS, 64 * MEGABYTE, 65 * MEGABYTE);
    set(RLIMIT_AS, 65 * MEGABYTE, 64 * MEGABYTE);
    printf("bad address: %d\n", syscall(SYS_getrlimit, RLIMIT_AS, 8) == 0 ? 0 : errno);

    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) threads[i] = start(meet_twice, NULL, 16 << 10);
    pthread_barrier_wait(&barrier);
    show("with threads");
    try(60, PROT_NONE);
    try(29, PROT_WRITE);
    fflush(stdout);
    pid_t child;
    CHECK(system("ulimit -v; ulimit -Hv; ulimit -d") == 0);
    CHECK(posix_spawn(&child, again[0], NULL, NULL, again, environ) == 0 && status_of(child) == 0);
    for (int way = 0; way < 3; way++) {
        if ((child = fork()) == 0) execve(way == 1 ? statically[0] : again[0], way == 1 ? statically : again, way == 2 ? NULL : environ);
        CHECK(status_of(child) == 0);
    }
    CHECK(execve("missing", again, NULL) == -1 && errno == ENOENT);
    show("after a failed exec");
    return 0;
}
