"""Waiting for what a server does in the background."""

import time

WAIT_SECS = 60


def wait_until(condition):
    deadline = time.monotonic() + WAIT_SECS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
