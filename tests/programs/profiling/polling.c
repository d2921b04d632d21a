// A program, a LIBRARY that it calls, and a DRIVER which that polls. No two samples find the driver in the same state.
void poll_device(void), receive(void);

#if defined DRIVER
static volatile unsigned long polls;

void poll_device(void) {
    for (unsigned long turn = 0; turn < 100000; turn++) polls += turn;
}
#elif defined LIBRARY
void receive(void) {
    for (int turn = 0; turn < 100; turn++) poll_device();
}
#else
int main(void) {
    for (int message = 0; message < 100; message++) {
        receive(); // receives
    }
}
#endif
