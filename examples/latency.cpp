// A latency point, whose requests begin on one thread and end on another.
//
// The server answers and then writes its log, while the client is still busy with the answer. Faster logging does
// nothing for latency; a faster lookup does. A faster client even makes it worse: its next request finds the
// server still logging.
//
//     c++ -O2 -g -pthread latency.cpp $(rocprofsys-causal flags) -o latency
//     rocprofsys-causal -- ./latency

#include "work.h"

#include <condition_variable>
#include <mutex>
#include <rocprofiler-systems/causal.h>
#include <thread>

namespace {

class Signal {
  public:
    void post() {
        const std::lock_guard<std::mutex> lock(mutex_);
        ++pending_;
        posted_.notify_one();
    }

    void wait() {
        std::unique_lock<std::mutex> lock(mutex_);
        posted_.wait(lock, [this] { return pending_ > 0; });
        --pending_;
    }

  private:
    std::mutex mutex_;
    std::condition_variable posted_;
    int pending_ = 0;
};

void look_up() { WORK(500000); }
void write_log() { WORK(700000); }
void use_answer() { WORK(1000000); }

} // namespace

int main(int argc, char **argv) {
    const long requests = rounds(argc, argv, 4000);
    Signal asked;
    Signal answered;

    std::thread server([&] {
        for (long request = 0; request < requests; ++request) {
            asked.wait();
            look_up();
            ROCPROFSYS_CAUSAL_END("request");
            answered.post();
            write_log();
        }
    });

    for (long request = 0; request < requests; ++request) {
        ROCPROFSYS_CAUSAL_BEGIN("request");
        asked.post();
        answered.wait();
        use_answer();
    }
    server.join();
}
