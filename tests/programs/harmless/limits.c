// Programs that use a resource up, or take one away from themselves.
#include "scenario.h"
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static pthread_barrier_t barrier;

static void *meet_twice(void *unused) {
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

static void hold_threads(unsigned count) {
    pthread_t *threads = calloc(count, sizeof *threads);
    int opened = 0;
    pthread_barrier_init(&barrier, NULL, count + 1);
    for (unsigned i = 0; i < count; i++) threads[i] = start(meet_twice, NULL, 64 << 10);
    pthread_barrier_wait(&barrier);
    while (open("/dev/null", O_RDONLY) >= 0) opened++;
    say("%u threads, %d descriptors\n", count, opened);
    closefrom(3);
    pthread_barrier_wait(&barrier);
    for (unsigned i = 0; i < count; i++) join(threads[i]);
    free(threads);
}

static void live_threads(void) { hold_threads(5000); }

// The kernel lets each user lock a little per processor for perf events, whatever the limit.
static void no_locked_memory(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0, 0, 0}, {0, 0, 0}};
    CHECK(syscall(SYS_capset, &header, none) == 0);
    limit(RLIMIT_MEMLOCK, 0);
    hold_threads(600);
}

static void *work_a_while(void *microseconds) {
    work((unsigned long)microseconds);
    return NULL;
}

static long count_lines(const char *command) {
    long count = -1;
    char text[200];
    snprintf(text, sizeof text, "cd /proc/%d && %s", (int)getpid(), command);
    FILE *output = popen(text, "r");
    CHECK(output && fscanf(output, "%ld", &count) == 1 && pclose(output) == 0);
    return count;
}

static void short_threads(void) {
    // The most that each may grow by. The main thread, which lives on, may get its one perf event at any time.
    static const struct {
        const char *command;
        long growth;
    } gauges[] = {{"wc -l <maps", 8}, {"ls -l fd 2>/dev/null | grep -c -v -e pipe: -e '[0-9]$'", 1}, {"cat timers 2>/dev/null | wc -l", 8}, {"awk '/RssAnon/ {print $2}' status", 512}};
    long before[COUNT(gauges)];
    for (int i = 0; i < 100000; i++) {
        join(start(work_a_while, (void *)(i % 1000 == 0 ? 5000L : 0L), 0));
        for (size_t gauge = 0; i == 1000 && gauge < COUNT(gauges); gauge++) before[gauge] = count_lines(gauges[gauge].command);
    }
    for (size_t gauge = 0; gauge < COUNT(gauges); gauge++) {
        long growth = count_lines(gauges[gauge].command) - before[gauge];
        say("%s: leaked %ld\n", gauges[gauge].command, growth > gauges[gauge].growth ? growth : 0);
    }
}

static void refusing_perf(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT(rules), rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    join(start(work_a_while, (void *)20000, 0));
}

static void no_timers(void) {
    limit(RLIMIT_SIGPENDING, 0);
    refusing_perf();
}

// Stands in for a stray pointer: overwrites this process's own mapping of the run, if it has one.
static void scribble(size_t from, size_t length, int pattern) {
    char line[512];
    unsigned long first = 0, last = 0, state = 88172645463325252ul;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (!first && fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:rocprofsys-causal")) CHECK(sscanf(line, "%lx-%lx", &first, &last) == 2);
    fclose(maps);
    for (int turn = 0; turn < 5; turn++) {
        for (unsigned long at = first + from; first && at < last && at - first - from < length; at += 8) {
            state ^= state << 13, state ^= state >> 7, state ^= state << 17;
            *(volatile unsigned long *)at = pattern < 0 ? state >> state % 64 : 0x0101010101010101ul * (unsigned)pattern;
        }
        join(start(work_a_while, (void *)20000, 0));
        usleep(20000);
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("after");
        CHECK(system("true") == 0);
    }
}

static void scribble_zeroes(void) { scribble(0, (size_t)-1, 0); }

static void scribble_ones(void) { scribble(0, (size_t)-1, 0xff); }

static void scribble_noise(void) { scribble(0, (size_t)-1, -1); }

static void scribble_near_the_start(void) { scribble(64, 4096, 0x41); }

static void scribble_further_in(void) { scribble(1 << 17, 4 << 20, -1); }

SCENARIOS(ONCE(live_threads), ONCE(no_locked_memory), ONCE(short_threads), ONCE(refusing_perf), ONCE(no_timers),
          ONCE(scribble_zeroes), ONCE(scribble_ones), ONCE(scribble_noise), ONCE(scribble_near_the_start),
          ONCE(scribble_further_in))
