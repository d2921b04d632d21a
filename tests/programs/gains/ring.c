// A server for the client of service.c, that does everything through an io_uring. With the argument `direct`, only the ring has
// numbers for its connections.
#include "work.h"
#include <arpa/inet.h>
#include <liburing.h>

static struct io_uring ring;

static int complete(struct io_uring_sqe *entry, int flags) {
    struct io_uring_cqe *completion;
    entry->flags = flags;
    if (io_uring_submit(&ring) != 1 || io_uring_wait_cqe(&ring, &completion)) abort();
    const int result = completion->res;
    io_uring_cqe_seen(&ring, completion);
    return result;
}

int main(int count, char **arguments) {
    const int inlet = socket(AF_INET, SOCK_STREAM, 0), flags = strcmp(arguments[count - 1], "direct") ? 0 : IOSQE_FIXED_FILE;
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    socklen_t length = sizeof address;
    if (bind(inlet, (struct sockaddr *)&address, length) || listen(inlet, 1024)) abort();
    if (io_uring_queue_init(4, &ring, 0) || io_uring_register_files(&ring, &(int){-1}, 1)) abort();
    getsockname(inlet, (struct sockaddr *)&address, &length);
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    for (char text[32] = ""; strcmp(text, "stop") != 0;) {
        struct io_uring_sqe *entry = io_uring_get_sqe(&ring);
        io_uring_prep_accept(entry, inlet, NULL, NULL, 0);
        entry->file_index = flags != 0;
        const int client = complete(entry, 0);
        io_uring_prep_recv(entry = io_uring_get_sqe(&ring), client, text, sizeof text, 0);
        complete(entry, flags);
        WORK(1800); // usual
        io_uring_prep_send(entry = io_uring_get_sqe(&ring), client, "done", 4, MSG_NOSIGNAL);
        complete(entry, flags);
        io_uring_prep_close(entry = io_uring_get_sqe(&ring), client);
        entry->file_index = flags != 0;
        complete(entry, 0);
    }
}
