"""A web server: `plain.py single|threads|asyncio PORT`. LEFT is the percent left of its rare slow route."""

import asyncio
import hashlib
import http.server
import os
import sys

LEFT = int(os.environ["LEFT"])


def answer(path):
    hashlib.pbkdf2_hmac("sha256", b"k", b"s", 16000)
    if "slow" in path:
        hashlib.pbkdf2_hmac("sha256", b"k", b"s", 2400 * LEFT)  # TARGET


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        answer(self.path)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


async def converse(reader, writer):
    path = await reader.read(100)
    await asyncio.sleep(0.003)
    answer(path.decode())
    writer.write(b"HTTP/1.0 200 OK\r\n\r\n")
    writer.close()


async def serve(port):
    await (await asyncio.start_server(converse, "127.0.0.1", port)).serve_forever()


if sys.argv[1] == "asyncio":
    asyncio.run(serve(int(sys.argv[2])))
server = http.server.ThreadingHTTPServer if sys.argv[1] == "threads" else http.server.HTTPServer
server.request_queue_size = 1024
server(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
