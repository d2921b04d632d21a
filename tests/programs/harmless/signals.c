// What a program sees of its signal handlers, masks and alternate stacks.
#include "scenario.h"
#include <poll.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static volatile sig_atomic_t handled, code_seen;
static volatile pid_t handled_by;
static sigjmp_buf escape;

static unsigned long word_of(const sigset_t *set) {
    unsigned long word;
    memcpy(&word, set, sizeof word);
    return word;
}

static sigset_t only(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

static void mask(int how, int number) {
    sigset_t set = only(number);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
}

static void block_all(int unused) {
    sigset_t all;
    (void)unused;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
}

static void *say_mask(void *when) {
    sigset_t set;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &set) == 0);
    say("%s: %lx\n", (const char *)when, word_of(&set));
    return NULL;
}

static void count(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    code_seen = info->si_code, handled_by = gettid(), handled++;
}

static void ignore(int number) { (void)number; }

static void jump_out(int number) { siglongjmp(escape, number); }

static void handle(int number, void (*handler)(int), int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    CHECK(sigaction(number, &action, NULL) == 0);
}

static void count_each(int number) {
    struct sigaction action = {.sa_sigaction = count, .sa_flags = SA_SIGINFO | SA_RESTART};
    CHECK(sigaction(number, &action, NULL) == 0);
    handled = 0;
}

static void say_action(int number) {
    struct sigaction action = {0};
    int result = sigaction(number, NULL, &action);
    int kind = action.sa_handler == SIG_DFL ? 0 : action.sa_handler == SIG_IGN ? 1 : action.sa_handler == ignore ? 2 : 3;
    say("%d: %d %d %x %lx\n", number, result, kind, (unsigned)action.sa_flags, word_of(&action.sa_mask));
}

static void untouched(void) {
    stack_t stack;
    sigset_t pending;
    work(3000);
    for (int number = 0; number <= 65; number++) say_action(number);
    CHECK(sigaltstack(NULL, &stack) == 0 && sigpending(&pending) == 0);
    say("stack %p %zu %d, pending %lx\n", stack.ss_sp, stack.ss_size, stack.ss_flags, word_of(&pending));
    say_mask("mask");
}

static void actions(void) {
    for (int number = 1; number <= 64; number++) {
        struct sigaction action = {.sa_handler = ignore, .sa_flags = SA_ONSTACK | SA_RESETHAND};
        action.sa_mask = only(number % 2 ? SIGKILL : SIGURG);
        if (sigaction(number, &action, NULL) != 0) continue;
        say_action(number);
        CHECK(raise(number) == 0);
        say_action(number);
        say("%d\n", signal(number, ignore) == SIG_DFL);
        say_action(number);
        CHECK(sysv_signal(number, SIG_IGN) == ignore);
        say_action(number);
        CHECK(sigset(number, SIG_HOLD) == SIG_IGN && sigset(number, ignore) == SIG_HOLD && sigignore(number) == 0);
        say_action(number);
        signal(number, SIG_DFL);
        work(100);
    }
}

// Asks a new program for the mask that it inherited.
static void say_inherited_mask(void) {
    char line[64];
    FILE *child = popen("exec ./signals inherited", "r");
    CHECK(child && fgets(line, sizeof line, child) && pclose(child) == 0);
    say("%s", line);
    pid_t pid;
    char *words[] = {"./signals", "inherited", "quietly", NULL};
    CHECK(posix_spawn(&pid, words[0], NULL, NULL, words, environ) == 0);
    say("spawned %x\n", status_of(pid));
    if ((pid = vfork()) == 0) _exit(execv(words[0], words));
    say("executed %x\n", status_of(pid));
}

__attribute__((constructor)) static void report_inherited_mask(int argc, char **argv) {
    sigset_t set;
    if (argc < 2 || strcmp(argv[1], "inherited") != 0) return;
    sigprocmask(SIG_BLOCK, NULL, &set);
    if (argc == 2) dprintf(1, "inherited %lx\n", word_of(&set));
    _exit(argc == 2 ? 0 : sigismember(&set, SIGURG));
}

static void masks(void) {
    for (int number = 1; number <= 64; number += number == 31 ? 3 : 1) {
        mask(SIG_BLOCK, number);
        say_mask("blocked");
        work(100);
        mask(SIG_UNBLOCK, number);
        say_mask("unblocked");
    }
    mask(SIG_SETMASK, SIGURG);
    join(start(say_mask, "new thread", 0));
    say_inherited_mask();
    handle(SIGUSR1, block_all, 0);
    raise(SIGUSR1);
    say_mask("still blocked after a handler");
    mask(SIG_UNBLOCK, SIGURG);
    raise(SIGUSR1);
    say_mask("after a handler that blocked all");
    if (sigsetjmp(escape, 1) == 0) block_all(0), siglongjmp(escape, 1);
    say_mask("after siglongjmp");
    block_all(0);
    sigsetmask(0);
    say_mask("after sigsetmask");
    say_inherited_mask();
    sigset_t set = only(SIGURG);
    say("bad how %d\n", pthread_sigmask(99, &set, NULL));
    say_mask("after an error");
}

static void *await_urgent(void *unused) {
    siginfo_t info;
    sigset_t urgent = only(SIGURG);
    CHECK(sigwaitinfo(&urgent, &info) == SIGURG);
    say("waited for %d from here: %d\n", info.si_code, info.si_pid == getpid());
    return unused;
}

static void *take_urgent(void *unused) {
    mask(SIG_UNBLOCK, SIGURG);
    while (!handled) work(20);
    say("the open thread took it: %d\n", handled_by == gettid());
    return unused;
}

static void *send_urgent(void *thread) {
    work(1000);
    CHECK(pthread_kill(*(pthread_t *)thread, SIGURG) == 0);
    return NULL;
}

static void own_sigurg(void) {
    sigset_t urgent = only(SIGURG), none, pending;
    sigemptyset(&none);
    count_each(SIGURG);
    for (int i = 0; i < 20; i++) work(200), raise(SIGURG);
    say("raised %d, code %d\n", handled, code_seen);

    mask(SIG_BLOCK, SIGURG);
    raise(SIGURG);
    work(5000);
    sigpending(&pending);
    say("held %d, pending %lx\n", handled, word_of(&pending));
    mask(SIG_UNBLOCK, SIGURG);
    say("released %d, code %d\n", handled, code_seen);

    mask(SIG_BLOCK, SIGURG);
    raise(SIGURG);
    int result = ppoll(NULL, 0, NULL, &none);
    say("ppoll %d, handled %d\n", result, handled);
    mask(SIG_UNBLOCK, SIGURG), mask(SIG_BLOCK, SIGURG);
    pthread_t self = pthread_self(), other = start(send_urgent, &self, 0);
    sigsuspend(&none);
    say("suspended %d\n", handled);
    join(other);

    struct signalfd_siginfo record;
    int fd = signalfd(-1, &urgent, SFD_NONBLOCK);
    CHECK(sigqueue(getpid(), SIGURG, (union sigval){.sival_int = 42}) == 0);
    struct pollfd ready = {fd, POLLIN, 0};
    work(5000);
    while (poll(&ready, 1, 1) == 0 || read(fd, &record, sizeof record) != sizeof record) continue;
    say("signalfd %d, and no more: %zd\n", record.ssi_int, read(fd, &record, sizeof record));
    close(fd);

    other = start(await_urgent, NULL, 0);
    kill(getpid(), SIGURG);
    join(other);
    handled = 0;
    other = start(take_urgent, NULL, 0);
    kill(getpid(), SIGURG);
    join(other);
    mask(SIG_UNBLOCK, SIGURG);
    say("in all %d\n", handled);
}

static int number_to_send;

// Sends by the bare instruction, as Go does.
static void *send_many(void *receiver) {
    for (int sent = 1; sent <= 30; sent++) {
        long result = SYS_tgkill, process = getpid();
        __asm__ volatile("syscall" : "+a"(result) : "D"(process), "S"(receiver), "d"((long)number_to_send) : "rcx", "r11", "memory");
        while (handled < sent) usleep(50);
    }
    return NULL;
}

// A sample that is pending must not swallow any of these.
static void directed(void) {
    for (number_to_send = 1; number_to_send <= 64; number_to_send += number_to_send == 31 ? 3 : 1) {
        if (number_to_send == SIGKILL || number_to_send == SIGSTOP) continue;
        count_each(number_to_send);
        pthread_t other = start(send_many, (void *)(long)gettid(), 0);
        while (handled < 30) work(20);
        join(other);
        work(500);
        say("%d: handled %d\n", number_to_send, handled);
    }
}

static void full_queue(void) {
    limit(RLIMIT_SIGPENDING, 0);
    work(300000);
    say_action(SIGIO);
}

static void default_sigio(void) {
    pid_t child = fork();
    if (child == 0) work(20000), raise(SIGIO), _exit(0);
    say("status %x\n", status_of(child));
}

// Resets and blocks every signal past the C library, and then runs a program that the profiler is not in. A child that
// fork's handlers have not run in holds the descriptors meanwhile.
static void raw_reset_and_exec(void) {
    pid_t child = fork();
    if (child == 0) {
        unsigned long action[4] = {0}, all = ~0ul, none = 0;
        char *words[] = {"sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done", NULL};
        for (int number = 1; number <= 64; number++) syscall(SYS_rt_sigaction, number, action, NULL, 8);
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, 8);
        work(100000);
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, NULL, 8);
        if (syscall(SYS_fork) == 0) syscall(SYS_poll, NULL, 0, 300), syscall(SYS_exit_group, 0);
        _exit(execve("/bin/sh", words, words + 3));
    }
    say("status %x\n", status_of(child));
}

static jmp_buf unmasked;

static void jump_keeping_the_mask(int number) { longjmp(unmasked, number); }

static void *jump_and_sleep(void *unused) {
    stack_t stack = {malloc(1 << 16), 0, 1 << 16};
    CHECK(sigaltstack(&stack, NULL) == 0);
    if (setjmp(unmasked) == 0) raise(SIGUSR1);
    for (handled = 1;;) pause();
    return unused;
}

static void cancel_after_a_jump(void) {
    handle(SIGUSR1, jump_keeping_the_mask, SA_ONSTACK);
    pthread_t thread = start(jump_and_sleep, NULL, 0);
    while (!handled) work(100);
    usleep(20000);
    pthread_cancel(thread);
    say("cancelled %d\n", join(thread) == PTHREAD_CANCELED);
}

static void own_sigprof(void) {
    struct itimerval often = {{0, 1000}, {0, 1000}}, never = {{0, 0}, {0, 0}};
    count_each(SIGPROF);
    work(10000);
    say("before the timer %d\n", handled);
    CHECK(setitimer(ITIMER_PROF, &often, NULL) == 0);
    while (handled < 10) work(100);
    CHECK(setitimer(ITIMER_PROF, &never, NULL) == 0);
    say("code %d\n", code_seen);
}

// A stack with a guard page below it.
static stack_t guarded(size_t size) {
    char *memory = mmap(NULL, size + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory, 4096, PROT_NONE) == 0);
    return (stack_t){memory + 4096, 0, size};
}

static void discard(stack_t stack) { munmap((char *)stack.ss_sp - 4096, stack.ss_size + 4096); }

static char *page;

static void unprotect(int number) {
    (void)number;
    work(20);
    mprotect(page, 4096, PROT_READ | PROT_WRITE), handled++;
}

__attribute__((noinline)) static int recurse(int depth) {
    volatile char frame[200];
    frame[0] = (char)depth;
    work(5);
    return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

static void *overflow(void *unused) {
    stack_t stack = guarded(1 << 16), none = {NULL, SS_DISABLE, 0};
    CHECK(sigaltstack(&stack, NULL) == 0);
    handle(SIGSEGV, jump_out, SA_ONSTACK);
    if (sigsetjmp(escape, 1) == 0) recurse(0);
    say_mask("overflowed");
    CHECK(sigaltstack(&none, NULL) == 0);
    discard(stack);
    return unused;
}

static void own_sigsegv(void) {
    stack_t memory = guarded(4096);
    page = memory.ss_sp, handled = 0;
    handle(SIGSEGV, unprotect, 0);
    for (int i = 0; i < 200; i++) mprotect(page, 4096, PROT_NONE), *(volatile char *)page = 1;
    say("faults %d\n", handled);
    discard(memory);
    join(start(overflow, NULL, 1 << 17));
}

static void work_and_sleep(int number) {
    struct timespec pause = {0, 200000};
    (void)number;
    work(5000);
    nanosleep(&pause, NULL);
    handled++;
}

static void small_sigaltstack(void) {
    size_t frame = getauxval(AT_MINSIGSTKSZ) ? getauxval(AT_MINSIGSTKSZ) : 4096;
    size_t sizes[] = {2048, frame + 1024, frame + 4096, frame + 8192};
    handle(SIGUSR1, work_and_sleep, SA_ONSTACK);
    handled = 0;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        stack_t stack = guarded(sizes[i]), none = {NULL, SS_DISABLE, 0}, seen;
        int result = sigaltstack(&stack, NULL);
        work(5000);
        if (i > 0) raise(SIGUSR1);
        CHECK(sigaltstack(&none, &seen) == 0);
        say("%d %d %zu %d %d\n", result, seen.ss_sp == stack.ss_sp, seen.ss_size, seen.ss_flags, handled);
        discard(stack);
    }
}

// Works and waits with about `spare` bytes of the stack left.
static void *near_the_end(void *spare) {
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
    volatile char filler[(char *)&attributes - (char *)lowest - (size_t)spare];
    filler[0] = 1;
    for (int i = 0; i < 10; i++) {
        work(500), usleep(200), poll(NULL, 0, 1);
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("tiny");
    }
    return filler[0] ? NULL : spare;
}

static void tiny_stacks(void) { join(start(near_the_end, (void *)2048, 16 << 10)); }

static ucontext_t scheduler, fibres[4];

static void fibre(int index) {
    for (int i = 0; i < 5; i++) {
        work(300), usleep(100);
        say("%d.%d ", index, i);
        swapcontext(&fibres[index], &scheduler);
    }
}

static void *resume_all(void *unused) {
    for (size_t i = 0; i < COUNT(fibres); i++) swapcontext(&scheduler, &fibres[i]);
    return unused;
}

static void coroutines(void) {
    stack_t stacks[COUNT(fibres)];
    for (size_t i = 0; i < COUNT(fibres); i++) {
        getcontext(&fibres[i]);
        fibres[i].uc_stack = stacks[i] = guarded(8192), fibres[i].uc_link = &scheduler;
        makecontext(&fibres[i], (void (*)(void))fibre, 1, (int)i);
    }
    for (int turn = 0; turn < 3; turn++) resume_all(NULL), join(start(resume_all, NULL, 0));
    for (size_t i = 0; i < COUNT(fibres); i++) discard(stacks[i]);
}

__attribute__((noinline)) static void after_the_jump(void) {
    for (int i = 0; i < 2000000; i++) __asm__ volatile("" : "+r"(i));
}

static void jump_out_of_a_wait(void) {
    int ends[2];
    char byte;
    struct itimerval soon = {{0, 0}, {0, 1000}};
    CHECK(pipe(ends) == 0);
    handle(SIGALRM, jump_out, 0);
    for (volatile int call = 0; call < 3; call++) {
        if (sigsetjmp(escape, 1) == 0) {
            setitimer(ITIMER_REAL, &soon, NULL);
            CHECK((call == 0 ? read(ends[0], &byte, 1) : call == 1 ? poll(NULL, 0, -1) : (int)sleep(1000)) == 12345);
        }
        after_the_jump();
        say_mask("jumped");
    }
    close(ends[0]), close(ends[1]);
}

SCENARIOS(REPEATED(untouched), REPEATED(actions), REPEATED(masks), REPEATED(own_sigurg), REPEATED(directed), ONCE(full_queue), ONCE(raw_reset_and_exec), ONCE(default_sigio), ONCE(cancel_after_a_jump),
          REPEATED(own_sigprof), REPEATED(own_sigsegv), REPEATED(small_sigaltstack), REPEATED(tiny_stacks),
          REPEATED(coroutines), REPEATED(jump_out_of_a_wait))
