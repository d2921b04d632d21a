/* Valid as C99 and C++98. It fails to compile, or exits non-zero, if the headers or libraries leave upstream's ABI. */

#include <rocprofiler-systems/causal.h>
#include <rocprofiler-systems/engine.h>
#include <rocprofiler-systems/user.h>
#include <rocprofiler/rocprofiler_plugin.h>

#include "check.h"

#include <string.h>

static const char *seen;
static size_t seen_count;

static int on_begin(const char *label) { return seen = label, 1; }
static int on_end(const char *label) { return seen = label, 2; }
static int on_progress(const char *label) { return seen = label, 3; }
static int succeed(const char *label) { return seen = label, 0; }

static int on_annotated(const char *label, rocprofsys_annotation_t *annotations, size_t count) {
    seen = label;
    seen_count = count;
    return (int)annotations->type;
}

static void layouts(void) {
    CHECK(sizeof(rocprofsys_annotation_t) == 24 && offsetof(struct rocprofsys_annotation, value) == 16);
    CHECK(sizeof(rocprofsys_causal_callbacks_t) == 32 && offsetof(struct rocprofsys_causal_callbacks, progress) == 16);
    CHECK(sizeof(rocprofsys_user_callbacks_t) == 80 && offsetof(rocprofsys_user_callbacks_t, progress) == 48);
    CHECK(sizeof(rocprofiler_record_tracer_t) == 16 && sizeof(rocprofiler_context_id_t) == 8);
    CHECK(ROCPROFSYS_STRING == 1 && ROCPROFSYS_PTR == 6 && ROCPROFSYS_U16 == 11 && ROCPROFSYS_VALUE_LAST == 12);
    CHECK(ROCPROFSYS_CATEGORY_HOST == 3 && ROCPROFSYS_CATEGORY_KOKKOS == 61 && ROCPROFSYS_CATEGORY_LAST == 91);
}

static void causal_api(void) {
    rocprofsys_causal_callbacks_t callbacks = {on_begin, on_end, on_progress, on_annotated};
    rocprofsys_annotation_t annotation = {"x", ROCPROFSYS_FP32, NULL};

    CHECK(rocprofsys_causal_begin("a") == -1 && rocprofsys_causal_end("a") == -1);
    CHECK(rocprofsys_causal_progress("a") == -1 && rocprofsys_causal_annotated_progress("a", NULL, 0) == -1);

    rocprofsys_causal_register_callbacks(callbacks);
    CHECK(rocprofsys_causal_begin("a") == 1 && rocprofsys_causal_end("a") == 2);
    CHECK(rocprofsys_causal_annotated_progress("a", &annotation, 7) == 9 && seen_count == 7);

    /* clang-format off */
    ROCPROFSYS_CAUSAL_PROGRESS CHECK(strcmp(seen, ROCPROFSYS_CAUSAL_LABEL) == 0 && strstr(seen, "header_abi.c:"));
    ROCPROFSYS_CAUSAL_BEGIN("b") ROCPROFSYS_CAUSAL_END("b") ROCPROFSYS_CAUSAL_PROGRESS_NAMED("c");
    /* clang-format on */
    CHECK(strcmp(seen, "c") == 0);

    callbacks.begin = NULL;
    rocprofsys_causal_register_callbacks(callbacks);
    CHECK(rocprofsys_causal_begin("a") == -1 && rocprofsys_causal_progress("a") == 3);
}

static void user_api(void) {
    rocprofsys_user_callbacks_t first = ROCPROFSYS_USER_CALLBACKS_INIT;
    rocprofsys_user_callbacks_t second = ROCPROFSYS_USER_CALLBACKS_INIT;
    rocprofsys_user_callbacks_t previous;
    first.push_region = succeed;
    second.progress = on_progress;

    CHECK(rocprofsys_user_start_trace() == ROCPROFSYS_USER_ERROR_NO_BINDING);
    CHECK(rocprofsys_user_configure(ROCPROFSYS_USER_REPLACE_CONFIG, first, NULL) == ROCPROFSYS_USER_SUCCESS);
    CHECK(rocprofsys_user_configure(ROCPROFSYS_USER_UNION_CONFIG, second, &previous) == ROCPROFSYS_USER_SUCCESS);
    CHECK(previous.push_region == succeed && previous.progress == NULL);
    CHECK(rocprofsys_user_push_region("a") == ROCPROFSYS_USER_SUCCESS);
    CHECK(rocprofsys_user_progress("a") == ROCPROFSYS_USER_ERROR_INTERNAL);

    CHECK(rocprofsys_user_configure(ROCPROFSYS_USER_INTERSECT_CONFIG, second, NULL) == ROCPROFSYS_USER_SUCCESS);
    CHECK(rocprofsys_user_get_callbacks(&previous) == ROCPROFSYS_USER_SUCCESS);
    CHECK(previous.push_region == NULL && previous.progress == on_progress);

    CHECK(rocprofsys_user_get_callbacks(NULL) == ROCPROFSYS_USER_ERROR_BAD_VALUE);
    CHECK(rocprofsys_user_configure(ROCPROFSYS_USER_CONFIGURE_MODE_LAST, first, NULL) ==
          ROCPROFSYS_USER_ERROR_INVALID_CATEGORY);
    CHECK(strcmp(rocprofsys_user_error_string(0), rocprofsys_user_error_string(99)) != 0);
}

int main(void) {
    layouts();
    causal_api();
    user_api();
    return 0;
}
