// A server with one thread: `server tcp|udp PORT`. A request on TCP has a connection of its own.
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORK(turns)                                                                                                    \
    for (unsigned long turn = 0, x = 1; turn < (turns); turn++) __asm__ volatile("imul %0, %0" : "+r"(x))

int main(int count, char **arguments) {
    if (count < 3) return 2;
    const int is_tcp = strcmp(arguments[1], "tcp") == 0, yes = 1;
    const int inlet = socket(AF_INET, is_tcp ? SOCK_STREAM : SOCK_DGRAM, 0);
    struct sockaddr_in address = {AF_INET, htons(atoi(arguments[2])), {htonl(INADDR_LOOPBACK)}, {0}};
    socklen_t length = sizeof address;
    setsockopt(inlet, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (bind(inlet, (struct sockaddr *)&address, length) || (is_tcp && listen(inlet, 128))) return 1;
    for (char text[64];;) {
        const int client = is_tcp ? accept(inlet, NULL, NULL) : inlet;
        const ssize_t size = recvfrom(client, text, sizeof text, 0, (struct sockaddr *)&address, &length);
        WORK(is_tcp ? 1000000 : 250000);
        if (size > 0) sendto(client, text, size, MSG_NOSIGNAL, is_tcp ? NULL : (struct sockaddr *)&address, length);
        if (is_tcp) close(client);
    }
}
