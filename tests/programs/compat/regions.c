/* Two OpenMP parallel regions, one entered seven times and the other three. */

#include <stdio.h>

int main(void) {
    int sum = 0;
#pragma clang loop unroll(disable)
    for (int i = 0; i < 7; i++) {
#pragma omp parallel num_threads(2) reduction(+ : sum) /* often */
        sum += 1;
    }
#pragma clang loop unroll(disable)
    for (int i = 0; i < 3; i++) {
#pragma omp parallel num_threads(2) reduction(+ : sum) /* seldom */
        sum += 10;
    }
    printf("%d\n", sum);
    return 0;
}
