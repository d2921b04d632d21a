/* Host work and kernels on a simulated HIP device. benches/check-device runs the same cases on a real one.
 * variants: hidden knee critical uncritical copy behind-copy dependency polling polled-host far-ahead far-ahead-host bursts barrier
 * before: $REPOSITORY/tests/gpu/build hip-simulator $WORK/gpu
 * flags: -I$REPOSITORY/tests/gpu -L$WORK/gpu -lgpu -Wl,-rpath,$WORK/gpu
 * coz: no
 * run: 0.25
 * kernel(critical): first_kernel
 * kernel(uncritical): second_kernel
 * kernel(copy): copy device to host
 * kernel(dependency): first_kernel
 * kernel(polling): first_kernel
 * kernel(far-ahead): first_kernel
 * kernel(bursts): first_kernel
 * kernel(barrier): first_kernel
 * designed(hidden): 0
 * designed(knee): 20
 * designed(critical): 30
 * designed(uncritical): 0
 * designed(copy): 25
 * designed(behind-copy): 0
 * designed(dependency): 33
 * designed(polling): 38
 * designed(polled-host): 20
 * designed(far-ahead): 30
 * designed(far-ahead-host): 0
 * designed(bursts): 42
 * designed(barrier): 25
 */
#include "case.h"
#include "gpu.h"

static pthread_barrier_t barrier;

static void poll_until_done(int stream) {
    gpu_record(stream);
    while (!gpu_event_is_done()) WORK(5);
}

static void hidden(void) {
    gpu_launch(1, GPU_FIRST, 4000);
    WORK(3000 * remaining); /* TARGET(hidden) */
    gpu_wait(1);
}

/* The host's work stops paying once it is as short as the kernel. */
static void knee(void) {
    gpu_launch(1, GPU_FIRST, 4000);
    WORK(5000 * remaining); /* TARGET(knee) */
    gpu_wait(1);
}

static void two_streams(double first, double second) {
    gpu_launch(1, GPU_FIRST, 4000 * first);
    gpu_launch(2, GPU_SECOND, 2800 * second);
    gpu_wait_for_all();
}

static void critical(void) { two_streams(remaining, 1); }
static void uncritical(void) { two_streams(1, remaining); }

static void copy(void) {
    gpu_launch(0, GPU_FIRST, 1000);
    gpu_read(2000 * remaining);
    WORK(1000);
}

/* The only wait is the copy's. */
static void behind_copy(void) {
    gpu_launch(0, GPU_FIRST, 3000);
    WORK(2200 * remaining); /* TARGET(behind-copy) */
    gpu_read(500);
}

/* The host waits only for the second stream, which waits for the first. */
static void dependency(void) {
    gpu_launch(1, GPU_FIRST, 3000 * remaining);
    gpu_record(1);
    gpu_hold(2);
    gpu_launch(2, GPU_SECOND, 1500);
    gpu_wait(2);
}

static void polling(void) {
    gpu_launch(1, GPU_FIRST, 3000 * remaining);
    poll_until_done(1);
    WORK(1000);
}

/* Every poll succeeds at once until the host's work is sped up. */
static void polled_host(void) {
    gpu_launch(1, GPU_FIRST, 4000);
    WORK(5000 * remaining); /* TARGET(polled-host) */
    poll_until_done(1);
}

/* Nothing waits, so launches block once the queue is full. */
static void full_queue(void) {
    WORK(350);
    gpu_launch(1, GPU_FIRST, 500 * remaining);
}

static void full_queue_host(void) {
    WORK(350 * remaining); /* TARGET(far-ahead-host) */
    gpu_launch(1, GPU_FIRST, 500);
}

/* Left to itself, the queue would take longer to fill than a native run lasts. */
static void fill_queue(void) {
    for (int launches = 0, blocked = 0; launches < 4096 && blocked < 3; launches++) {
        double start = seconds_now();
        gpu_launch(1, GPU_FIRST, 500 * (is_variant("far-ahead") ? remaining : 1));
        blocked += seconds_now() - start > 100e-6;
    }
    case_begin();
}

/* Progress is marked at each launch, and the host waits only after every tenth. */
static void bursts(void) {
    static int launches;
    if (launches++ % 10 == 0) {
        gpu_wait(1);
        WORK(600);
    }
    gpu_launch(1, GPU_FIRST, 300 * remaining);
}

static void *beside_the_device(void *unused) {
    for (;;) {
        WORK(3000);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

/* The thread that waits for the kernel then meets one that computes. */
static void meet(void) {
    gpu_launch(1, GPU_FIRST, 4000 * remaining);
    gpu_wait(1);
    pthread_barrier_wait(&barrier);
}

int main(void) {
    static const struct {
        const char *name;
        void (*unit)(void);
    } variants[] = {
        {"hidden", hidden},           {"knee", knee},           {"critical", critical},
        {"uncritical", uncritical},   {"copy", copy},           {"behind-copy", behind_copy},
        {"dependency", dependency},   {"polling", polling},     {"polled-host", polled_host},
        {"far-ahead", full_queue},    {"bursts", bursts},       {"far-ahead-host", full_queue_host},
        {"barrier", meet},
    };
    gpu_open();
    case_begin();
    if (strstr(case_variant, "far-ahead")) fill_queue();
    if (is_variant("barrier")) {
        pthread_barrier_init(&barrier, NULL, 2);
        start_thread(beside_the_device);
    }
    for (size_t index = 0; index < sizeof variants / sizeof *variants; index++) {
        while (is_variant(variants[index].name)) {
            variants[index].unit();
            count_unit();
        }
    }
    REQUIRE(!"CASE_VARIANT names a variant");
}
