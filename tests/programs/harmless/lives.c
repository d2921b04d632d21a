// The ways in which threads and processes start and end.
#include "scenario.h"
#include <dlfcn.h>
#include <poll.h>
#include <semaphore.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static sem_t started, empty;
static int ends[2];

static void unlock(void *which) {
    say("cleaned up %ld\n", (long)which);
    pthread_mutex_unlock(&mutex);
}

static void *block(void *which) {
    char byte;
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(unlock, which);
    work(1000);
    sem_post(&started);
    for (;;) switch ((long)which) {
        case 0: pthread_cond_wait(&never, &mutex); break;
        case 1: CHECK(read(ends[0], &byte, 1) == 2); break;
        case 2: sem_wait(&empty); break;
        case 3: poll(NULL, 0, -1); break;
        case 4: usleep(100); break;
        case 5: pause(); break;
        default: pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL), work(1000000);
    }
    pthread_cleanup_pop(1);
    return NULL;
}

static void cancellation(void) {
    CHECK(pipe(ends) == 0 && sem_init(&started, 0, 0) == 0 && sem_init(&empty, 0, 0) == 0);
    for (long which = 0; which < 7; which++) {
        pthread_t thread = start(block, (void *)which, 0);
        sem_wait(&started);
        work(1000);
        CHECK(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED);
    }
    close(ends[0]), close(ends[1]);
}

static void *allocate(void *unused) {
    void *volatile blocks[64] = {0};
    for (size_t i = 0; i < 20000; i++) free(blocks[i % 64]), blocks[i % 64] = malloc(i * 37 % 70000);
    for (size_t i = 0; i < 64; i++) free(blocks[i]);
    return unused;
}

static void *fork_children(void *unused) {
    for (int i = 0; i < 4; i++) {
        pid_t child = i == 3 ? _Fork() : fork();
        if (child == 0) {
            work(1500), usleep(10);
            if (i == 0) join(start(allocate, NULL, 0));
            _exit(i + 1);
        }
        CHECK(status_of(child) == (i + 1) << 8);
    }
    return unused;
}

static void in_threads(void *(*routine)(void *)) {
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start(routine, NULL, 0);
    for (size_t i = 0; i < COUNT(threads); i++) join(threads[i]);
}

static void forks(void) { in_threads(fork_children); }

static void allocator(void) {
    Dl_info origin;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &origin));
    say("%s\n", strrchr(origin.dli_fname, '/'));
    in_threads(allocate);
    fork_children(NULL);
}

static void ignore(int number) { (void)number; }

// As Python's subprocess does, the child resets handlers and masks, in memory that it shares with its parent.
static void vforks(void) {
    sigset_t all, before, during;
    sigfillset(&all);
    signal(SIGURG, ignore);
    for (volatile int i = 0; i < 2; i++) {
        pthread_sigmask(SIG_BLOCK, &all, &before);
        pid_t child = vfork();
        if (child == 0) {
            for (int number = 1; number < 32; number++) signal(number, SIG_DFL);
            pthread_sigmask(SIG_SETMASK, &before, NULL);
            closefrom(3);
            execv(i ? "/bin/false" : "absent", (char *[]){"false", NULL});
            _exit(127);
        }
        pthread_sigmask(SIG_SETMASK, &before, &during);
        say("%x %d %d\n", status_of(child), sigismember(&during, SIGURG), signal(SIGURG, ignore) == ignore);
        work(1000);
    }
}

// The daemon keeps standard output, so whoever reads that waits for it.
static void daemonising(void) {
    pid_t first = getpid();
    CHECK(daemon(0, 1) == 0);
    closefrom(3);
    while (kill(first, 0) == 0) work(1000);
    work(50000);
    in_threads(allocate);
    fork_children(NULL);
}

static void *end_by(void *how) {
    work(10000);
    dprintf(1, "ending\n");
    if ((long)how == 0) exit(42);
    if ((long)how == 1) abort();
    *(volatile int *)how = 0;
    return NULL;
}

static void exit_from_a_thread(void) { join(start(end_by, (void *)0, 0)); }

static void aborting(void) { join(start(end_by, (void *)1, 0)); }

static void crashing(void) { join(start(end_by, (void *)8, 0)); }

static void exit_at_once(int number) { exit(number); }

static void exit_from_a_handler(void) {
    struct sigaction action = {.sa_handler = exit_at_once, .sa_flags = SA_ONSTACK};
    sigaction(SIGALRM, &action, NULL);
    ualarm(20000, 0);
    for (;;) work(100), usleep(100);
}

static void *load_and_unload(void *unused) {
    for (int i = 0; i < 10; i++) {
        void *plugin = dlopen(i % 2 ? "./plugin.so" : "./other.so", RTLD_NOW);
        CHECK(plugin);
        CHECK(((int (*)(int))dlsym(plugin, "plugin_step"))(i) == i + 1);
        CHECK(!dlsym(plugin, "absent") && dlerror() && dlclose(plugin) == 0 && !dlerror());
    }
    return unused;
}

static void plugins(void) { in_threads(load_and_unload); }

SCENARIOS(REPEATED(cancellation), REPEATED(forks), REPEATED(allocator), REPEATED(vforks), ONCE(daemonising),
          ONCE(exit_from_a_thread), ONCE(aborting), ONCE(crashing), ONCE(exit_from_a_handler), REPEATED(plugins))
