/* One small interface to every GPU runtime, so that a test or benchmark case is written once.
 *
 * Stream 0 is the default one. There is one event. Any failure ends the program with a message.
 */
#ifndef GPU_H
#define GPU_H

#ifdef __cplusplus
extern "C" {
#endif

enum { GPU_STREAMS = 3 };
/* The kernels are named first_kernel and second_kernel. The third has the name of NCCL's, and waits for another rank only on a simulator. */
enum gpu_kernel { GPU_FIRST, GPU_SECOND, GPU_COLLECTIVE };

void gpu_open(void);
/* Runs a kernel for roughly that many microseconds. */
void gpu_launch(int stream, enum gpu_kernel kernel, double us);
/* Copies up to 16,000 kilobytes to the host on the default stream, and waits. A simulator takes 1 µs for each. */
void gpu_read(double kilobytes);
/* Makes the event stand for the stream's work so far. */
void gpu_record(int stream);
/* Makes the stream's later work wait for the event. */
void gpu_hold(int stream);
int gpu_event_is_done(void);
void gpu_wait(int stream);
void gpu_wait_for_all(void);

#ifdef __cplusplus
}
#endif

#define GPU_BUFFER_BYTES 16000000

#endif
