/* A point with one annotation of each type, and some that are malformed. */

#include "../../../examples/work.h"

#include <math.h>
#include <rocprofiler-systems/causal.h>

int main(void) {
    char text[] = "caf\xc3\xa9 \"<b>\"";
    size_t size = 7;
    int64_t i64 = INT64_MIN;
    uint64_t u64 = UINT64_MAX;
    int32_t i32 = -32;
    uint32_t u32 = UINT32_MAX;
    int16_t i16 = -16;
    uint16_t u16 = UINT16_MAX;
    double f64 = 0.25;
    double infinite = INFINITY;
    float f32 = 0.1F;
    rocprofsys_annotation_t values[] = {
        {"text", ROCPROFSYS_STRING, text}, {"size", ROCPROFSYS_SIZE_T, &size},
        {"i64", ROCPROFSYS_I64, &i64},     {"u64", ROCPROFSYS_U64, &u64},
        {"i32", ROCPROFSYS_I32, &i32},     {"u32", ROCPROFSYS_U32, &u32},
        {"i16", ROCPROFSYS_I16, &i16},     {"u16", ROCPROFSYS_U16, &u16},
        {"f64", ROCPROFSYS_FP64, &f64},    {"infinite", ROCPROFSYS_FP64, &infinite},
        {"f32", ROCPROFSYS_FP32, &f32},    {"pointer", ROCPROFSYS_PTR, (void *)0x10},
        {NULL, ROCPROFSYS_I32, &i32},      {"null", ROCPROFSYS_I32, NULL},
        {"unknown", 99, (void *)0x10},     {"none", ROCPROFSYS_VALUE_NONE, (void *)0x10},
    };
    for (int i = 0; i < 1500; i++) {
        WORK(1000000);
        rocprofsys_causal_annotated_progress("step", values, sizeof values / sizeof *values);
    }
    return rocprofsys_causal_annotated_progress("step", NULL, 3);
}
