// Cancellation and exceptions run C++ destructors on their way through the wrappers.
#include "scenario.h"
#include <condition_variable>
#include <cxxabi.h>
#include <mutex>
#include <semaphore.h>

namespace {

sem_t started;

struct Witness {
    ~Witness() { say("destroyed\n"); }
};

void *block(void *in_sleep) {
    Witness witness;
    std::mutex mutex;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    std::lock_guard<std::mutex> guard(mutex);
    try {
        work(1000);
        sem_post(&started);
        for (;;) in_sleep ? usleep(100) : pthread_cond_wait(&never, mutex.native_handle());
    } catch (abi::__forced_unwind &) {
        say("unwinding\n");
        throw;
    }
}

void *leave(void *result) {
    Witness witness;
    pthread_exit(result);
}

void cancellation() {
    sem_init(&started, 0, 0);
    for (void *in_sleep : {static_cast<void *>(nullptr), static_cast<void *>(&started)}) {
        pthread_t thread = start(block, in_sleep, 0);
        sem_wait(&started);
        work(1000);
        CHECK(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED);
    }
    CHECK(join(start(leave, &started, 0)) == &started);
}

void exceptions() {
    cookie_io_functions_t functions{};
    functions.read = [](void *, char *, size_t) -> ssize_t { throw 7; };
    FILE *stream = fopencookie(nullptr, "r", functions);
    for (int i = 0; i < 100; i++) {
        try {
            Witness witness;
            char byte;
            CHECK(fread(&byte, 1, 1, stream) == 2);
        } catch (int thrown) {
            say("caught %d\n", thrown);
        }
    }
    fclose(stream);
}

} // namespace

SCENARIOS(REPEATED(cancellation), REPEATED(exceptions))
