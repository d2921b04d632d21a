"""Sends shop.py 150 requests a second for 20 s, whether it keeps up or not, and prints their latency."""

import asyncio
import time

RATE, SECONDS = 150, 20


async def ask(number, due):
    await asyncio.sleep(due - time.monotonic())
    start = time.monotonic()
    reader, writer = await asyncio.open_connection("127.0.0.1", 8000)
    writer.write(f"GET /{'item' if number % 40 else 'history'}/{number} HTTP/1.0\r\n\r\n".encode())
    await reader.read()
    writer.close()
    return 1000 * (time.monotonic() - start)


async def main():
    start = time.monotonic() + 0.2
    times = sorted(await asyncio.gather(*(ask(n, start + n / RATE) for n in range(RATE * SECONDS))))
    print(f"median {times[len(times) // 2]:.1f} ms, p99 {times[len(times) * 99 // 100]:.1f} ms")


asyncio.run(main())
