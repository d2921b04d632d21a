/* Written for Coz: its header's points, and a custom wait through the calls that newer headers add. */

#define _GNU_SOURCE
#include "../../../examples/work.h"
#include "check.h"

#include <coz.h>

int main(void) {
    void (*catch_up)(void) = NULL;
    void (*pre_block)(void) = NULL;
    void (*post_block)(int) = NULL;
    *(void **)&catch_up = dlsym(RTLD_DEFAULT, "_coz_add_delays");
    *(void **)&pre_block = dlsym(RTLD_DEFAULT, "_coz_pre_block");
    *(void **)&post_block = dlsym(RTLD_DEFAULT, "_coz_post_block");
    CHECK(catch_up && pre_block && post_block);
    CHECK(_call_coz_get_counter(0, "unit") == NULL && _call_coz_get_counter(1, NULL) == NULL);
    CHECK(_call_coz_get_counter(1, "unit") == _call_coz_get_counter(1, "unit"));
    CHECK(_call_coz_get_counter(2, "request") != _call_coz_get_counter(3, "request"));

    post_block(1);
    for (int i = 0; i < 2000; i++) {
        COZ_BEGIN("request");
        WORK(1000000);
        COZ_END("request");
        catch_up();
        pre_block();
        post_block(i % 2);
        COZ_PROGRESS_NAMED("unit");
    }
    return 0;
}
