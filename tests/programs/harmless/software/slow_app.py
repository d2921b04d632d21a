"""A WSGI application that computes for a second of its own clock, however busy the machine is."""

import os
import time


def app(_environment, start_response):
    began, by_calendar = time.monotonic(), time.time()
    while time.monotonic() < began + 1:
        sum(range(1000))
        sum(range(1000))
        sum(range(1000))
        sum(range(1000))
    lost = time.time() - by_calendar - (time.monotonic() - began)
    start_response("200 OK", [])
    return [f"{os.getpid()} {lost}".encode()]
