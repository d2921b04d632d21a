/* The target itself waits for the outside, or runs in the kernel. A second thread ends the gain part of the way.
 * variants: sleep fsync kernel kernel-as-user page-faults
 * user(kernel-as-user): nobody
 * run(fsync): 0.3
 * designed: 24, or more where the target varies in length
 * designed(fsync): about 45
 */
#include "relay.h"
#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/random.h>

enum { PAGE = 4096, PAGES = 16 };

static sem_t semaphores[CHANNELS];
static char *pages;
static int file;

static void post(int channel) { sem_post(&semaphores[channel]); }

static void await(int channel) {
    while (sem_wait(&semaphores[channel])) {}
}

/* Each target is one line, whose work is in proportion to `repeats`. */
static void run_target(int repeats) {
    struct timespec nap = to_timespec(repeats * 100e-6);
    volatile char *bytes = pages;
    /* clang-format off */
    if (is_variant("sleep")) {
        while (nanosleep(&nap, &nap)) {} /* TARGET(sleep) */
    } else if (is_variant("fsync")) {
        while (repeats--) REQUIRE(pwrite(file, pages, PAGE, 0) == PAGE && fsync(file) == 0); /* TARGET(fsync) */
    } else if (is_variant("page-faults")) {
        while (repeats--) { for (int page = 0; page < PAGES; page++) bytes[page * PAGE] = 1; madvise(pages, PAGES * PAGE, MADV_DONTNEED); } /* TARGET(page-faults) */
    } else {
        while (repeats--) REQUIRE(getrandom(pages, PAGES * PAGE, 0) > 0); /* TARGET */
    }
    /* clang-format on */
}

int main(void) {
    case_begin();
    pages = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    file = open("synced", O_WRONLY | O_CREAT, 0600);
    REQUIRE(pages != MAP_FAILED && file >= 0);
    for (int channel = 0; channel < CHANNELS; channel++) sem_init(&semaphores[channel], 0, 0);

    /* How long the target takes depends on the machine. The first run, which is native, sizes the rest to it. */
    int repeats = is_variant("page-faults") ? 60 : is_variant("fsync") ? 10 : 20;
    FILE *saved = fopen("scale", "r");
    if (!saved || fscanf(saved, "%lf", &relay_scale) != 1) {
        double fastest = 1e9;
        for (int round = 0; round < 20; round++) {
            double start = seconds_now();
            run_target(repeats);
            double taken = seconds_now() - start;
            if (taken < fastest) fastest = taken;
        }
        /* A disk's pace varies too much for a fixed point at which the helper takes over. */
        relay_scale = fastest / 2000e-6 * (is_variant("fsync") ? 0.5 : 1);
        REQUIRE((saved = fopen("scale", "w")) && fprintf(saved, "%f\n", relay_scale) > 0);
    }
    fclose(saved);

    case_begin();
    start_thread(relay_helper);
    for (;;) {
        post(START);
        run_target(remaining_repeats(repeats));
        relay_finish();
    }
}
