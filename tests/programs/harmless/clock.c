// What a program may ask of its clocks and timers, asked while they are slowed.
//
// Every round of a scenario must pass its checks, which no load on the machine can upset. A round returns whether it is
// telling: it met slow motion, and nothing held it up. Rounds go on until one is. With ALONE set, one round is enough.
#include "scenario.h"
#include <spawn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>

typedef int64_t nanos;
enum { US = 1000, MS = 1000 * US, SECOND = 1000 * MS, TELLING = 7 };

#define SPEC(time) (&(struct timespec){(time) / SECOND, (time) % SECOND})
#define FAILS_WITH(error, call) CHECK((call) == -1 && errno == (error))

static char *self;

static nanos in_nanos(struct timespec time) { return time.tv_sec * (nanos)SECOND + time.tv_nsec; }

static nanos shown(clockid_t clock) {
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    return in_nanos(time);
}

static nanos kernels(clockid_t clock) {
    struct timespec time = {0};
    long result = SYS_clock_gettime;
    __asm__ volatile("syscall" : "+a"(result) : "D"((long)clock), "S"(&time) : "rcx", "r11", "memory");
    return in_nanos(time);
}

static nanos now(void) { return shown(CLOCK_MONOTONIC); }

// How far the clock is behind the kernel's.
static nanos least_lag(void) {
    nanos real = kernels(CLOCK_MONOTONIC);
    return real - now();
}

static nanos most_lag(void) {
    nanos time = now();
    return kernels(CLOCK_MONOTONIC) - time;
}

static void nap(nanos length) { CHECK(nanosleep(SPEC(length), NULL) == 0); }

static void until_telling(int (*round)(void)) {
    while (!round() && !getenv("ALONE")) {}
}

static int is_slow(void) {
    nanos lag = most_lag();
    nap(5 * MS);
    return least_lag() > lag + 5 * MS;
}

static sigset_t *only(int signal) {
    static _Thread_local sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return &set;
}

// Plays a round in a child, which has one thread. One that hangs ends with its parent.
static int in_child(int (*round)(void)) {
    pid_t child = fork();
    if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL), _exit(round() ? TELLING : 0);
    int status = status_of(child);
    CHECK(WIFEXITED(status) && (WEXITSTATUS(status) == 0 || WEXITSTATUS(status) == TELLING));
    return status != 0;
}

static int become(const char *part) { return execl(self, self, part, NULL), fail(__LINE__, "exec"), 0; }

static const clockid_t CLOCKS[] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME};

// What all processes share.
static struct {
    _Atomic nanos latest[COUNT(CLOCKS)];
    nanos set_at, lag;
} *all;

// No reading is below one that any thread or process has made before it.
static int read_clocks(void) {
    for (int turn = 0; turn < 200; turn++) {
        for (size_t i = 0; i < COUNT(CLOCKS); i++) {
            nanos latest = all->latest[i], time = shown(CLOCKS[i]);
            if (time < latest) dprintf(2, "clock %d went back by %ld ns\n", CLOCKS[i], latest - time);
            CHECK(time >= latest);
            atomic_compare_exchange_strong(&all->latest[i], &latest, time);
        }
    }
    return 0;
}

static void *read_in_thread(void *unused) { return read_clocks(), unused; }
static int read_and_exec(void) { return read_clocks(), become("read"); }

static void read_everywhere(void) {
    pid_t child;
    pthread_t threads[] = {start(read_in_thread, NULL, 0), start(read_in_thread, NULL, 0)};
    read_clocks();
    in_child(read_and_exec);
    CHECK(posix_spawn(&child, self, NULL, NULL, (char *[]){self, "read", NULL}, environ) == 0 && status_of(child) == 0);
    for (size_t i = 0; i < COUNT(threads); i++) join(threads[i]);
    read_clocks();
}

static int forwards(void) {
    read_everywhere();
    return least_lag() > 500 * MS;
}

// The kernel counts an inherited alarm in real time until the new program has been loaded.
static int await_alarm(void) {
    nanos lag = most_lag(), lost_in_exec = lag - all->lag;
    CHECK(sigwaitinfo(only(SIGALRM), NULL) == SIGALRM);
    nanos taken = now() - all->set_at;
    CHECK(taken >= SECOND - lost_in_exec - MS);
    return least_lag() - lag > 300 * MS && taken < 3 * (nanos)SECOND / 2;
}

static int set_alarm_and_exec(void) {
    sigprocmask(SIG_BLOCK, only(SIGALRM), NULL);
    all->set_at = now();
    alarm(1);
    nap(50 * MS);
    all->lag = least_lag();
    return become("await_alarm");
}

static int alarm_across_exec(void) { return in_child(set_alarm_and_exec); }

static volatile sig_atomic_t has_signal;
static void note_signal(int signal) { has_signal = signal; }

// The kernel counts these limits in ticks, so with padding counted the signal would come at `allowed` of those. On a busy
// machine they stray far from the exact time, and either may have been the program's measure.
static int work_until(int number, nanos allowed) {
    const clockid_t in_ticks = -8;
    signal(number, note_signal);
    while (!has_signal) work(100);
    nanos used = shown(CLOCK_PROCESS_CPUTIME_ID), padding = kernels(CLOCK_PROCESS_CPUTIME_ID) - used, ticks = kernels(in_ticks);
    return ticks > allowed * 5 / 4 && (labs(used - allowed) < allowed / 8 || labs(ticks - padding - allowed) < allowed / 8);
}

static int reach_cpu_limit(void) {
    struct rlimit limit = {1, 30};
    CHECK(setrlimit(RLIMIT_CPU, &limit) == 0);
    work(20000);
    CHECK(getrlimit(RLIMIT_CPU, &limit) == 0 && limit.rlim_cur == 1 && limit.rlim_max == 30);
    return work_until(SIGXCPU, SECOND);
}

static int reach_profiling_timer(void) {
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 200000}}, NULL) == 0);
    return work_until(SIGPROF, 200 * MS);
}

static int cpu_limit(void) { return in_child(reach_cpu_limit); }
static int profiling_timer(void) { return in_child(reach_profiling_timer); }

struct pair {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    nanos deadline;
    int lingers, is_in_time, was_between_slices;
};

// Holds the mutex for most of the wait, so that a waiter whose slice ends cannot begin the next one before the signal.
// If it lingers, the waiter gets the mutex back only after its deadline.
static void *signal_late(void *argument) {
    struct pair *pair = argument;
    pthread_mutex_lock(&pair->mutex);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, SPEC(pair->deadline - 20 * MS), NULL);
    pair->was_between_slices = *(volatile int *)&pair->mutex.__data.__lock == 2;
    pthread_cond_signal(&pair->condition);
    pair->is_in_time = now() < pair->deadline;
    if (pair->lingers) nap(40 * MS);
    pthread_mutex_unlock(&pair->mutex);
    return NULL;
}

static void *await_late_signal(void *lingers) {
    struct pair pair = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, now() + 200 * MS, lingers != NULL, 0, 0};
    pthread_mutex_lock(&pair.mutex);
    pthread_t signaller = start(signal_late, &pair, 0);
    int result = pthread_cond_clockwait(&pair.condition, &pair.mutex, CLOCK_MONOTONIC, SPEC(pair.deadline));
    pthread_mutex_unlock(&pair.mutex);
    join(signaller);
    CHECK(result == 0 || !pair.is_in_time);
    return pair.is_in_time && pair.was_between_slices ? all : NULL;
}

static int condition_signals(void) {
    pthread_t waiters[20];
    int is_telling[2] = {0};
    for (size_t i = 0; i < COUNT(waiters); i++) waiters[i] = start(await_late_signal, i % 2 ? all : NULL, 0), nap(10 * MS);
    for (size_t i = 0; i < COUNT(waiters); i++) is_telling[i % 2] |= join(waiters[i]) != NULL;
    return is_telling[0] && is_telling[1];
}

static atomic_int is_asleep;

static void *interrupt(void *sleeper) {
    while (nap(50 * MS), is_asleep) pthread_kill(*(pthread_t *)sleeper, SIGUSR1);
    return NULL;
}

// Returns the error of a long sleep that a signal ends, and how long it took.
static int sleep_until_interrupted(struct timespec *left, nanos *taken) {
    pthread_t sleeper = pthread_self();
    signal(SIGUSR1, note_signal);
    is_asleep = 1;
    pthread_t interrupter = start(interrupt, &sleeper, 0);
    nanos began = now();
    CHECK(nanosleep(&(struct timespec){100, 0}, left) == -1);
    int error = errno;
    *taken = now() - began;
    is_asleep = 0;
    join(interrupter);
    return error;
}

static int interrupted_sleep(void) {
    struct timespec left;
    nanos taken, lag = most_lag();
    CHECK(sleep_until_interrupted(&left, &taken) == EINTR);
    nanos slept = 100 * (nanos)SECOND - in_nanos(left);
    // The kernel adds the timer's slack to what is left.
    CHECK(slept > -MS && slept <= taken);
    return least_lag() - lag > 100 * MS && slept > taken * 3 / 4;
}

static int bad_pointers(void) {
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + 4096, 4096, PROT_NONE) == 0);
    void *bad[] = {NULL, (void *)8, (void *)-4096L, pages + 4096, pages + 4096 - 8};
    int was_slow = is_slow();
    for (size_t i = 0; i < COUNT(bad); i++) {
        FAILS_WITH(EFAULT, nanosleep(bad[i], NULL));
        FAILS_WITH(EFAULT, syscall(SYS_nanosleep, bad[i], NULL));
        CHECK(clock_nanosleep(CLOCK_MONOTONIC, 0, bad[i], NULL) == EFAULT);
        CHECK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, bad[i], NULL) == EFAULT);
        CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, bad[i], NULL) == EFAULT);
    }
    FAILS_WITH(EINVAL, nanosleep(&(struct timespec){0, SECOND}, NULL));
    CHECK(sleep_until_interrupted(bad[3], &(nanos){0}) == EFAULT);
    munmap(pages, 8192);
    return was_slow && is_slow();
}

static void by_sleeping_until(nanos end) { CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, SPEC(end), NULL) == 0); }

static void by_sleeping_the_rest(nanos end) {
    nanos rest = end - shown(CLOCK_REALTIME);
    if (rest > 0) nap(rest);
}

static void by_condition(nanos end) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    while (pthread_cond_timedwait(&condition, &mutex, SPEC(end)) != ETIMEDOUT) {}
    pthread_mutex_unlock(&mutex);
}

static void by_timerfd(nanos end) {
    int timer = timerfd_create(CLOCK_REALTIME, 0);
    CHECK(timerfd_settime(timer, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = *SPEC(end)}, NULL) == 0);
    CHECK(read(timer, &(uint64_t){0}, 8) == 8 && close(timer) == 0);
}

static void (*wait_until)(nanos);

// A wait that is stretched is late by as much as the clock loses meanwhile.
static int calendar_time(void) {
    nanos lag = most_lag(), end = (shown(CLOCK_REALTIME) / (100 * MS) + 2) * (100 * MS);
    wait_until(end);
    nanos late = shown(CLOCK_REALTIME) - end, lost = least_lag() - lag;
    CHECK(late >= 0);
    return lost > 50 * MS && late < lost / 2;
}

static int calendar(void) {
    void (*ways[])(nanos) = {by_sleeping_until, by_sleeping_the_rest, by_condition, by_timerfd};
    for (size_t i = 0; i < COUNT(ways); i++) wait_until = ways[i], until_telling(calendar_time);
    return 1;
}

static int armed_timer(nanos length) {
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    CHECK(timerfd_settime(timer, 0, &(struct itimerspec){*SPEC(length), *SPEC(length)}, NULL) == 0);
    return timer;
}

static int unshare_with_timer(void) {
    nanos began = now(), lag = most_lag();
    int timer = armed_timer(100 * MS);
    nap(10 * MS);
    if (unshare(CLONE_NEWUSER) != 0) fail(__LINE__, "\"a user namespace can be made here\"");
    CHECK(read(timer, &(uint64_t){0}, 8) == 8 && now() >= began + 100 * MS);
    return least_lag() - lag > 50 * MS;
}

static int new_namespace(void) { return in_child(unshare_with_timer); }

static void *end_last(void *unused) { return nap(20 * MS), unused; }

static void exit_as_telling(void) { _exit(TELLING); }

// The C library runs the exit handlers when the last thread that it knows of ends.
static int end_threads_with_timer(void) {
    armed_timer(10 * MS);
    alarm(30);
    if (is_slow()) atexit(exit_as_telling);
    start(end_last, NULL, 0);
    pthread_exit(NULL);
}

static int last_thread(void) { return in_child(end_threads_with_timer); }

enum { HIGH = 1500, MOST_FILES = 2048 };

static int select_inherited(void) {
    unsigned long set[MOST_FILES / 64] = {[HIGH / 64] = 1UL << HIGH % 64};
    CHECK(select(MOST_FILES, (fd_set *)set, NULL, NULL, &(struct timeval){0}) == 1 && set[HIGH / 64] != 0);
    return is_slow();
}

static int bequeath_descriptor(void) {
    int ends[2];
    limit(RLIMIT_NOFILE, MOST_FILES);
    CHECK(pipe(ends) == 0 && write(ends[1], "", 1) == 1 && dup2(ends[0], HIGH) == HIGH);
    return become("select_inherited");
}

static int high_descriptor(void) { return in_child(bequeath_descriptor); }

static void tell(const char *line) { dprintf(1, "%s\n", line); }

// The clock never makes up what it has lost. Returns whether it has kept real time for a while.
static int is_native(void) {
    static nanos lag;
    nanos lag_before = most_lag();
    for (nanos end = now() + 200 * MS; now() < end;) {
        nanos least = least_lag();
        lag = least > lag ? least : lag;
        read_everywhere();
        nanos began = now();
        nap(MS);
        CHECK(now() >= began + MS && most_lag() >= lag);
    }
    return least_lag() <= lag_before;
}

// Says when it has been slowed, and goes on until the test has sent the profiler away.
static int outlive(void) {
    for (nanos lag = most_lag(); least_lag() < lag + 200 * MS;) is_native();
    tell("slowed");
    // A program that is being loaded just as the launcher dies misses the rest of the slow motion.
    while (!is_time_to_stop()) read_clocks();
    for (int calm = 0; calm < 2;) calm = is_native() ? calm + 1 : 0;
    return 1;
}

static int load_and_outlive(void) { return start_load(), outlive(); }

// Lets the test act before the process that does the work is forked.
static int fork_later(void) {
    tell("ready");
    while (access("fork", F_OK) != 0) nap(2 * MS);
    pid_t child = fork();
    if (child == 0) tell("forked"), _exit(!load_and_outlive());
    CHECK(status_of(child) == 0);
    return 0;
}

#define NAMED(name) {#name, name}
static const struct {
    const char *name;
    int (*run)(void);
} SCENES[] = {
    NAMED(forwards), NAMED(alarm_across_exec), NAMED(cpu_limit), NAMED(profiling_timer), NAMED(condition_signals),
    NAMED(interrupted_sleep), NAMED(bad_pointers), NAMED(calendar), NAMED(new_namespace), NAMED(last_thread),
    NAMED(high_descriptor), NAMED(outlive),
}, PARTS[] = {{"read", read_clocks}, NAMED(await_alarm), NAMED(select_inherited), NAMED(fork_later)};

int main(int argc, char **argv) {
    CHECK(argc > 1);
    self = argv[0];
    int file = open("clocks", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    CHECK(ftruncate(file, sizeof *all) == 0);
    all = mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(all != MAP_FAILED);
    for (size_t i = 0; i < COUNT(PARTS); i++) {
        if (strcmp(argv[1], PARTS[i].name) == 0) return PARTS[i].run() ? TELLING : 0;
    }
    size_t scene = 0;
    while (strcmp(argv[1], SCENES[scene].name) != 0) CHECK(++scene < COUNT(SCENES));
    start_load();
    if (SCENES[scene].run != outlive) until_telling(is_slow);
    until_telling(SCENES[scene].run);
    tell("done");
    return 0;
}
