// An OpenMP loop, in which the main thread works beside the others.
static double cells[4000];

int main(void) {
    for (int step = 0; step < 3000; step++) {
#pragma omp parallel for num_threads(2)
        for (int cell = 0; cell < 4000; cell++)
            for (int turn = 0; turn < 40; turn++) cells[cell] = cells[cell] * 0.5 + turn; // in the team
    }
    return cells[9] < 0;
}
