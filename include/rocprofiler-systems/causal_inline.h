/* Part of causal.h, and no interface of its own: counts most visits to a hot progress point without a call.
 *
 * ROCPROFSYS_CAUSAL_VISIT_(label) is an expression with the effect and the value of rocprofsys_causal_progress(label).
 * It needs nothing more to link or to run: the one symbol that it uses is weak, and only the profiler defines it.
 * SPDX-License-Identifier: MIT */

#ifndef ROCPROFSYS_CAUSAL_INLINE_H_
#define ROCPROFSYS_CAUSAL_INLINE_H_

#include "causal_api.h"

#ifndef ROCPROFSYS_CAUSAL_INLINE
#define ROCPROFSYS_CAUSAL_INLINE 1
#endif

#if defined(__clang__)
#define ROCPROFSYS_CAUSAL_HAS_ASM_ (__clang_major__ >= 11 && __has_extension(gnu_asm))
#elif defined(__GNUC__) && defined(__GCC_ASM_FLAG_OUTPUTS__)
#define ROCPROFSYS_CAUSAL_HAS_ASM_ (__GNUC__ >= 9)
#else
#define ROCPROFSYS_CAUSAL_HAS_ASM_ 0
#endif

/* Compilers for GPUs parse host code a second time, for another processor and with the host's macros defined. */
#if ROCPROFSYS_CAUSAL_INLINE > 0 && ROCPROFSYS_CAUSAL_HAS_ASM_ && defined(__linux__) && defined(__x86_64__) &&        \
    defined(__LP64__) && !defined(__code_model_large__) && !defined(__CUDACC__) && !defined(__NVCOMPILER) &&          \
    !defined(__NVPTX__) && !defined(__AMDGCN__) && !defined(__SPIR__)

/* A mark should draw no warning that a plain call would not, such as -Winline's. */
#pragma GCC system_header

/* Sets `counted` if the profiler knows the label by its address, and this thread's batch of visits to it had room.
 *
 * In assembly the count is one instruction, which no signal can split; a fiber that has moved finds its new thread;
 * and sanitizers see none of the profiler's memory. Every way out but the last leaves the flags at "below or equal".
 * The text after a bar is for -masm=intel, and __inline__ keeps its length out of the compiler's choice of what to
 * inline. */
#define ROCPROFSYS_CAUSAL_COUNT_(label, counted)                                                                      \
    do {                                                                                                              \
        unsigned long rocprofsys_table_, rocprofsys_point_, rocprofsys_floor_, rocprofsys_word_;                      \
        __asm__ __inline__(                                                                                           \
            ".weak rocprofsys_dl_literals_1\n"                                                                        \
            "{movq rocprofsys_dl_literals_1@GOTPCREL(%%rip), %0"                                                      \
            "|mov %0, QWORD PTR [rip + rocprofsys_dl_literals_1@GOTPCREL]}"                                           \
            : "=r"(rocprofsys_table_));                                                                               \
        if (rocprofsys_table_ == 0) break; /* No profiler. */                                                         \
        __asm__ __volatile__ __inline__(                                                                              \
            "{movl %k4, %k1|mov %k1, %k4}\n"                                                                          \
            "{andl $4095, %k1|and %k1, 4095}\n"                                                                       \
            "{movq 8(%5,%1,8), %1|mov %1, QWORD PTR [%5 + %1*8 + 8]}\n"                                               \
            "{xorq %4, %1|xor %1, %4}\n"                                                                              \
            "{cmpq $-1025, %1|cmp %1, -1025}\n"                                                                       \
            "jbe .Lrocprofsys%=\n" /* The label is not known. */                                                      \
            "{movq (%5), %2|mov %2, QWORD PTR [%5]}\n"                                                                \
            "{movq %%fs:(%2), %2|mov %2, QWORD PTR fs:[%2]}\n"                                                        \
            "test %2, %2\n"                                                                                           \
            "jz .Lrocprofsys%=\n" /* The thread is not profiled. */                                                   \
            "{movq (%2,%1,8), %3|mov %3, QWORD PTR [%2 + %1*8]}\n"                                                    \
            "{cmpq (%2), %3|cmp %3, QWORD PTR [%2]}\n"                                                                \
            "jbe .Lrocprofsys%=\n" /* The batch is full, or has expired. */                                           \
            "{subq $1, (%2,%1,8)|sub QWORD PTR [%2 + %1*8], 1}\n"                                                     \
            ".Lrocprofsys%=:"                                                                                         \
            : "=@cca"(counted), "=&r"(rocprofsys_point_), "=&r"(rocprofsys_floor_),                                   \
              "=&r"(rocprofsys_word_)                                                                                 \
            : "r"(label), "r"(rocprofsys_table_)                                                                      \
            : "memory");                                                                                              \
    } while (0)

#ifdef __cplusplus

/* A function, because C++ allows no assembly in an initialiser or, before C++20, in a constexpr function. */
__attribute__((__visibility__("hidden"))) inline int rocprofsys_causal_visit_(const char *rocprofsys_label_) {
    bool rocprofsys_counted_ = false;
    ROCPROFSYS_CAUSAL_COUNT_(rocprofsys_label_, rocprofsys_counted_);
    return __builtin_expect(rocprofsys_counted_, 1) ? 0 : rocprofsys_causal_progress(rocprofsys_label_);
}
#define ROCPROFSYS_CAUSAL_VISIT_ rocprofsys_causal_visit_

#else

/* No function, because a C inline function may not call a static one. Only a literal is evaluated twice. */
#define ROCPROFSYS_CAUSAL_VISIT_(...)                                                                                 \
    __extension__({                                                                                                   \
        long rocprofsys_counted_ = 0;                                                                                 \
        if (__builtin_constant_p(__VA_ARGS__))                                                                        \
            ROCPROFSYS_CAUSAL_COUNT_((const char *)(__VA_ARGS__), rocprofsys_counted_);                               \
        __builtin_expect(rocprofsys_counted_, 1L) ? 0 : rocprofsys_causal_progress(__VA_ARGS__);                      \
    })

#endif

#else

#define ROCPROFSYS_CAUSAL_VISIT_ rocprofsys_causal_progress

#endif

#endif
