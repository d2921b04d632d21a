// Requests of 40 microseconds that coz.h marks, in two threads, with as much work between them.
#include "work.h"
#include <coz.h>

static void *serve(void *is_main) {
    for (;;) {
        WORK(40); // between
        COZ_BEGIN("request");
        WORK(40); // within
        COZ_END("request");
        if (is_main) exit_in_time();
    }
    return NULL;
}

int main(void) {
    start_thread(serve);
    serve("main");
}
