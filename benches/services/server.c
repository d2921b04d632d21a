// A server with one thread: `server tcp|udp|ring PORT`. A request on TCP has a connection of its own.
#include <arpa/inet.h>
#include <liburing.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORK(turns)                                                                                                    \
    for (unsigned long turn = 0, x = 1; turn < (turns); turn++) __asm__ volatile("imul %0, %0" : "+r"(x))

static struct io_uring ring;

static int complete(void) {
    struct io_uring_cqe *completion;
    if (io_uring_submit_and_wait(&ring, 1) != 1 || io_uring_wait_cqe(&ring, &completion)) abort();
    const int result = completion->res;
    io_uring_cqe_seen(&ring, completion);
    return result;
}

static void serve_through_ring(int inlet) {
    if (io_uring_queue_init(4, &ring, 0)) abort();
    for (char text[64];;) {
        io_uring_prep_accept(io_uring_get_sqe(&ring), inlet, NULL, NULL, 0);
        const int client = complete();
        io_uring_prep_recv(io_uring_get_sqe(&ring), client, text, sizeof text, 0);
        const int size = complete();
        WORK(1000000);
        io_uring_prep_send(io_uring_get_sqe(&ring), client, text, size > 0 ? size : 0, MSG_NOSIGNAL);
        complete();
        close(client);
    }
}

int main(int count, char **arguments) {
    if (count < 3) return 2;
    const int is_tcp = strcmp(arguments[1], "udp") != 0, yes = 1;
    const int inlet = socket(AF_INET, is_tcp ? SOCK_STREAM : SOCK_DGRAM, 0);
    struct sockaddr_in address = {AF_INET, htons(atoi(arguments[2])), {htonl(INADDR_LOOPBACK)}, {0}};
    socklen_t length = sizeof address;
    setsockopt(inlet, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (bind(inlet, (struct sockaddr *)&address, length) || (is_tcp && listen(inlet, 128))) return 1;
    if (strcmp(arguments[1], "ring") == 0) serve_through_ring(inlet);
    for (char text[64];;) {
        const int client = is_tcp ? accept(inlet, NULL, NULL) : inlet;
        const ssize_t size = recvfrom(client, text, sizeof text, 0, (struct sockaddr *)&address, &length);
        WORK(is_tcp ? 1000000 : 250000);
        if (size > 0) sendto(client, text, size, MSG_NOSIGNAL, is_tcp ? NULL : (struct sockaddr *)&address, length);
        if (is_tcp) close(client);
    }
}
