// Threads of several processes make timed waits of every sort, of random lengths, while the tempo changes.
//
// None may end early, and no clock may go back. A busy machine makes any wait late, so each sort is repeated until it has been
// on time at native speed, in slow motion, and across a change.
#include "scenario.h"
#include <liburing.h>
#include <linux/futex.h>
#include <mqueue.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <threads.h>

typedef int64_t nanos;
enum { US = 1000, MS = 1000 * US, SECOND = 1000 * MS, PROCESSES = 3, THREADS = 4 };
enum { NATIVE = 1, SLOWED = 2, CHANGING = 4, ALL = 7 };

static const clockid_t CLOCKS[] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME};

static nanos in_nanos(struct timespec time) { return time.tv_sec * (nanos)SECOND + time.tv_nsec; }

static nanos read_clock(clockid_t clock) {
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    return in_nanos(time);
}

static nanos now(void) { return read_clock(CLOCK_MONOTONIC); }

// The profiler does not see this. After a reading that it sees, one delay in hundreds is taken for a wait until a calendar time.
static nanos real_time(void) {
    struct timespec time = {0};
    long result = SYS_clock_gettime;
    __asm__ volatile("syscall" : "+a"(result) : "D"((long)CLOCK_MONOTONIC), "S"(&time) : "rcx", "r11", "memory");
    return in_nanos(time);
}

#define SPEC(time) (&(struct timespec){(time) / SECOND, (time) % SECOND})
#define VAL(time) (&(struct timeval){(time) / SECOND, (time) % SECOND / US})

static const struct timespec *after(clockid_t clock, nanos length) {
    static _Thread_local struct timespec deadline;
    nanos end = read_clock(clock) + length;
    deadline = *SPEC(end);
    return &deadline;
}

// What a thread waits on. Nothing ever ends such a wait but its time.
static _Thread_local struct {
    int quiet[2], full[2], listener, epoll, timer, signal;
    timer_t signalling, calling;
    sem_t called;
    struct io_uring ring;
} own;
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;
static pthread_t endless;
static mqd_t queue;
static int semaphores;

#define FAILS_WITH(error, call) CHECK((call) == -1 && errno == (error))
#define IDLE (&(struct pollfd){own.quiet[0], POLLIN, 0})
#define EVENT (&(struct epoll_event){0})

static void by_nanosleep(nanos length) { CHECK(nanosleep(SPEC(length), NULL) == 0); }
static void by_usleep(nanos length) { CHECK(usleep((useconds_t)(length / US)) == 0); }
static void by_thrd_sleep(nanos length) { CHECK(thrd_sleep(SPEC(length), NULL) == 0); }
static void by_sleep_until(nanos length) { CHECK(clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, after(CLOCK_BOOTTIME, length), NULL) == 0); }
static void by_poll(nanos length) { CHECK(poll(IDLE, 1, (int)(length / MS)) == 0); }
static void by_ppoll(nanos length) { CHECK(ppoll(IDLE, 1, SPEC(length), NULL) == 0); }
static void by_raw_ppoll(nanos length) { CHECK(syscall(SYS_ppoll, IDLE, 1L, SPEC(length), 0L, 8L) == 0); }
static void by_epoll(nanos length) { CHECK(epoll_wait(own.epoll, EVENT, 1, (int)(length / MS)) == 0); }
static void by_raw_epoll(nanos length) { CHECK(syscall(SYS_epoll_wait, own.epoll, EVENT, 1, (int)(length / MS)) == 0); }
static void by_futex(nanos length) { FAILS_WITH(ETIMEDOUT, syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, SPEC(length))); }
static void by_mutex(nanos length) { CHECK(pthread_mutex_timedlock(&held, after(CLOCK_REALTIME, length)) == ETIMEDOUT); }
static void by_rwlock(nanos length) { CHECK(pthread_rwlock_clockrdlock(&written, CLOCK_MONOTONIC, after(CLOCK_MONOTONIC, length)) == ETIMEDOUT); }
static void by_join(nanos length) { CHECK(pthread_clockjoin_np(endless, NULL, CLOCK_MONOTONIC, after(CLOCK_MONOTONIC, length)) != 0); }
static void by_semaphore(nanos length) { FAILS_WITH(ETIMEDOUT, sem_timedwait(&own.called, after(CLOCK_REALTIME, length))); }
static void by_system_v(nanos length) { FAILS_WITH(EAGAIN, semtimedop(semaphores, &(struct sembuf){0, -1, 0}, 1, SPEC(length))); }
static void by_queue(nanos length) { FAILS_WITH(ETIMEDOUT, mq_timedreceive(queue, (char[8]){0}, 8, NULL, after(CLOCK_REALTIME, length))); }

static void by_futex_until(nanos length) {
    FAILS_WITH(ETIMEDOUT, syscall(SYS_futex, &(int){0}, FUTEX_WAIT_BITSET_PRIVATE, 0, after(CLOCK_MONOTONIC, length), 0L, -1));
}

static void by_select(nanos length) {
    fd_set set;
    struct timeval left = *VAL(length);
    FD_ZERO(&set);
    FD_SET(own.quiet[0], &set);
    CHECK(select(own.quiet[0] + 1, &set, NULL, NULL, &left) == 0 && !FD_ISSET(own.quiet[0], &set) && !timerisset(&left));
}

static void by_condition_on(clockid_t clock, nanos length) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, clock);
    pthread_cond_init(&condition, &attributes);
    pthread_mutex_lock(&mutex);
    CHECK(pthread_cond_timedwait(&condition, &mutex, after(clock, length)) == ETIMEDOUT);
    pthread_mutex_unlock(&mutex);
}

static void by_condition(nanos length) { by_condition_on(CLOCK_MONOTONIC, length); }
static void by_calendar_condition(nanos length) { by_condition_on(CLOCK_REALTIME, length); }

// The kernel counts a socket's timeout in ticks, of which the first may be short.
static void set_timeout(int socket, int option, nanos length) {
    CHECK(setsockopt(socket, SOL_SOCKET, option, VAL(length), sizeof(struct timeval)) == 0);
}

static void by_receiving(nanos length) {
    set_timeout(own.quiet[0], SO_RCVTIMEO, length);
    FAILS_WITH(EAGAIN, recv(own.quiet[0], &(char){0}, 1, 0));
}

static void by_sending(nanos length) {
    set_timeout(own.full[0], SO_SNDTIMEO, length);
    FAILS_WITH(EAGAIN, write(own.full[0], "", 1));
}

static void by_accepting(nanos length) {
    set_timeout(own.listener, SO_RCVTIMEO, length);
    FAILS_WITH(EAGAIN, accept(own.listener, NULL, NULL));
}

static sigset_t *only(int signal) {
    static _Thread_local sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return &set;
}

static void by_signal_timeout(nanos length) { FAILS_WITH(EAGAIN, sigtimedwait(only(SIGUSR2), NULL, SPEC(length))); }

static void await_signal(int signal) { CHECK(sigwaitinfo(only(signal), NULL) == signal); }

// What is left of a timer that was set between two times is what the clock says, up to the `unit` that it counts in.
static void check_left(nanos set_from, nanos set_by, nanos length, nanos read_from, nanos left, nanos unit) {
    CHECK(left <= set_by + length - read_from + unit || left <= unit);
    CHECK(left >= set_from + length - now() - unit);
}

#define SET_AND_READ_BACK(length, set, left, unit)                                                                     \
    do {                                                                                                              \
        nanos set_from = now();                                                                                       \
        CHECK((set) == 0);                                                                                            \
        nanos set_by = now();                                                                                         \
        by_nanosleep((length) / 2);                                                                                   \
        nanos read_from = now();                                                                                      \
        check_left(set_from, set_by, length, read_from, left, unit);                                                  \
    } while (0)

static uint64_t expiries(void) {
    uint64_t count;
    CHECK(read(own.timer, &count, sizeof count) == sizeof count);
    return count;
}

static void by_timerfd(nanos length) {
    struct itimerspec setting = {.it_value = *SPEC(length)};
    SET_AND_READ_BACK(length, timerfd_settime(own.timer, 0, &setting, NULL), (timerfd_gettime(own.timer, &setting), in_nanos(setting.it_value)), US);
    CHECK(expiries() == 1);
}

static void by_timerfd_until(nanos length) {
    CHECK(timerfd_settime(own.timer, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = *after(CLOCK_MONOTONIC, length)}, NULL) == 0);
    CHECK(expiries() == 1);
}

// Some expiries pile up unread, and none may be lost or come twice.
static void by_periodic_timerfd(nanos length) {
    nanos began = now(), period = length / 8;
    struct itimerspec setting = {*SPEC(period), *SPEC(period)};
    CHECK(timerfd_settime(own.timer, 0, &setting, NULL) == 0);
    by_nanosleep(length / 2);
    for (nanos count = 0; count < 8;) {
        count += (nanos)expiries();
        CHECK(now() >= began + count * period);
    }
    CHECK(timerfd_settime(own.timer, 0, &(struct itimerspec){0}, &setting) == 0 && in_nanos(setting.it_interval) == period);
}

static void by_posix_timer(nanos length) {
    struct itimerspec setting = {.it_value = *SPEC(length)};
    SET_AND_READ_BACK(length, timer_settime(own.signalling, 0, &setting, NULL), (timer_gettime(own.signalling, &setting), in_nanos(setting.it_value)), US);
    await_signal(own.signal);
}

static void by_callback(nanos length) {
    CHECK(timer_settime(own.calling, TIMER_ABSTIME, &(struct itimerspec){.it_value = *after(CLOCK_MONOTONIC, length)}, NULL) == 0);
    CHECK(sem_wait(&own.called) == 0);
}

static void by_interval_timer(nanos length) {
    struct itimerval setting = {.it_value = *VAL(length)};
    SET_AND_READ_BACK(length, setitimer(ITIMER_REAL, &setting, NULL), (getitimer(ITIMER_REAL, &setting), setting.it_value.tv_usec * US), 2 * US);
    await_signal(SIGALRM);
}

static void by_ring_wait(nanos length) {
    CHECK(io_uring_wait_cqe_timeout(&own.ring, &(struct io_uring_cqe *){0}, &(struct __kernel_timespec){0, length}) == -ETIME);
}

static void by_ring_timeout_at(nanos time, unsigned flags) {
    struct io_uring_cqe *completion;
    struct __kernel_timespec timeout = {time / SECOND, time % SECOND};
    io_uring_prep_timeout(io_uring_get_sqe(&own.ring), &timeout, 0, flags);
    CHECK(io_uring_submit(&own.ring) == 1 && io_uring_wait_cqe(&own.ring, &completion) == 0 && completion->res == -ETIME);
    io_uring_cqe_seen(&own.ring, completion);
}

static void by_ring_timeout(nanos length) { by_ring_timeout_at(length, 0); }
static void by_ring_deadline(nanos length) { by_ring_timeout_at(now() + length, IORING_TIMEOUT_ABS); }

// Timers of three sorts, set out of order, are seen to expire in order. Otherwise the wait is made too long to count.
static void in_order(nanos length) {
    nanos began = now();
    CHECK(timer_settime(own.calling, 0, &(struct itimerspec){.it_value = *SPEC(length)}, NULL) == 0);
    CHECK(timerfd_settime(own.timer, 0, &(struct itimerspec){.it_value = *SPEC(length / 3)}, NULL) == 0);
    CHECK(timer_settime(own.signalling, 0, &(struct itimerspec){.it_value = *SPEC(2 * length / 3)}, NULL) == 0);
    await_signal(own.signal);
    int is_in_order = poll(&(struct pollfd){own.timer, POLLIN, 0}, 1, 0) == 1, calls = 0;
    sem_getvalue(&own.called, &calls);
    CHECK(calls == 0 || now() >= began + length);
    CHECK(expiries() == 1 && sem_wait(&own.called) == 0);
    if (!is_in_order || calls > 0) by_nanosleep(length);
}

#define SORT(name) {#name, name, ALL}
static const struct {
    const char *name;
    void (*wait)(nanos);
    int tempos;
} SORTS[] = {
    SORT(by_interval_timer), SORT(by_join), SORT(by_nanosleep), SORT(by_usleep), SORT(by_thrd_sleep), SORT(by_sleep_until),
    SORT(by_poll), SORT(by_ppoll), SORT(by_raw_ppoll), SORT(by_epoll), SORT(by_raw_epoll), SORT(by_select), SORT(by_futex),
    SORT(by_futex_until), SORT(by_mutex), SORT(by_rwlock), SORT(by_semaphore), SORT(by_system_v), SORT(by_queue),
    SORT(by_condition), SORT(by_calendar_condition), SORT(by_receiving), SORT(by_sending), SORT(by_accepting),
    SORT(by_signal_timeout), SORT(by_timerfd), SORT(by_timerfd_until), SORT(by_periodic_timerfd), SORT(by_posix_timer),
    SORT(by_callback), SORT(in_order), SORT(by_ring_wait),
    // These cannot be set anew, so they are late when slow motion ends.
    {"by_ring_timeout", by_ring_timeout, NATIVE | SLOWED}, {"by_ring_deadline", by_ring_deadline, NATIVE | SLOWED},
};
// A process has one of each of the first sorts, which its first thread uses.
enum { SINGLE = 2 };

static struct {
    _Atomic nanos latest[COUNT(CLOCKS)];
    atomic_int seen[COUNT(SORTS)];
} *all;

static void check_clocks(void) {
    for (size_t i = 0; i < COUNT(CLOCKS); i++) {
        nanos latest = all->latest[i], time = read_clock(CLOCKS[i]);
        if (time < latest) dprintf(2, "clock %d went back by %ld ns\n", CLOCKS[i], latest - time);
        CHECK(time >= latest);
        atomic_compare_exchange_strong(&all->latest[i], &latest, time);
    }
}

static void call_back(union sigval value) { sem_post(value.sival_ptr); }

static void prepare(long number) {
    own.signal = SIGRTMIN + (int)number;
    own.epoll = epoll_create1(0), own.timer = timerfd_create(CLOCK_MONOTONIC, 0), own.listener = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, own.quiet) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, own.full) == 0);
    while (send(own.full[0], said, 4096, MSG_DONTWAIT) > 0) {}
    CHECK(bind(own.listener, &(struct sockaddr){AF_UNIX, ""}, sizeof(sa_family_t)) == 0 && listen(own.listener, 1) == 0);
    CHECK(sem_init(&own.called, 0, 0) == 0 && io_uring_queue_init(4, &own.ring, 0) == 0);
    struct sigevent calling = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = call_back, .sigev_value.sival_ptr = &own.called};
    CHECK(timer_create(CLOCK_REALTIME, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = own.signal}, &own.signalling) == 0);
    CHECK(timer_create(CLOCK_MONOTONIC, &calling, &own.calling) == 0);
}

static int is_wanted(size_t sort) { return (all->seen[sort] & SORTS[sort].tempos) != SORTS[sort].tempos; }

static int is_any_wanted(void) {
    for (size_t sort = 0; sort < COUNT(SORTS); sort++) {
        if (is_wanted(sort)) return 1;
    }
    return 0;
}

static void *wait_at_random(void *argument) {
    long number = (long)argument;
    unsigned seed = (unsigned)number;
    prepare(number);
    while (is_any_wanted()) {
        size_t first = number % THREADS == 0 ? 0 : SINGLE, sort = first + (size_t)rand_r(&seed) % (COUNT(SORTS) - first);
        if (!is_wanted(sort) && rand_r(&seed) % 8 != 0) continue;
        nanos length = (nanos)(1 + rand_r(&seed) % 5) * 8 * MS, really_began = real_time(), began = now();
        SORTS[sort].wait(length);
        nanos taken = now() - began;
        double slowdown = (double)(real_time() - really_began) / (double)taken;
        if (taken < length) dprintf(2, "%s took %ld of %ld ns, slowed %.2f times\n", SORTS[sort].name, taken, length, slowdown);
        CHECK(taken >= length);
        int tempo = slowdown < 1.05 ? NATIVE : slowdown > 2.35 ? SLOWED : slowdown > 1.2 && slowdown < 2 ? CHANGING : 0;
        if (taken < length + length / 8) all->seen[sort] |= tempo;
        check_clocks();
    }
    return NULL;
}

static void *never_end(void *unused) {
    for (;;) pause();
    return unused;
}

static void wait_in_threads(long process) {
    pthread_t threads[THREADS];
    endless = start(never_end, NULL, 0);
    for (long i = 0; i < THREADS; i++) threads[i] = start(wait_at_random, (void *)(process * THREADS + i), 0);
    for (long i = 0; i < THREADS; i++) join(threads[i]);
}

int main(void) {
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGXCPU);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    all = mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    char name[32];
    snprintf(name, sizeof name, "/timed-%d", getpid());
    queue = mq_open(name, O_CREAT | O_RDWR, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 8});
    semaphores = semget(IPC_PRIVATE, 1, 0600);
    CHECK(all != MAP_FAILED && queue >= 0 && mq_unlink(name) == 0 && semaphores >= 0);
    CHECK(pthread_mutex_lock(&held) == 0 && pthread_rwlock_wrlock(&written) == 0);
    pid_t children[PROCESSES];
    for (long process = 0; process < PROCESSES; process++) {
        if ((children[process] = fork()) == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            wait_in_threads(process);
            _exit(0);
        }
    }
    limit(RLIMIT_CPU, 120);
    int status = 0;
    for (int process = 0; process < PROCESSES && status == 0; ) {
        work(50);
        check_clocks();
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("load");
        process += waitpid(-1, &status, WNOHANG) > 0;
    }
    for (int process = 0; process < PROCESSES && status != 0; process++) kill(children[process], SIGKILL);
    semctl(semaphores, 0, IPC_RMID);
    printf("%zu sorts were on time\n", COUNT(SORTS));
    return status != 0;
}
