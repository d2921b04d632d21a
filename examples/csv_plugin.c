/* An output plugin: it writes a row to experiments.csv for each progress point of each experiment, as the run goes.
 *
 *     cc -shared -fPIC csv_plugin.c $(rocprofsys-causal flags) -o csv_plugin.so
 *     rocprofsys-causal --plugin ./csv_plugin.so -- ./throughput
 */

#include <rocprofiler/rocprofiler_plugin.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static FILE *table;

/* C++ names hold commas and quotes, and a spreadsheet would run a cell that starts like a formula. */
static void write_text(const char *text) {
    fputs(*text != '\0' && strchr("=+-@\t\r", *text) ? "\"'" : "\"", table);
    for (; *text != '\0'; text++) {
        if (*text == '"') fputc('"', table);
        fputc(*text, table);
    }
    fputs("\",", table);
}

int rocprofiler_plugin_initialize(uint32_t major, uint32_t minor, void *data) {
    (void)data;
    if (major != ROCPROFILER_VERSION_MAJOR || minor > ROCPROFILER_VERSION_MINOR) return -1;
    table = fopen("experiments.csv", "w");
    if (table == NULL) return -1;
    fputs("target,point,speedup,visits,nanoseconds\n", table);
    return 0;
}

int rocprofiler_plugin_write_record(rocprofiler_record_tracer_t record) {
    const rocprofsys_causal_experiment_t *experiment = record.payload;
    if (record.kind != ROCPROFSYS_CAUSAL_RECORD_EXPERIMENT || experiment->is_placebo) return 0;
    for (size_t i = 0; i < experiment->point_count; i++) {
        const rocprofsys_causal_point_t *point = &experiment->points[i];
        write_text(experiment->target);
        write_text(point->name);
        fprintf(table, "%" PRIu32 ",%" PRIu64 ",%" PRIu64 "\n", experiment->speedup, point->visits,
                point->is_latency ? point->in_flight_ns : point->virtual_ns);
    }
    return fflush(table) == 0 ? 0 : -1;
}

int rocprofiler_plugin_write_buffer_records(rocprofiler_context_id_t context, rocprofiler_buffer_id_t buffer,
                                            rocprofiler_record_header_t **headers, size_t count) {
    (void)context;
    (void)buffer;
    for (size_t i = 0; i < count; i++) {
        if (rocprofiler_plugin_write_record(*headers[i]) != 0) return -1;
    }
    return 0;
}

void rocprofiler_plugin_finalize(void) { fclose(table); }
