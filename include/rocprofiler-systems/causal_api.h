/* The functions behind the macros of causal.h. Link with `rocprofsys-causal flags`, or -lrocprof-sys-causal-api.
 *
 * Any thread may call them. Labels are compared by content and may be temporary strings.
 * Each returns 0 under the profiler, and -1 without one.
 * SPDX-License-Identifier: MIT */

#ifndef ROCPROFSYS_CAUSAL_API_H_
#define ROCPROFSYS_CAUSAL_API_H_

#include "annotation.h"

#include <stddef.h>

#ifndef ROCPROFSYS_CAUSAL_PUBLIC_API
#if defined(ROCPROFSYS_CAUSAL_API_SOURCE) && ROCPROFSYS_CAUSAL_API_SOURCE > 0
#define ROCPROFSYS_CAUSAL_PUBLIC_API __attribute__((visibility("default")))
#else
#define ROCPROFSYS_CAUSAL_PUBLIC_API
#endif
#endif

#ifndef ROCPROFSYS_PUBLIC_API
#define ROCPROFSYS_PUBLIC_API ROCPROFSYS_CAUSAL_PUBLIC_API
#endif

/* Saves a jump on each call, where the compiler can. */
#if defined(__has_attribute)
#if __has_attribute(__noplt__)
#define ROCPROFSYS_CAUSAL_DIRECT __attribute__((__noplt__))
#endif
#endif
#ifndef ROCPROFSYS_CAUSAL_DIRECT
#define ROCPROFSYS_CAUSAL_DIRECT
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef int (*rocprofsys_causal_region_func_t)(const char *);
typedef int (*rocprofsys_causal_annotated_func_t)(const char *, rocprofsys_annotation_t *, size_t);

/* Where the four calls below go. A call whose slot is null returns -1. */
typedef struct rocprofsys_causal_callbacks {
    rocprofsys_causal_region_func_t begin;
    rocprofsys_causal_region_func_t end;
    rocprofsys_causal_region_func_t progress;
    rocprofsys_causal_annotated_func_t annotated_progress;
} rocprofsys_causal_callbacks_t;

/* A request of the latency point `label` begins. An empty label is ignored. */
ROCPROFSYS_CAUSAL_PUBLIC_API ROCPROFSYS_CAUSAL_DIRECT int rocprofsys_causal_begin(const char *label);

/* A request ends, on any thread. An empty label ends the newest request that this thread began. */
ROCPROFSYS_CAUSAL_PUBLIC_API ROCPROFSYS_CAUSAL_DIRECT int rocprofsys_causal_end(const char *label);

/* One unit of work of the throughput point `label` is done. */
ROCPROFSYS_CAUSAL_PUBLIC_API ROCPROFSYS_CAUSAL_DIRECT int rocprofsys_causal_progress(const char *label);

/* The same, with `count` values that reports show beside the point. */
ROCPROFSYS_CAUSAL_PUBLIC_API int rocprofsys_causal_annotated_progress(const char *label,
                                                                      rocprofsys_annotation_t *annotations,
                                                                      size_t count);

/* For profilers: replaces all four slots, also with nulls. */
ROCPROFSYS_CAUSAL_PUBLIC_API void rocprofsys_causal_register_callbacks(rocprofsys_causal_callbacks_t callbacks);

#ifdef __cplusplus
}
#endif

#endif
