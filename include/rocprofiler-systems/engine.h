/* The engine's own API, for instrumenters and language bindings. Link with -lrocprof-sys. Programs should use causal.h.
 *
 * A process is in one of three states:
 *
 *     off        there is no profiler
 *     running    it has joined a run; under `rocprofsys-causal -- ./app` that happens before main
 *     finalized  rocprofsys_finalize was called; nothing leads back
 *
 * Points and hits count only while running. In the other states those calls do nothing, and return 0.
 * A null label, name or file is ignored, and gives -1 where there is a result. Any thread may call any function.
 * SPDX-License-Identifier: MIT */

#ifndef ROCPROFSYS_ENGINE_H_
#define ROCPROFSYS_ENGINE_H_

#include "categories.h"

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Sets ROCPROFSYS_MODE to `mode` unless it is set, then does the same as rocprofsys_init_tooling.
 * Only the first call has an effect. The other arguments are unused. */
void rocprofsys_init(const char *mode, bool is_binary_rewrite, const char *argv0);

/* When off, starts profiling if ROCPROFSYS_MODE is "causal". Otherwise does nothing. */
void rocprofsys_init_tooling(void);

/* Does nothing in any state: settings are read when profiling starts. */
void rocprofsys_init_library(void);

/* Stops counting progress in this process. Finished experiments are already on disk. */
void rocprofsys_finalize(void);

/* In any state, keeps programs that are started from now on out of the run: sets ROCPROFSYS_PRELOAD=0, and removes
 * the entries of LD_PRELOAD that contain "librocprof-sys". */
void rocprofsys_reset_preload(void);

/* In any state, setenv without overwriting. A setting takes effect only if profiling has yet to start. */
void rocprofsys_set_env(const char *name, const char *value);

/* In any state, `use` = false stops MPI collectives from counting as progress, and true undoes that.
 * `attached` is unused. */
void rocprofsys_set_mpi(bool use, bool attached);

/* A throughput point, visited by the pop. */
void rocprofsys_push_trace(const char *label);
void rocprofsys_push_trace_with_args(const char *label, const char *arguments);
void rocprofsys_pop_trace(const char *label);

/* A request of a latency point. */
int rocprofsys_push_region(const char *label);
int rocprofsys_pop_region(const char *label);

/* As push_trace and pop_trace for HOST, KOKKOS, ROCM_HIP_API, ROCM_HSA_API, ROCM_MARKER_API, ROCM_OMPT_API and
 * ROCM_RCCL. Nothing for NONE and unknown numbers. As push_region and pop_region for every other category. */
int rocprofsys_push_category_region(rocprofsys_category_t category, const char *label,
                                    rocprofsys_annotation_t *annotations, size_t count);
int rocprofsys_pop_category_region(rocprofsys_category_t category, const char *label,
                                   rocprofsys_annotation_t *annotations, size_t count);
int rocprofsys_push_category_region_python(const char *label, rocprofsys_annotation_t *annotations, size_t count);
int rocprofsys_pop_category_region_python(const char *label, rocprofsys_annotation_t *annotations, size_t count);

/* One visit to a throughput point. */
void rocprofsys_progress(const char *label);
void rocprofsys_annotated_progress(const char *label, rocprofsys_annotation_t *annotations, size_t count);

/* Describes a place, and counts one hit of it. The three of file, function and address identify it.
 * Reports list the counts. */
void rocprofsys_register_source(const char *file, const char *function, size_t line, size_t address,
                                const char *source);
void rocprofsys_register_coverage(const char *file, const char *function, size_t address);

/* In any state, names the functions to call when roctxProfilerPause and roctxProfilerResume gate experiments.
 * Either may be null. */
void rocprofsys_external_register_pause_callbacks(void (*on_pause)(void), void (*on_resume)(void));

#ifdef __cplusplus
}
#endif

#endif
