/* Output plugins: `rocprofsys-causal --plugin ./lib.so -- ./app` hands each record of the journal to a library.
 *
 * The library defines the four functions at the end of this file. They are called one at a time, on one thread, and
 * never inside the profiled program. A record and all that it points to last only until the call returns.
 * SPDX-License-Identifier: MIT */

#ifndef ROCPROFILER_PLUGIN_H_
#define ROCPROFILER_PLUGIN_H_

#include <stddef.h>
#include <stdint.h>

#define ROCPROFILER_VERSION_MAJOR 2
#define ROCPROFILER_VERSION_MINOR 0
#define ROCPROFILER_VERSION_PATCH 0

#ifndef ROCPROFILER_EXPORT
#define ROCPROFILER_EXPORT __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The run that a batch belongs to. */
typedef struct {
    uint64_t handle;
} rocprofiler_context_id_t;

/* The number of a batch, from 0. */
typedef struct {
    uint64_t handle;
} rocprofiler_buffer_id_t;

typedef struct {
    uint64_t kind; /* a rocprofsys_causal_record_kind_t; skip kinds that you do not know */
    void *payload;
} rocprofiler_record_header_t;

typedef rocprofiler_record_header_t rocprofiler_record_tracer_t;

/* The numbers stay clear of rocprofiler's tracing kinds. */
typedef enum {
    ROCPROFSYS_CAUSAL_RECORD_RUN = 0x1000,        /* a run begins; payload: rocprofsys_causal_record_t */
    ROCPROFSYS_CAUSAL_RECORD_EXPERIMENT = 0x1001, /* payload: rocprofsys_causal_experiment_t */
    ROCPROFSYS_CAUSAL_RECORD_SUMMARY = 0x1002     /* a run's totals so far; payload: rocprofsys_causal_record_t */
} rocprofsys_causal_record_kind_t;

/* How every payload starts. */
typedef struct {
    uint64_t run;     /* the same for all records of one run */
    const char *json; /* the whole record, as one JSON object in UTF-8 */
} rocprofsys_causal_record_t;

/* What one progress point saw during an experiment. */
typedef struct {
    const char *name;
    uint32_t is_latency;
    uint32_t is_automatic; /* it came from ROCTx, Kokkos, OpenMP or MPI */
    uint64_t visits;       /* for a latency point, the requests begun */
    uint64_t virtual_ns;   /* time per unit is virtual_ns / visits */
    uint64_t in_flight_ns; /* latency is in_flight_ns / visits */
} rocprofsys_causal_point_t;

typedef struct {
    rocprofsys_causal_record_t record;
    const char *target;  /* FILE:LINE, the name of a function or kernel, or "region ID" */
    uint32_t speedup;    /* in percent; 0 is a baseline or a check */
    uint32_t is_placebo; /* a check at native speed, which says nothing about the target */
    uint64_t start_ns;   /* from the start of the run */
    uint64_t real_ns;
    uint64_t delay_ns;
    size_t point_count;
    const rocprofsys_causal_point_t *points;
} rocprofsys_causal_experiment_t;

/* Called first, with the profiler's version of this interface and a null `data`. Return 0, or -1 if `major` is not
 * ROCPROFILER_VERSION_MAJOR, if `minor` is above ROCPROFILER_VERSION_MINOR, or if the plugin cannot start. */
ROCPROFILER_EXPORT int rocprofiler_plugin_initialize(uint32_t major, uint32_t minor, void *data);

/* Takes a batch of experiments. Return 0, or -1 to be finalized and get no more. */
ROCPROFILER_EXPORT int rocprofiler_plugin_write_buffer_records(rocprofiler_context_id_t context,
                                                               rocprofiler_buffer_id_t buffer,
                                                               rocprofiler_record_header_t **headers, size_t count);

/* Takes one record of another kind. Return as above. */
ROCPROFILER_EXPORT int rocprofiler_plugin_write_record(rocprofiler_record_tracer_t record);

/* Called last, once, if the plugin initialized. */
ROCPROFILER_EXPORT void rocprofiler_plugin_finalize(void);

#ifdef __cplusplus
}
#endif

#endif
