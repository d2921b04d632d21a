import ctypes
import sys
import time

library, mark = ctypes.CDLL("./libpool.so"), ctypes.PyDLL(None).rocprofsys_causal_progress


@ctypes.CFUNCTYPE(None)
def called_back():
    for turn in range(50_000): turn * turn  # called back


end = time.time() + 3
while time.time() < end:
    if sys.argv[1:]:
        library.work_and_call(called_back)  # calls the extension
    else:
        library.compute(3600)  # the longer
        library.compute(1400)  # the shorter
    mark(b"unit")
