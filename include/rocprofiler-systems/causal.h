/* Progress points: they tell the profiler what "faster" means for this program.
 *
 *     ROCPROFSYS_CAUSAL_PROGRESS                 a unit of work is done; the point is named FILE:LINE
 *     ROCPROFSYS_CAUSAL_PROGRESS_NAMED("frame")  the same, with a name
 *     ROCPROFSYS_CAUSAL_BEGIN("request")         a request, whose latency matters, begins
 *     ROCPROFSYS_CAUSAL_END("request")           it ends
 *
 * Build with `cc -g app.c $(rocprofsys-causal flags)`, or with -DROCPROFSYS_CAUSAL_ENABLED=0 to leave them out.
 *
 * Each macro ends in its own semicolon, so a second one is optional. Before an `else`, use braces.
 * A macro that is already defined is left alone.
 * SPDX-License-Identifier: MIT */

#ifndef ROCPROFSYS_CAUSAL_H_
#define ROCPROFSYS_CAUSAL_H_

#ifndef ROCPROFSYS_CAUSAL_ENABLED
#define ROCPROFSYS_CAUSAL_ENABLED 1
#endif

#if ROCPROFSYS_CAUSAL_ENABLED > 0

#include "causal_api.h"
#include "causal_inline.h"

#ifndef ROCPROFSYS_CAUSAL_STR2
#define ROCPROFSYS_CAUSAL_STR2(x) #x
#endif
#ifndef ROCPROFSYS_CAUSAL_STR
#define ROCPROFSYS_CAUSAL_STR(x) ROCPROFSYS_CAUSAL_STR2(x)
#endif
#ifndef ROCPROFSYS_CAUSAL_LABEL
#define ROCPROFSYS_CAUSAL_LABEL __FILE__ ":" ROCPROFSYS_CAUSAL_STR(__LINE__)
#endif

#ifndef ROCPROFSYS_CAUSAL_PROGRESS
#define ROCPROFSYS_CAUSAL_PROGRESS ROCPROFSYS_CAUSAL_VISIT_(ROCPROFSYS_CAUSAL_LABEL);
#endif
#ifndef ROCPROFSYS_CAUSAL_PROGRESS_NAMED
#define ROCPROFSYS_CAUSAL_PROGRESS_NAMED(label) ROCPROFSYS_CAUSAL_VISIT_(label);
#endif
#ifndef ROCPROFSYS_CAUSAL_BEGIN
#define ROCPROFSYS_CAUSAL_BEGIN(label) rocprofsys_causal_begin(label);
#endif
#ifndef ROCPROFSYS_CAUSAL_END
#define ROCPROFSYS_CAUSAL_END(label) rocprofsys_causal_end(label);
#endif

#else

#ifndef ROCPROFSYS_CAUSAL_PROGRESS
#define ROCPROFSYS_CAUSAL_PROGRESS
#endif
#ifndef ROCPROFSYS_CAUSAL_PROGRESS_NAMED
#define ROCPROFSYS_CAUSAL_PROGRESS_NAMED(label)
#endif
#ifndef ROCPROFSYS_CAUSAL_BEGIN
#define ROCPROFSYS_CAUSAL_BEGIN(label)
#endif
#ifndef ROCPROFSYS_CAUSAL_END
#define ROCPROFSYS_CAUSAL_END(label)
#endif

#endif

#endif
