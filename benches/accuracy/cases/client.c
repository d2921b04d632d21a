/* A server whose client is not profiled, and thinks for 1000 between requests. `overlap` works during that time.
 * variants: serial overlap
 * outside: client
 * designed(serial): 30
 * designed(overlap): 0
 */
#include "case.h"
#include <sys/socket.h>
#include <sys/un.h>

static const struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "server.socket"};

static void be_client(int connection) {
    char message = 0;
    while (connect(connection, (const struct sockaddr *)&address, sizeof address)) usleep(1000);
    while (write(connection, &message, 1) == 1 && read(connection, &message, 1) == 1) WORK(1000);
}

static void be_server(int listener) {
    char message;
    REQUIRE(bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    int connection = accept(listener, NULL, NULL);
    unlink(address.sun_path);
    case_begin();
    for (;;) {
        REQUIRE(read(connection, &message, 1) == 1);
        WORK(300);
        if (is_variant("serial")) {
            WORK(2000 * remaining); /* TARGET(serial) */
        }
        REQUIRE(write(connection, &message, 1) == 1);
        if (is_variant("overlap")) {
            WORK(700 * remaining); /* TARGET(overlap) */
        }
        count_unit();
    }
}

int main(int count, char **arguments) {
    case_begin();
    int end = socket(AF_UNIX, SOCK_STREAM, 0);
    if (count > 1 && strcmp(arguments[1], "client") == 0) {
        be_client(end);
    } else {
        be_server(end);
    }
}
