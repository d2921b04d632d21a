// A service and its client, which sends at a fixed rate. They meet on a port that the service prints.
//   service tcp|udp            serves until it is told to stop
//   service tcp|udp PORT       sends 1,200 requests in three seconds, one in 25 for the rare route, and then that word
//   service region             does the same work between a begin and an end
#include "work.h"
#include <arpa/inet.h>

static __attribute__((noinline)) void usual_route(void) {
    WORK(1800); // usual
}

static __attribute__((noinline)) void rare_route(void) {
    WORK(12000); // rare
}

static void route(int is_rare) {
    if (is_rare) rare_route();
    if (!is_rare) usual_route();
    __asm__ volatile("");
}

static void serve(int inlet, int is_tcp, struct sockaddr_in address) {
    socklen_t length = sizeof address;
    if (bind(inlet, (struct sockaddr *)&address, length) || (is_tcp && listen(inlet, 1024))) abort();
    getsockname(inlet, (struct sockaddr *)&address, &length);
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    for (char text[32] = ""; strcmp(text, "stop") != 0;) {
        const int client = is_tcp ? accept(inlet, NULL, NULL) : inlet;
        recvfrom(client, text, sizeof text, 0, (struct sockaddr *)&address, &length);
        route(strcmp(text, "a secret") == 0);
        sendto(client, "done", 4, MSG_NOSIGNAL, is_tcp ? NULL : (struct sockaddr *)&address, length);
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("served");
        if (is_tcp) close(client);
    }
}

static void ask(int sort, struct sockaddr_in address) {
    const double start = seconds_on(CLOCK_MONOTONIC);
    for (int number = 0; number <= 1200; number++) {
        const char *text = number == 1200 ? "stop" : number % 25 == 0 ? "a secret" : "usual";
        const double early = start + number / 400.0 - seconds_on(CLOCK_MONOTONIC);
        if (early > 0) usleep(1e6 * early);
        const int outlet = socket(AF_INET, sort, 0);
        if (connect(outlet, (struct sockaddr *)&address, sizeof address)) abort();
        // A datagram may be lost on a crowded machine.
        for (int left = number == 1200 ? 20 : 1; left > 0; usleep(--left * 1000)) {
            send(outlet, text, strlen(text) + 1, MSG_NOSIGNAL);
        }
        close(outlet);
    }
}

int main(int count, char **arguments) {
    const int is_tcp = strcmp(arguments[1], "tcp") == 0, sort = is_tcp ? SOCK_STREAM : SOCK_DGRAM;
    const struct sockaddr_in address = {AF_INET, htons(count > 2 ? atoi(arguments[2]) : 0), {htonl(INADDR_LOOPBACK)}, {0}};
    for (int number = 0; strcmp(arguments[1], "region") == 0; number++) {
        ROCPROFSYS_CAUSAL_BEGIN("job");
        route(number % 25 == 0);
        ROCPROFSYS_CAUSAL_END("job");
        if (number == 2500) return 0;
    }
    if (count > 2) ask(sort, address);
    if (count == 2) serve(socket(AF_INET, sort, 0), is_tcp, address);
}
