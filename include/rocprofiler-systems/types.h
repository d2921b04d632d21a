/* The types of the older API in user.h.
 * SPDX-License-Identifier: MIT */

#ifndef ROCPROFSYS_TYPES_H_
#define ROCPROFSYS_TYPES_H_

#include "annotation.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int (*rocprofsys_trace_func_t)(void);
typedef int (*rocprofsys_region_func_t)(const char *);
typedef int (*rocprofsys_annotated_region_func_t)(const char *, rocprofsys_annotation_t *, size_t);

/* Where the rocprofsys_user_* calls of the same names go. */
typedef struct rocprofsys_user_callbacks {
    rocprofsys_trace_func_t start_trace;
    rocprofsys_trace_func_t stop_trace;
    rocprofsys_trace_func_t start_thread_trace;
    rocprofsys_trace_func_t stop_thread_trace;
    rocprofsys_region_func_t push_region;
    rocprofsys_region_func_t pop_region;
    rocprofsys_region_func_t progress;
    rocprofsys_annotated_region_func_t push_annotated_region;
    rocprofsys_annotated_region_func_t pop_annotated_region;
    rocprofsys_annotated_region_func_t annotated_progress;
} rocprofsys_user_callbacks_t;

#ifndef ROCPROFSYS_USER_CALLBACKS_INIT
#define ROCPROFSYS_USER_CALLBACKS_INIT { NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL }
#endif

/* How rocprofsys_user_configure combines new callbacks with the present ones. */
typedef enum ROCPROFSYS_USER_CONFIGURE_MODE {
    ROCPROFSYS_USER_UNION_CONFIG = 0,     /* take those that are not null */
    ROCPROFSYS_USER_REPLACE_CONFIG = 1,   /* take all */
    ROCPROFSYS_USER_INTERSECT_CONFIG = 2, /* clear those that differ */
    ROCPROFSYS_USER_CONFIGURE_MODE_LAST = 3
} rocprofsys_user_configure_mode_t;

typedef enum ROCPROFSYS_USER_ERROR {
    ROCPROFSYS_USER_SUCCESS = 0,
    ROCPROFSYS_USER_ERROR_NO_BINDING = 1,       /* the slot is null: there is no profiler */
    ROCPROFSYS_USER_ERROR_BAD_VALUE = 2,        /* a required pointer is null */
    ROCPROFSYS_USER_ERROR_INVALID_CATEGORY = 3, /* no such configure mode */
    ROCPROFSYS_USER_ERROR_INTERNAL = 4,         /* the callback returned non-zero */
    ROCPROFSYS_USER_ERROR_LAST = 5
} rocprofsys_user_error_t;

#ifdef __cplusplus
}
#endif

#endif
