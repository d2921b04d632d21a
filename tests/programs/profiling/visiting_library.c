// Marks progress with the label LABEL.
#include <rocprofiler-systems/causal.h>

#ifndef LABEL
#define LABEL "library"
#endif

void visit(long times) {
    while (times-- > 0) ROCPROFSYS_CAUSAL_PROGRESS_NAMED(LABEL);
}
