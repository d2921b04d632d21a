// Becomes the user nobody, and then starts a shell that prints LD_PRELOAD, in every way that there is.
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#define SCRIPT "echo $LD_PRELOAD$KOKKOS_TOOLS_LIBS"
#define WAY(name) (strcmp(way, name) == 0)

static char *words[] = {"sh", "-c", SCRIPT, NULL};

static void start(const char *way) {
    pid_t child;
    char line[4096];
    wordexp_t expanded;
    if (syscall(SYS_setresuid, 65534, 65534, 65534) != 0) _exit(2);
    if (WAY("execv")) execv("/bin/sh", words);
    if (WAY("execvp")) execvp("sh", words);
    if (WAY("execve")) execve("/bin/sh", words, environ);
    if (WAY("execvpe")) execvpe("sh", words, environ);
    if (WAY("execl")) execl("/bin/sh", "sh", "-c", SCRIPT, NULL);
    if (WAY("execlp")) execlp("sh", "sh", "-c", SCRIPT, NULL);
    if (WAY("execle")) execle("/bin/sh", "sh", "-c", SCRIPT, NULL, environ);
    if (WAY("fexecve")) fexecve(open("/bin/sh", O_RDONLY), words, environ);
    if (WAY("execveat")) execveat(open("/bin", O_PATH), "sh", words, environ, 0);
    if (WAY("SYS_execve") || WAY("vfork")) syscall(SYS_execve, "/bin/sh", words, environ);
    if (WAY("SYS_execveat")) syscall(SYS_execveat, AT_FDCWD, "/bin/sh", words, environ, 0);
    if (WAY("posix_spawn")) posix_spawn(&child, "/bin/sh", NULL, NULL, words, environ);
    if (WAY("posix_spawnp")) posix_spawnp(NULL, "sh", NULL, NULL, words, environ);
    if (WAY("system") && system(SCRIPT) != 0) _exit(3);
    if (WAY("popen")) fputs(fgets(line, sizeof line, popen(SCRIPT, "r")), stdout);
    if (WAY("wordexp") && wordexp("$(" SCRIPT ")", &expanded, WRDE_SHOWERR) == 0) puts(expanded.we_wordv[0]);
    wait(NULL);
    fflush(stdout);
    _exit(0);
}

int main(int argc, char **argv) {
    // More than a page of pointers.
    for (int i = 0; i < 1000; i++) {
        char name[16];
        snprintf(name, sizeof name, "FILLER%d", i);
        setenv(name, "", 1);
    }
    char *before = strdup(getenv("LD_PRELOAD"));
    for (int i = 1, status; i < argc; i++) {
        // NOLINTNEXTLINE: the child changes its user and calls exec, as such programs do.
        pid_t child = strcmp(argv[i], "vfork") == 0 ? vfork() : fork();
        if (child == 0) start(argv[i]);
        if (waitpid(child, &status, 0) != child || status != 0) return 1;
    }
    return strcmp(before, getenv("LD_PRELOAD")) != 0;
}
