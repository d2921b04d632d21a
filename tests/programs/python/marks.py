import asyncio
import contextlib
import sys

from rocprofsys_causal import begin, end, progress, scope


@scope("call")
def double(value):
    """Its own words."""
    return 2 * value


@scope("coroutine")
async def wait(value):
    await asyncio.sleep(0.01)
    return value


@scope("generator")
def count(limit):
    yield from range(limit)


for turn in range(3):
    progress("größe")
    progress()
    begin("pair")
    end("pair")
    with contextlib.suppress(KeyError), scope("block"):
        raise KeyError(turn)
    print(double(turn), asyncio.run(wait(turn)), list(count(turn)), double.__doc__)
print("ctypes" in sys.modules, file=sys.stderr)
