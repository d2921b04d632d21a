// Programs with no marks that pass data on: `produce | consume`, a reader of `lines`, or a server and a client that `converse`.
#include "work.h"
#include <netinet/in.h>
#include <sys/socket.h>

static char block[1 << 16];

static int passes(ssize_t bytes) { return bytes > 0; }

static void converse(void) {
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *address = (struct sockaddr *)&name;
    socklen_t size = sizeof name;
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, address, size) || listen(listener, 1) || getsockname(listener, address, &size)) abort();
    if (fork() == 0) {
        const int end = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(end, address, size)) abort();
        while (passes(write(end, block, 1)) && passes(read(end, block, 1))) exit_in_time();
        abort();
    }
    for (const int end = accept(listener, NULL, NULL); passes(read(end, block, 1));) {
        WORK(750); // serves
        WORK(250);
        if (!passes(send(end, block, 1, MSG_NOSIGNAL))) return;
    }
}

int main(int count, char **arguments) {
    const char *way = arguments[count - 1];
    alarm(120);
    if (strcmp(way, "converse") == 0) converse();
    while (strcmp(way, "produce") == 0 && passes(write(STDOUT_FILENO, block, sizeof block))) {
        WORK(720); // produces
        WORK(280);
        exit_in_time();
    }
    size_t size = 0;
    for (char *line = NULL; strcmp(way, "lines") == 0 && getline(&line, &size, stdin) > 0;) WORK(5);
    while (strcmp(way, "consume") == 0 && fread(block, sizeof block, 1, stdin)) WORK(200); // consumes
}
