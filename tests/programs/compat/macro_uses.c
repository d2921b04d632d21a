/* Uses the progress macros in places that suit a plain call. Valid as C99 and C++98, and links no library. */

#include <rocprofiler-systems/causal.h>

#include "check.h"

#include <string.h>

static char seen[64];
static int calls;

int rocprofsys_causal_progress(const char *label) {
    strncpy(seen, label, sizeof seen - 1);
    return ++calls;
}

__attribute__((always_inline)) inline int in_an_inline_function(void) {
    return ROCPROFSYS_CAUSAL_PROGRESS_NAMED("inline")
}
extern int in_an_inline_function(void);

__attribute__((target("arch=nocona"))) static void for_another_processor(void) { ROCPROFSYS_CAUSAL_PROGRESS }

struct name {
    char text[16];
};

static struct name make_name(void) {
    struct name made = {"temporary"};
    return made;
}

#ifdef __cplusplus
#include <string>

template <int, int> const char *pick() { return "commas"; }
#define WITH_COMMAS pick<1, 2>()

static const int before_main = ROCPROFSYS_CAUSAL_PROGRESS_NAMED("early")

#if __cplusplus >= 201402L
constexpr int at_any_time(bool marks) {
    if (marks) ROCPROFSYS_CAUSAL_PROGRESS_NAMED("constexpr")
    return 1;
}
static_assert(at_any_time(false) == 1, "");
#endif

#if __cplusplus >= 201103L
template <class... Labels> void forward(Labels... labels) { ROCPROFSYS_CAUSAL_PROGRESS_NAMED(labels...) }
template void forward(const char *);
#endif

static void in_this_language(void) {
    CHECK(before_main == 1);
    ROCPROFSYS_CAUSAL_PROGRESS_NAMED((std::string(40, 'x') + "y").c_str())
    CHECK(strlen(seen) == 41);
}
#else
#define WITH_COMMAS (char[]){'c', 'o', 'm', 'm', 'a', 's', 0}

static void in_this_language(void) { CHECK(calls == 0); }
#endif

int main(void) {
    const char *labels[] = {"first", "second"}, **next = labels;
    int before, result;
    in_this_language();

    before = calls;
    result = ROCPROFSYS_CAUSAL_PROGRESS_NAMED("value");
    CHECK(result == before + 1 && calls == result);
    ROCPROFSYS_CAUSAL_PROGRESS_NAMED(*next++);
    CHECK(next == labels + 1 && strcmp(seen, "first") == 0);
    ROCPROFSYS_CAUSAL_PROGRESS_NAMED(make_name().text);
    CHECK(strcmp(seen, "temporary") == 0);
    ROCPROFSYS_CAUSAL_PROGRESS_NAMED(WITH_COMMAS);
    CHECK(strcmp(seen, "commas") == 0);
    if (calls < 0) ROCPROFSYS_CAUSAL_PROGRESS else (void)ROCPROFSYS_CAUSAL_PROGRESS_NAMED("else");
    CHECK(strcmp(seen, "else") == 0);
    for_another_processor();
    CHECK(in_an_inline_function() == before + 7);
    return 0;
}
