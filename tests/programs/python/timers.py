"""Sets timers until some of each sort have been put off, and checks that no other reading of the clock has moved."""

import asyncio
import sys
import threading
import time

DELAY = 0.5


class Seconds(float):
    pass


def call_later(loop, delay):
    handle = loop.call_later(delay, print)
    handle.cancel()
    return handle.when()


def timeout(_, delay):
    return asyncio.timeout(delay).when()


async def set_timers():
    loop = asyncio.get_running_loop()
    awaited = {(call_later, float), (call_later, Seconds)}
    if sys.version_info >= (3, 11):
        awaited.add((timeout, float))
    while awaited:
        for setter, kind in list(awaited):
            await asyncio.sleep(0)
            sum(range(20_000))
            before, due, long, now, after = (
                time.monotonic(),
                setter(loop, kind(DELAY)),
                setter(loop, 60.0),
                loop.time(),
                time.monotonic(),
            )
            assert before <= now <= after
            assert before + 60 <= long <= after + 60
            assert before + DELAY <= due <= after + 2.401 * DELAY
            if due > after + DELAY:
                assert due >= before + 2.399 * DELAY
                awaited.remove((setter, kind))
    print("put off")


async def work():
    while True:
        sum(range(100_000))
        await asyncio.sleep(0.002)


async def work_on_uvloop():
    await asyncio.wait([asyncio.create_task(work()) for _ in range(8)])


if sys.argv[1:] == ["uvloop"]:
    import uvloop

    uvloop.new_event_loop().run_until_complete(work_on_uvloop())
else:
    threading.Thread(target=asyncio.run, args=(asyncio.wait_for(set_timers(), 60),)).start()
