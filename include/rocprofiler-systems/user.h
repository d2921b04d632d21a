/* The API of ROCm Systems Profiler before 1.9. New code should use causal.h.
 *
 * Link with `rocprofsys-causal flags`, or -lrocprof-sys-user.
 * Each function returns a rocprofsys_user_error_t: ROCPROFSYS_USER_ERROR_NO_BINDING without a profiler.
 * SPDX-License-Identifier: MIT */

#ifndef ROCPROFSYS_USER_H_
#define ROCPROFSYS_USER_H_

#include "categories.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These gate rocprofsys_push_* and rocprofsys_pop_* of engine.h, in the process or in the calling thread. */
int rocprofsys_user_start_trace(void);
int rocprofsys_user_stop_trace(void);
int rocprofsys_user_start_thread_trace(void);
int rocprofsys_user_stop_thread_trace(void);

/* A region is a request of a latency point. */
int rocprofsys_user_push_region(const char *label);
int rocprofsys_user_pop_region(const char *label);
int rocprofsys_user_push_annotated_region(const char *label, rocprofsys_annotation_t *annotations, size_t count);
int rocprofsys_user_pop_annotated_region(const char *label, rocprofsys_annotation_t *annotations, size_t count);

/* One visit to a throughput point. */
int rocprofsys_user_progress(const char *label);
int rocprofsys_user_annotated_progress(const char *label, rocprofsys_annotation_t *annotations, size_t count);

/* Changes where the calls above go. `previous` may be null. */
int rocprofsys_user_configure(rocprofsys_user_configure_mode_t mode, rocprofsys_user_callbacks_t callbacks,
                              rocprofsys_user_callbacks_t *previous);
int rocprofsys_user_get_callbacks(rocprofsys_user_callbacks_t *callbacks);

/* A static sentence for a result of the functions above. */
const char *rocprofsys_user_error_string(int error);

#ifdef __cplusplus
}
#endif

#endif
