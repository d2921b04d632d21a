/* The relay through the kernel: descriptors, and queued signals.
 * variants: pipe-read socket-recv socket-poll pipe-select eventfd-epoll signal
 * designed: 24
 */
#include "relay.h"
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/socket.h>

static int ends[CHANNELS][2], epolls[CHANNELS];
static pthread_t leader, helper;

static sigset_t signal_of(int channel) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN + 8 + channel);
    return set;
}

static void post(int channel) {
    uint64_t one = 1;
    if (is_variant("signal")) {
        REQUIRE(pthread_kill(channel == DONE ? leader : helper, SIGRTMIN + 8 + channel) == 0);
    } else if (is_variant("socket-recv")) {
        REQUIRE(send(ends[channel][1], &one, sizeof one, 0) == sizeof one);
    } else {
        REQUIRE(write(ends[channel][1], &one, sizeof one) == sizeof one);
    }
}

static void await(int channel) {
    int end = ends[channel][0];
    uint64_t message;
    if (is_variant("signal")) {
        sigset_t set = signal_of(channel);
        while (sigwaitinfo(&set, NULL) < 0) {}
        return;
    }
    if (is_variant("socket-recv")) {
        REQUIRE(recv(end, &message, sizeof message, 0) == sizeof message);
        return;
    }
    if (is_variant("socket-poll")) {
        struct pollfd wanted = {.fd = end, .events = POLLIN};
        while (poll(&wanted, 1, 60000) < 1) {}
    } else if (is_variant("pipe-select")) {
        fd_set wanted;
        do {
            FD_ZERO(&wanted);
            FD_SET(end, &wanted);
        } while (select(end + 1, &wanted, NULL, NULL, NULL) < 1);
    } else if (is_variant("eventfd-epoll")) {
        struct epoll_event ready;
        while (epoll_wait(epolls[channel], &ready, 1, -1) < 1) {}
    }
    REQUIRE(read(end, &message, sizeof message) == sizeof message);
}

static void open_channel(int channel) {
    int *pair = ends[channel];
    if (is_variant("signal")) {
        sigset_t set = signal_of(channel);
        pthread_sigmask(SIG_BLOCK, &set, NULL);
    } else if (is_variant("eventfd-epoll")) {
        struct epoll_event wanted = {.events = EPOLLIN};
        pair[0] = pair[1] = eventfd(0, EFD_SEMAPHORE);
        epolls[channel] = epoll_create1(0);
        REQUIRE(epoll_ctl(epolls[channel], EPOLL_CTL_ADD, pair[0], &wanted) == 0);
    } else if (strstr(case_variant, "socket")) {
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    } else {
        REQUIRE(pipe(pair) == 0);
    }
}

int main(void) {
    case_begin();
    for (int channel = 0; channel < CHANNELS; channel++) open_channel(channel);
    leader = pthread_self();
    helper = start_thread(relay_helper);
    for (;;) {
        post(START);
        WORK(2000 * remaining); /* TARGET */
        relay_finish();
    }
}
