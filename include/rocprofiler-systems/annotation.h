/* Typed values that a program can attach to a progress point.
 * SPDX-License-Identifier: MIT */

#ifndef ROCPROFSYS_ANNOTATION_H_
#define ROCPROFSYS_ANNOTATION_H_

#include <stddef.h>
#include <stdint.h>

/* What rocprofsys_annotation_t.value means. */
typedef enum ROCPROFSYS_ANNOTATION_TYPE {
    ROCPROFSYS_VALUE_NONE = 0,    /* the annotation is skipped */
    ROCPROFSYS_VALUE_CSTR = 1,    /* value is the string itself */
    ROCPROFSYS_VALUE_SIZE_T = 2,  /* value points to a size_t */
    ROCPROFSYS_VALUE_INT64 = 3,   /* value points to an int64_t */
    ROCPROFSYS_VALUE_UINT64 = 4,  /* value points to a uint64_t */
    ROCPROFSYS_VALUE_FLOAT64 = 5, /* value points to a double */
    ROCPROFSYS_VALUE_VOID_P = 6,  /* value is the pointer itself, and is never followed */
    ROCPROFSYS_VALUE_INT32 = 7,   /* value points to an int32_t */
    ROCPROFSYS_VALUE_UINT32 = 8,  /* value points to a uint32_t */
    ROCPROFSYS_VALUE_FLOAT32 = 9, /* value points to a float */
    ROCPROFSYS_VALUE_INT16 = 10,  /* value points to an int16_t */
    ROCPROFSYS_VALUE_UINT16 = 11, /* value points to a uint16_t */
    ROCPROFSYS_VALUE_LAST = 12,

    ROCPROFSYS_STRING = ROCPROFSYS_VALUE_CSTR,
    ROCPROFSYS_SIZE_T = ROCPROFSYS_VALUE_SIZE_T,
    ROCPROFSYS_INT64 = ROCPROFSYS_VALUE_INT64,
    ROCPROFSYS_I64 = ROCPROFSYS_VALUE_INT64,
    ROCPROFSYS_UINT64 = ROCPROFSYS_VALUE_UINT64,
    ROCPROFSYS_U64 = ROCPROFSYS_VALUE_UINT64,
    ROCPROFSYS_FLOAT64 = ROCPROFSYS_VALUE_FLOAT64,
    ROCPROFSYS_FP64 = ROCPROFSYS_VALUE_FLOAT64,
    ROCPROFSYS_VOID_P = ROCPROFSYS_VALUE_VOID_P,
    ROCPROFSYS_PTR = ROCPROFSYS_VALUE_VOID_P,
    ROCPROFSYS_INT32 = ROCPROFSYS_VALUE_INT32,
    ROCPROFSYS_I32 = ROCPROFSYS_VALUE_INT32,
    ROCPROFSYS_UINT32 = ROCPROFSYS_VALUE_UINT32,
    ROCPROFSYS_U32 = ROCPROFSYS_VALUE_UINT32,
    ROCPROFSYS_FLOAT32 = ROCPROFSYS_VALUE_FLOAT32,
    ROCPROFSYS_FP32 = ROCPROFSYS_VALUE_FLOAT32,
    ROCPROFSYS_INT16 = ROCPROFSYS_VALUE_INT16,
    ROCPROFSYS_I16 = ROCPROFSYS_VALUE_INT16,
    ROCPROFSYS_UINT16 = ROCPROFSYS_VALUE_UINT16,
    ROCPROFSYS_U16 = ROCPROFSYS_VALUE_UINT16
} rocprofsys_annotation_type_t;

/* One named value. The profiler copies it during the call, so it may be temporary. */
typedef struct rocprofsys_annotation {
    const char *name;
    uintptr_t type; /* a rocprofsys_annotation_type_t */
    void *value;
} rocprofsys_annotation_t;

#endif
