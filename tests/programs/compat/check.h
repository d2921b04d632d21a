/* An assertion that says where it failed and that NDEBUG does not remove. */

#ifndef TESTS_CHECK_H_
#define TESTS_CHECK_H_

#include <stdio.h>
#include <stdlib.h>

static inline void check_at(int holds, const char *file, int line, const char *condition) {
    if (!holds) {
        fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
        exit(1);
    }
}

#define CHECK(condition) check_at(!!(condition), __FILE__, __LINE__, #condition)

#endif
