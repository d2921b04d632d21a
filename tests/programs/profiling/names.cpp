// Spends its time in a member of a template, and in the standard library on behalf of another function.
#include "work.h"

#include <algorithm>
#include <vector>

namespace physics {

template <typename Number> struct Solver {
    __attribute__((noinline)) void relax(int) const { SPIN; }
};

__attribute__((noinline)) void order(std::vector<unsigned long> &values) {
    for (auto &value : values) { value = sink * 6364136223846793005UL + 1; sink = value; }
    std::sort(values.begin(), values.end());
}

} // namespace physics

int main() {
    std::vector<unsigned long> values(5000);
    FOR_MS(200, physics::Solver<double>().relax(1));
    FOR_MS(200, physics::order(values));
}
