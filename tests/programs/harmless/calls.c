// The results, errno values and descriptors that a program gets from the calls that are wrapped.
#include "scenario.h"
#include <dirent.h>
#include <dlfcn.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define SAY(call)                                                                                                     \
    do {                                                                                                              \
        work(100), errno = 777;                                                                                       \
        long result = (long)(call);                                                                                   \
        say("%s = %ld, errno %d\n", #call, result, errno);                                                            \
    } while (0)

static const struct timespec moment = {0, 300000}, malformed = {0, -1};

static struct timespec *soon(void) {
    static struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    if ((time.tv_nsec += 300000) >= 1000000000) time.tv_sec++, time.tv_nsec -= 1000000000;
    return &time;
}

static void *lock(void *mutex) { return (void *)(long)pthread_mutex_lock(mutex); }

static void *lock_for_a_while(void *mutex) { return (void *)(long)pthread_mutex_timedlock(mutex, soon()); }

static void mutex_errors(void) {
    pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP, robust;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_mutexattr_t attributes;
    SAY(pthread_mutex_unlock(&checked));
    SAY(pthread_mutex_lock(&checked));
    SAY(pthread_mutex_lock(&checked));
    SAY(join(start(lock_for_a_while, &checked, 0)));
    SAY(pthread_cond_timedwait(&condition, &checked, soon()));
    SAY(pthread_cond_timedwait(&condition, &checked, &malformed));
    SAY(pthread_mutex_unlock(&checked));
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &attributes);
    SAY(join(start(lock, &robust, 0)));
    SAY(pthread_mutex_lock(&robust));
    SAY(pthread_mutex_unlock(&robust));
    SAY(pthread_mutex_lock(&robust));
    SAY(join(start(lock_for_a_while, &robust, 0)));
}

static void results(void) {
    int ends[2], word = 0, epoll = epoll_create1(0);
    char byte = 0;
    sem_t semaphore;
    sigset_t none;
    struct epoll_event event;
    struct timeval timeout = {0, 300};
    fd_set readable;
    sigemptyset(&none), sem_init(&semaphore, 0, 0);
    SAY((work(5000), 0));
    SAY(pipe2(ends, O_NONBLOCK));
    SAY(read(ends[0], &byte, 1));
    SAY(read(-1, &byte, 1));
    SAY(write(ends[0], &byte, 1));
    FD_ZERO(&readable);
    FD_SET(ends[0], &readable);
    SAY(select(ends[0] + 1, &readable, NULL, NULL, &timeout));
    SAY(FD_ISSET(ends[0], &readable) + timeout.tv_usec);
    SAY(write(ends[1], &byte, 1));
    SAY(recv(ends[0], &byte, 1, 0));
    SAY(fsync(ends[0]));
    SAY(open("absent", O_RDONLY));
    SAY(fopen("absent", "r"));
    SAY(close(-1));
    SAY(dup2(-1, 5));
    SAY(poll(NULL, 0, 1));
    SAY(epoll_wait(epoll, &event, 1, 1));
    SAY(epoll_wait(epoll, &event, 0, 1));
    SAY(nanosleep(&moment, NULL));
    SAY(nanosleep(&malformed, NULL));
    SAY(sem_trywait(&semaphore));
    SAY(sem_timedwait(&semaphore, soon()));
    SAY(sigtimedwait(&none, NULL, &moment));
    SAY(syscall(SYS_futex, &word, 0, 0, &moment));
    SAY(syscall(SYS_futex, &word, 0, 1, &moment));
    SAY(syscall(-1));
    SAY(waitpid(-1, NULL, 0));
    SAY(execv("absent", (char *[]){"absent", NULL}));
    SAY((({ ROCPROFSYS_CAUSAL_PROGRESS_NAMED("results"); }), 0));
    mutex_errors();
    close(ends[0]), close(ends[1]), close(epoll);
}

static char block[4 << 20];

static void *fill(void *fd) {
    CHECK(write((int)(long)fd, block, sizeof block) == sizeof block);
    return NULL;
}

// Each of these calls ends early, or with EINTR, if any signal with a handler arrives during it.
static void uninterrupted(void) {
    static char copy[sizeof block];
    int ends[2], zero = open("/dev/zero", O_RDONLY), epoll = epoll_create1(0);
    struct epoll_event event;
    struct timespec brief = {0, 1000};
    for (int i = 0; i < 100; i++) {
        work((unsigned long)i);
        CHECK(nanosleep(&brief, NULL) == 0 && ppoll(NULL, 0, &brief, NULL) == 0);
        CHECK(syscall(SYS_nanosleep, &brief, NULL) == 0 && epoll_wait(epoll, &event, 1, i % 20 == 0) == 0);
        CHECK(poll(NULL, 0, i % 20 == 0) == 0);
    }
    for (int i = 0; i < 5; i++) CHECK(syscall(SYS_read, zero, copy, sizeof copy) == sizeof copy);
    CHECK(getrandom(copy, sizeof copy, 0) == sizeof copy);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pthread_t writer = start(fill, (void *)(long)ends[1], 0);
    CHECK(recv(ends[0], copy, sizeof copy, MSG_WAITALL) == sizeof copy);
    join(writer);
    close(ends[0]), close(ends[1]), close(zero), close(epoll);
}

static void *work_briefly(void *unused) {
    work(200);
    return unused;
}

static pthread_barrier_t barrier;

static void *work_between_barriers(void *unused) {
    for (int i = 0; i < 2; i++) work(5000), pthread_barrier_wait(&barrier);
    return unused;
}

static void all_descriptors(void) {
    pthread_t threads[8];
    int count = 0, fd;
    pthread_barrier_init(&barrier, NULL, COUNT(threads) + 1);
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start(work_between_barriers, NULL, 0);
    pthread_barrier_wait(&barrier);
    // The last ones come from a call that no wrapper sees.
    while (count < 1010 && open("/dev/null", O_RDONLY) >= 0) count++;
    for (char name[] = "XXXXXX"; (fd = mkstemp(name)) >= 0; strcpy(name, "XXXXXX")) count++;
    while (open("/dev/null", O_RDONLY) >= 0) count++;
    say("%d descriptors, errno %d\n", count, errno);
    join(start(work_briefly, NULL, 0));
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT(threads); i++) join(threads[i]);
    closefrom(3);
}

// Replaces and closes descriptors that it never opened, while threads start.
static void closing_all(void) {
    char text[8];
    struct rlimit most;
    getrlimit(RLIMIT_NOFILE, &most);
    for (int turn = 0; turn < 20; turn++) {
        pthread_t thread = start(work_briefly, NULL, 0);
        if (turn % 2) closefrom(3);
        else for (int fd = 3; fd < (int)most.rlim_cur; fd++) close(fd);
        join(thread);
        int file = open("kept", O_RDWR | O_CREAT | O_TRUNC, 0600);
        CHECK(write(file, "intact", 7) == 7);
        for (int fd = 890; fd < 910; fd++) CHECK(dup2(file, fd) == fd);
        work(1000);
        join(start(work_briefly, NULL, 0));
        for (int fd = 890; fd < 910; fd++) CHECK(pread(fd, text, 8, 0) == 7 && strcmp(text, "intact") == 0);
    }
}

// Old programs pass their limit on open files to `select`, with sets of the usual size.
static void select_to_the_limit(void) {
    struct {
        fd_set set;
        char beyond[1 << 17];
    } memory;
    struct timeval timeout = {0, 100};
    memset(memory.beyond, 0xff, sizeof memory.beyond);
    FD_ZERO(&memory.set);
    FD_SET(1, &memory.set);
    SAY(select(getdtablesize(), NULL, &memory.set, NULL, &timeout));
    CHECK(!memchr(memory.beyond, 0, sizeof memory.beyond));
}

// NumPy warns of the flags after each operation, and Fortran programs often trap on the exceptions.
static void floating_point(void) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    const unsigned usual = __builtin_ia32_stmxcsr(), no_flags = 0x1f80, all_traps = 0;
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0);
    for (int turn = 0; turn < 200; turn++) {
        unsigned state = turn % 2 ? no_flags : all_traps;
        __builtin_ia32_ldmxcsr(state);
        work(20);
        pthread_mutex_lock(&mutex);
        ROCPROFSYS_CAUSAL_BEGIN("request");
        CHECK(write(ends[1], "x", 1) == 1 && read(ends[0], &byte, 1) == 1 && usleep(1) == 0);
        ROCPROFSYS_CAUSAL_END("request");
        CHECK(pthread_cond_timedwait(&condition, &mutex, &(struct timespec){0}) == ETIMEDOUT);
        CHECK(pthread_cond_signal(&condition) == 0);
        pthread_mutex_unlock(&mutex);
        CHECK(__builtin_ia32_stmxcsr() == state);
    }
    __builtin_ia32_ldmxcsr(usual);
    CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
}

// As Python's ctypes does. Each function is first called once the C library has been opened.
static void through_a_handle(void) {
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    struct timespec before, between, after;
    struct sigaction old;
    timer_t timer;
    CHECK(libc && sigaction(SIGUSR2, NULL, &old) == 0 && setenv("OPENED", "yes", 1) == 0 && getenv("OPENED"));
    CHECK(unsetenv("OPENED") == 0 && timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0 && timer_delete(timer) == 0);
    __typeof__(&clock_gettime) read_clock = (__typeof__(&clock_gettime))dlsym(libc, "clock_gettime");
    CHECK(!clock_gettime(CLOCK_MONOTONIC, &before) && !read_clock(CLOCK_MONOTONIC, &between));
    CHECK(!clock_gettime(CLOCK_MONOTONIC, &after));
    CHECK((between.tv_sec - before.tv_sec) * 1000000000 + between.tv_nsec - before.tv_nsec >= 0);
    CHECK((after.tv_sec - between.tv_sec) * 1000000000 + after.tv_nsec - between.tv_nsec >= 0);
    results();
}

SCENARIOS(ONCE(through_a_handle), REPEATED(results), REPEATED(uninterrupted), ONCE(all_descriptors), REPEATED(closing_all),
          REPEATED(select_to_the_limit), REPEATED(floating_point))
