/* The relay through the C++ library's own waits.
 * variants: future atomic-wait semaphore
 * designed: 24
 */
#include "relay.h"
#include <atomic>
#include <chrono>
#include <future>
#include <semaphore>
#include <thread>

namespace {

// A promise serves once, so each channel takes turns with two, and its reader renews the one that it has used.
struct Channel {
    std::promise<void> promises[2];
    std::future<void> futures[2] = {promises[0].get_future(), promises[1].get_future()};
    unsigned posts = 0, awaits = 0;
    std::atomic<int> posted{0};
    std::counting_semaphore<8> semaphore{0};
};

// Never destroyed, because the helper still waits on them at exit.
Channel *const channels = new Channel[CHANNELS];

}  // namespace

static void post(int number) {
    Channel &channel = channels[number];
    if (is_variant("future")) {
        std::promise<void>(std::move(channel.promises[channel.posts++ % 2])).set_value();
    } else if (is_variant("semaphore")) {
        channel.semaphore.release();
    } else {
        channel.posted++;
        channel.posted.notify_one();
    }
}

static void await(int number) {
    Channel &channel = channels[number];
    if (is_variant("future")) {
        unsigned turn = channel.awaits++ % 2;
        channel.futures[turn].get();
        channel.promises[turn] = {};
        channel.futures[turn] = channel.promises[turn].get_future();
    } else if (is_variant("semaphore")) {
        // libstdc++ 12 can lose a wake-up of acquire() (GCC bug 104928), which a timeout survives.
        while (!channel.semaphore.try_acquire_for(std::chrono::milliseconds(50))) {}
    } else {
        channel.posted.wait(0);
        channel.posted--;
    }
}

int main() {
    case_begin();
    std::thread(relay_helper, nullptr).detach();
    for (;;) {
        post(START);
        WORK(2000 * remaining); /* TARGET */
        relay_finish();
    }
}
