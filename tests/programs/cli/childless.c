// Succeeds if it has no child, and has had no SIGCHLD. It must be started with that signal blocked.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <sys/wait.h>

int main(void) {
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGCHLD)) return 2;
    return waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD ? 0 : 3;
}
