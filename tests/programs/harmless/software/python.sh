#!/bin/sh
# Threads, processes, signals and an event loop.
set -eu
python3 - >result <<'PYTHON'
import asyncio, concurrent.futures as futures, faulthandler, hashlib, signal, subprocess

def digest(count):
    return hashlib.sha256(str(sum(i * i for i in range(count))).encode() * 50000).hexdigest()

async def echo():
    child = await asyncio.create_subprocess_exec("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return len((await child.communicate(bytes(1 << 20)))[0])

faulthandler.enable()
for pool in futures.ThreadPoolExecutor, futures.ProcessPoolExecutor:
    with pool(3) as workers:
        print(list(workers.map(digest, range(50000, 50006))), flush=True)
print(asyncio.run(echo()), subprocess.run("exit 3", shell=True).returncode)
print(signal.getsignal(signal.SIGURG), signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]))
signal.setitimer(signal.ITIMER_REAL, 0.01)
print("alarm", signal.sigwait(signal.valid_signals()))
PYTHON
cat result
