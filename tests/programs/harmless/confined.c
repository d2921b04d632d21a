// Programs that confine themselves while they are profiled: by seccomp filters, and by locking their memory.
#include "scenario.h"
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ON(call, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, verdict)
#define ALLOW(call) ON(call, SECCOMP_RET_ALLOW)
#define FORBID(call) ON(call, SECCOMP_RET_KILL_PROCESS)
#define OTHERWISE(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)

static void install(struct sock_filter *rules, size_t count) {
    struct sock_fprog filter = {(unsigned short)count, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
}

static int ends[2];

static void *echo(void *unused) {
    char byte;
    CHECK(write(ends[1], "r", 1) == 1);
    while (read(ends[0], &byte, 1) == 1) work(100);
    return unused;
}

// Every thread is left with three calls, one of them while it waits in a wrapper.
static void allow_list(void) {
    struct sock_filter rules[] = {LOAD(nr), ALLOW(read), ALLOW(write), ALLOW(exit_group), OTHERWISE(SECCOMP_RET_KILL_PROCESS)};
    CHECK(pipe(ends) == 0);
    start(echo, NULL, 0);
    usleep(100000);
    install(rules, COUNT(rules));
    for (int turn = 0; turn < 200; turn++) work(300), CHECK(write(ends[1], "x", 1) == 1);
    _exit(write(1, "confined\n", 9) != 9);
}

static void strict_mode(void) {
    pid_t child = fork();
    if (child == 0) {
        work(20000);
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
        work(50000);
        syscall(SYS_exit, write(1, "strict\n", 7));
    }
    say("status %x\n", status_of(child));
}

static void inherited_filter(void) {
    struct sock_filter rules[] = {LOAD(nr), FORBID(timer_create), FORBID(getrusage), FORBID(gettid), FORBID(clock_nanosleep),
                                  OTHERWISE(SECCOMP_RET_ALLOW)};
    install(rules, COUNT(rules));
    say("status %x\n", system("exec env echo inherited"));
}

// Forbids only what the profiler does without, such as memory that is executable.
static void lenient_filter(void) {
    struct sock_filter rules[] = {
        LOAD(nr), FORBID(ptrace), FORBID(perf_event_open), FORBID(ioctl),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3), LOAD(args[2]), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        OTHERWISE(SECCOMP_RET_KILL_PROCESS), OTHERWISE(SECCOMP_RET_ALLOW)};
    install(rules, COUNT(rules));
    work(200000);
}

static void *touch(void *unused) {
    work(2000);
    return unused;
}

static void *work_long(void *unused) {
    work(100000);
    return unused;
}

static void forbid_perf_unseen(void) {
    struct sock_filter rules[] = {LOAD(nr), FORBID(perf_event_open), OTHERWISE(SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {COUNT(rules), rules};
    long result = SYS_seccomp;
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    __asm__ volatile("syscall" : "+a"(result) : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(&filter) : "rcx", "r11", "memory");
    CHECK(result == 0);
}

static void unseen_filter(void) {
    work(100000);
    forbid_perf_unseen();
    join(start(work_long, NULL, 0));
}

static void unseen_inherited_filter(void) {
    work(100000);
    forbid_perf_unseen();
    say("status %x\n", system("i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"));
}

static void locked_memory(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0, 0, 0}, {0, 0, 0}};
    CHECK(syscall(SYS_capset, &header, none) == 0);
    limit(RLIMIT_MEMLOCK, 8 << 20);
    say("all: %d\n", mlockall(MCL_CURRENT | MCL_FUTURE));
    say("the program's own is locked: %d\n", madvise((void *)((size_t)said_first / 4096 * 4096 + 4096), 4096, MADV_DONTNEED));
    pthread_t threads[16];
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start(touch, NULL, 64 << 10);
    for (size_t i = 0; i < COUNT(threads); i++) join(threads[i]);
    for (size_t size = 2 << 20; size <= 8 << 20; size *= 4)
        say("%zu more: %d\n", size, mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    limit(RLIMIT_MEMLOCK, 1 << 20);
    int result = mlockall(MCL_CURRENT);
    say("too little: %d %d\n", result, errno);
}

SCENARIOS(ONCE(allow_list), ONCE(strict_mode), ONCE(inherited_filter), ONCE(lenient_filter), ONCE(locked_memory),
          ONCE(unseen_filter), ONCE(unseen_inherited_filter))
