/* A plugin that logs its calls to plugin.log, and misbehaves as $FAULT says. */

#include <rocprofiler/rocprofiler_plugin.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *calls;

static int fault(const char *name) { return getenv("FAULT") != NULL && strcmp(getenv("FAULT"), name) == 0; }

int rocprofiler_plugin_initialize(uint32_t major, uint32_t minor, void *data) {
    if (fault("crash-initializing")) abort();
    if (major != (fault("version") ? 9 : ROCPROFILER_VERSION_MAJOR) || minor > 0 || data != NULL) return -1;
    calls = fopen("plugin.log", "w");
    return fputs("initialize\n", calls) < 0;
}

int rocprofiler_plugin_write_buffer_records(rocprofiler_context_id_t context, rocprofiler_buffer_id_t buffer,
                                            rocprofiler_record_header_t **headers, size_t count) {
    (void)buffer;
    if (fault("crash")) abort();
    if (fault("exit")) exit(0);
    if (fault("refuse")) return -1;
    for (size_t i = 0; i < count; i++) {
        const rocprofsys_causal_experiment_t *experiment = headers[i]->payload;
        unsigned long visits = 0;
        if (headers[i]->kind != ROCPROFSYS_CAUSAL_RECORD_EXPERIMENT) return -1;
        if (experiment->record.run != context.handle || !strstr(experiment->record.json, "\"speedup\"")) return -1;
        for (size_t point = 0; point < experiment->point_count; point++) visits += experiment->points[point].visits;
        fprintf(calls, "experiment %s %u %lu %lu\n", experiment->target, experiment->speedup, experiment->delay_ns,
                visits);
    }
    return 0;
}

int rocprofiler_plugin_write_record(rocprofiler_record_tracer_t record) {
    return fputs(record.kind == ROCPROFSYS_CAUSAL_RECORD_RUN ? "run\n" : "summary\n", calls) < 0;
}

#ifndef INCOMPLETE
/* The log is left open: the host must flush it. */
void rocprofiler_plugin_finalize(void) {
    if (fault("crash-finalizing")) abort();
    fputs("finalize\n", calls);
}
#endif
