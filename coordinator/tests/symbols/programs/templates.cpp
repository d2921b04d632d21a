// Calls that are made inside the standard library's headers, in a lambda and in a file-local function.
#include "probe.h"
#include <algorithm>
#include <map>
#include <string>
#include <vector>

__attribute__((noinline)) void probe(const char *name) {
    printf("%s %ld\n", name, static_cast<char *>(__builtin_return_address(0)) - &__executable_start);
}

namespace shop {
struct Basket {
    __attribute__((noinline)) void total(int) const {
        PROBE("method"); // @method
        AFTER();
    }
    __attribute__((noinline)) void total(double) const { AFTER(); }
};
}  // namespace shop

namespace {
inline __attribute__((always_inline)) void local_step() {
    PROBE("local"); // @local
    AFTER();
}
}  // namespace

__attribute__((noinline)) void visit(const std::vector<const char *> &names) {
    std::for_each(names.begin(), names.end(), probe); // @for_each
    AFTER();
}

int main(int count, char **) {
    visit({"header"});
    shop::Basket().total(count);
    shop::Basket().total(1.0 * count);
    local_step();
    std::map<std::string, int> sizes;
    std::vector<int> numbers(count * 9);
    std::sort(numbers.begin(), numbers.end(), [&](int a, int b) { return sizes[std::to_string(a)] < b; });
}
