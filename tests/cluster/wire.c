// wire MICROSECONDS FIRST SECOND: makes two network devices, and goes into the background to carry frames between them
// with that delay.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { ROOM = 4096 };

static struct frame {
    long due;
    int to;
    ssize_t length;
    char bytes[1600];
} frames[ROOM];

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static struct pollfd make_device(const char *name) {
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) != 0) {
        perror("wire: /dev/net/tun");
        exit(1);
    }
    return (struct pollfd){.fd = fd, .events = POLLIN};
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    long delay = atol(arguments[1]) * 1000;
    struct pollfd ends[2] = {make_device(arguments[2]), make_device(arguments[3])};
    if (daemon(0, 0) != 0) return 1;
    // Ranks that spin must not keep a frame waiting.
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    for (unsigned long first = 0, next = 0;;) {
        long left = first < next ? frames[first % ROOM].due - now() : 100000000;
        if (left <= 0) {
            struct frame *frame = &frames[first++ % ROOM];
            if (write(frame->to, frame->bytes, (size_t)frame->length) < 0) continue;
        } else if (ppoll(ends, 2, &(struct timespec){left / 1000000000, left % 1000000000}, NULL) > 0) {
            for (int end = 0; end < 2 && next - first < ROOM; end++) {
                struct frame *frame = &frames[next % ROOM];
                frame->length = read(ends[end].fd, frame->bytes, sizeof frame->bytes);
                frame->due = now() + delay;
                frame->to = ends[1 - end].fd;
                next += frame->length > 0;
            }
        }
    }
}
