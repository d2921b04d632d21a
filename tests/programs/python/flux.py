"""Makes and drops frames, code objects and threads as fast as it can, and exits while threads still run."""

import sys
import threading
import time
import zlib

sys.setrecursionlimit(20_000)


def descend(depth):
    if depth == 0:
        raise KeyError(depth)
    return [descend(depth - 1) for _ in (0,)] if depth % 50 == 0 else descend(depth - 1)


def linger():
    while True:
        zlib.compress(bytes(200_000))


for _ in range(2):
    threading.Thread(target=linger, daemon=True).start()
end, turn = time.time() + 1.5, 0
while time.time() < end:
    turn += 1
    names = {}
    exec(compile("\n" * (turn % 7) + "def f(n):\n yield from range(n)", f"made{turn % 5}.py", "exec"), names)
    for _ in range(10):
        assert sum(names["f"](3000)) == 4_498_500
    try:
        descend(turn * 37 % 3000)
    except KeyError:
        thread = threading.Thread(target=sorted, args=(range(50),), kwargs={"key": lambda value: -value})
        thread.start()
        thread.join()
print("done")
