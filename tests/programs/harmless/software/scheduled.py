"""asyncio's timers keep their order and their lengths. Rounds go on until the calendar has outrun the loop's clock."""

import asyncio
import time


async def keep_order(loop):
    """Timers of equal delay are set at whatever tempo holds, and fire in the order in which they were set."""
    fired = []

    def fire(number, due):
        fired.append((number, loop.time() >= due - 1e-6))

    for number in range(100):
        loop.call_later(0.1, fire, number, loop.time() + 0.1)
        await asyncio.sleep(0.003)
    await asyncio.sleep(0.1)
    assert fired == [(number, True) for number in range(100)], fired


async def beat_timeout(length, timeout):
    """The sleep begins first, so its timer is ahead of the timeout's however long the loop is held up."""
    sleep = asyncio.create_task(asyncio.sleep(length))
    await asyncio.sleep(0)
    done, _ = await asyncio.wait([sleep], timeout=timeout)
    assert done, f"a sleep of {length} s outlasted a timeout of {timeout} s"


async def main():
    loop = asyncio.get_running_loop()
    lead = time.time() - loop.time()
    while time.time() - loop.time() < lead + 0.4:
        await asyncio.gather(keep_order(loop), beat_timeout(0.05, 0.1), beat_timeout(0.5, 1.0))
    print("in order")


asyncio.run(main())
