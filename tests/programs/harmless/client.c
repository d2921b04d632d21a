// Asks an echo server questions, after a vfork child has closed the socket. It marks no progress.
//
// With the argument "unseen" it connects where no wrapper sees it, so that its questions pass for replies.
#include "scenario.h"
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

int main(int argc, char **argv) {
    static const struct sockaddr_un address = {AF_UNIX, "socket"};
    int server = socket(AF_UNIX, SOCK_STREAM, 0);
    long result = SYS_connect;
    CHECK(argc > 1);
    if (strcmp(argv[1], "unseen") == 0) {
        __asm__ volatile("syscall" : "+a"(result) : "D"((long)server), "S"(&address), "d"(sizeof address) : "rcx", "r11", "memory");
    } else {
        result = connect(server, (const struct sockaddr *)&address, sizeof address);
    }
    CHECK(result == 0);
    pid_t child = vfork();
    if (child == 0) _exit(close(server));
    CHECK(status_of(child) == 0);
    for (int question = 0; question < 200; question++) {
        work(300);
        CHECK(write(server, "?", 1) == 1 && read(server, &(char){0}, 1) == 1);
    }
    return 0;
}
