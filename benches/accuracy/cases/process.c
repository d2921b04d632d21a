/* The relay between two processes, over pipes, with the target in the child and the progress point in the parent.
 * `waitpid` forks a child for each unit instead.
 * variants: fork exec spawn system script waitpid
 * launcher(script): sh $CASES/wrapper.sh
 * designed: 24
 * designed(waitpid): about 24, less the cost of a fork
 */
#include "case.h"
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

/* The numbers at which the child finds its ends of the pipes, in whichever way it is started. */
enum { CHILD_READS = 8, CHILD_WRITES = 9 };

static void be_child(void) {
    char message;
    while (read(CHILD_READS, &message, 1) == 1) {
        WORK(2000 * remaining); /* TARGET */
        REQUIRE(write(CHILD_WRITES, &message, 1) == 1);
    }
    _exit(0);
}

static void *run_by_shell(void *unused) {
    REQUIRE(system("\"$CASE_PROGRAM\" child") == 0);
    return unused;
}

static void start_child(char *program, int parent_writes) {
    char *arguments[] = {program, "child", NULL};
    pid_t child;
    if (is_variant("system")) {
        setenv("CASE_PROGRAM", program, 1);
        start_thread(run_by_shell);
    } else if (is_variant("spawn") || is_variant("script")) {
        REQUIRE(posix_spawn(&child, program, NULL, NULL, arguments, environ) == 0);
    } else if (fork() == 0) {
        if (is_variant("exec")) REQUIRE(execv(program, arguments) == 0);
        close(parent_writes);
        be_child();
    }
}

static void fork_for_each_unit(void) {
    for (;;) {
        pid_t child = fork();
        if (child == 0) {
            WORK(8000 * remaining); /* TARGET(waitpid) */
            _exit(0);
        }
        WORK(5600);
        while (waitpid(child, NULL, 0) < 0) REQUIRE(errno == EINTR);
        WORK(2000);
        count_unit();
    }
}

int main(int count, char **arguments) {
    case_begin();
    if (count > 1) be_child();
    if (is_variant("waitpid")) fork_for_each_unit();

    int down[2], up[2];
    char message = 0;
    REQUIRE(pipe2(down, O_CLOEXEC) == 0 && pipe2(up, O_CLOEXEC) == 0);
    int writes = fcntl(down[1], F_DUPFD_CLOEXEC, 20), reads = fcntl(up[0], F_DUPFD_CLOEXEC, 20);
    int child_reads = fcntl(down[0], F_DUPFD_CLOEXEC, 20), child_writes = fcntl(up[1], F_DUPFD_CLOEXEC, 20);
    for (int end = 0; end < 2; end++) REQUIRE(close(down[end]) == 0 && close(up[end]) == 0);
    REQUIRE(dup2(child_reads, CHILD_READS) >= 0 && dup2(child_writes, CHILD_WRITES) >= 0);
    start_child(arguments[0], writes);
    for (;;) {
        REQUIRE(write(writes, &message, 1) == 1);
        WORK(1400);
        REQUIRE(read(reads, &message, 1) == 1);
        WORK(500);
        count_unit();
    }
}
