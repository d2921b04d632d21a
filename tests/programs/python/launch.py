import numpy
import pyopencl

context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
fill = pyopencl.Program(context, "kernel void fill(global int *x, int value) { *x = value; }").build().fill
queue, word = pyopencl.CommandQueue(context), pyopencl.Buffer(context, pyopencl.mem_flags.READ_WRITE, 4)
for turn in range(5):
    fill(queue, (1,), None, word, numpy.int32(turn))  # launches
queue.finish()
