"""For testing the sharing of a resource without a server."""

import asyncio
import uuid

from gateway.scheduling.callers import Caller, Job


def job(key, subject=None, kind="single"):
    """A new request from this caller."""
    return Job(Caller(key, subject), kind, uuid.uuid4().hex)


async def settled():
    """Returns when all that can happen without a timer or a thread has happened."""
    for _ in range(10):
        await asyncio.sleep(0)
