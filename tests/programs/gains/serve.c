// A server and a client that thinks between requests, over a socket in the working folder. The argument says which.
#include "work.h"
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

int main(int count, char **arguments) {
    const struct sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = "socket"};
    const struct sockaddr *address = (const struct sockaddr *)&name;
    int end = socket(AF_UNIX, SOCK_STREAM, 0);
    char byte = 0;
    alarm(120);
    signal(SIGPIPE, SIG_IGN); // either side may be the first to end
    if (strcmp(arguments[count - 1], "client") == 0) {
        while (connect(end, address, sizeof name)) usleep(1000);
        for (;; count_unit()) {
            WORK(1500);
            if (write(end, &byte, 1) != 1 || read(end, &byte, 1) != 1) return 0; // awaits a reply
        }
    }
    if (bind(end, address, sizeof name) || listen(end, 1) || (end = accept(end, NULL, NULL)) < 0) return 1;
    for (unlink(name.sun_path);; count_unit()) {
        if (read(end, &byte, 1) != 1) return 0; // awaits a request
        WORK(500); // serves
        if (send(end, &byte, 1, 0) != 1) return 0;
    }
}
