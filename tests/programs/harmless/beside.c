// Runs a command while experiments on this process slow it, and ends with its status.
#include "scenario.h"

int main(int argc, char **argv) {
    CHECK(argc > 1);
    start_load();
    await_experiments();
    pid_t child = fork();
    if (child == 0) _exit(execvp(argv[1], argv + 1));
    int status = status_of(child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
