"""How admission and the gateway's queues are shared, with no server and no real clock."""

import asyncio
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import Overloaded
from gateway.scheduling import admission
from gateway.scheduling.admission import ByteBudget, RequestSlots
from gateway.scheduling.callers import Caller
from gateway.scheduling.fair_queue import FairSemaphore
from gateway.settings import Settings
from tests.support.callers import job, settled


def admitted(slots, stack, count, key, subject=None, *, bulk=False):
    """How many of these requests get in. They stay until the stack closes."""
    taken = 0
    for _ in range(count):
        with suppress(Overloaded):
            stack.enter_context(slots.slot(Caller(key, subject), bulk=bulk))
            taken += 1
    return taken


@pytest.mark.parametrize(("bulk", "bound", "overdraft"), [(False, 64, 16), (True, 8, 2)])
def test_a_lone_key_takes_it_all_and_another_still_gets_in(bulk, bound, overdraft):
    slots = RequestSlots(Settings())
    with ExitStack() as stack:
        assert admitted(slots, stack, 80, "flood", bulk=bulk) == bound
        assert admitted(slots, stack, 80, "other", bulk=bulk) == overdraft


def test_two_floods_end_with_half_each():
    slots, requests = RequestSlots(Settings()), {"first": [], "second": []}
    for key in ["first"] * 100 + ["first", "second"] * 100:  # one ends, and two more are tried
        if len(requests[key]) > 8:
            requests[key].pop(0).close()
        for _ in range(2):
            if admitted(slots, request := ExitStack(), 1, key):
                requests[key].append(request)
    assert [len(held) for held in requests.values()] == [32, 32]


def test_neither_one_subject_nor_many_can_shut_others_out():
    slots = RequestSlots(Settings())
    with ExitStack() as stack:
        assert admitted(slots, stack, 80, "web", "greedy") == 64
        assert sum(admitted(slots, stack, 1, "web", f"user-{n}") for n in range(80)) == 8
        assert admitted(slots, stack, 1, "ios") == 1


def test_one_keys_uploads_leave_room_for_anothers():
    budget = ByteBudget(1000)
    with budget.lease() as flood:
        flood(Caller("flood"), 1000)
        with pytest.raises(Overloaded):
            flood(Caller("flood"), 1)
        with budget.lease() as other:
            other(Caller("other"), 250)
            with pytest.raises(Overloaded):
                other(Caller("other"), 1)
    with budget.lease() as other:
        other(Caller("other"), 1000)


@pytest.mark.parametrize(("seconds", "taken"), [(0.1, 64), (0.5, 20), (5, 8)])
def test_a_slow_model_is_given_only_what_it_can_do_in_a_third_of_the_deadline(
    monkeypatch, seconds, taken
):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(admission, "time", clock)
    slots = RequestSlots(Settings(deadline_s=30))
    for _ in range(100):
        with slots.slot(Caller("earlier"), bulk=False):
            clock.now += seconds
    with ExitStack() as stack:
        assert admitted(slots, stack, 80, "a") == taken


@pytest.mark.parametrize("other", [("ios", None), ("web", "ann")])
def test_shedding_does_not_fall_on_a_newcomer(monkeypatch, other):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(admission, "time", clock)
    slots = RequestSlots(Settings())
    with ExitStack() as stack:
        assert admitted(slots, stack, 63, "web", "greedy") == 63
        with slots.slot(Caller("earlier"), bulk=False):
            clock.now += 10_000
        assert admitted(slots, stack, 1, "web", "greedy") == 0
        assert admitted(slots, stack, 1, *other) == 1


@pytest.mark.parametrize(("callers", "pauses"), [("a", 0), ("ba", 10)])
def test_a_caller_that_keeps_trying_is_slowed_only_beside_another(monkeypatch, callers, pauses):
    monkeypatch.setattr(admission, "asyncio", SimpleNamespace(sleep=(sleep := AsyncMock())))
    monkeypatch.setattr(admission, "time", SimpleNamespace(monotonic=lambda: 0))

    async def scenario():
        slowing = admission.RetryThrottle()
        for key in callers + "a" * 29:
            with pytest.raises(Overloaded):
                async with slowing.on_refusal(Caller(key)):
                    raise Overloaded

    asyncio.run(scenario())
    assert sleep.await_count == pauses


def test_turns_go_round_the_keys_then_their_subjects_then_their_requests():
    async def scenario():
        turns, order = FairSemaphore(1), []

        async def work(name, own):
            async with turns.hold(own):
                order.append(name)

        async with asyncio.TaskGroup() as tasks, turns.hold(job("first")):
            for key, subject, names in (("a", "x", "1234"), ("a", "y", "56"), ("b", None, "78")):
                own = job(key, subject)
                for name in names:
                    tasks.create_task(work(name, own))
            await settled()
        assert "".join(order) == "17582634"

    asyncio.run(scenario())


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 12), st.integers(0, 9))))
def test_a_semaphore_keeps_its_bound_and_loses_nothing_to_cancelled_waits(jobs):
    async def scenario():
        turns, held = FairSemaphore(10, spare=2), []

        async def work(key, amount):
            async with turns.hold(job(key), amount):
                held.append(amount)
                try:
                    assert sum(held) <= 10 or held == [amount]
                    await asyncio.sleep(0)
                finally:
                    held.remove(amount)

        async with asyncio.timeout(30), asyncio.TaskGroup() as group:
            tasks = []
            for key, amount, patience in jobs:
                tasks.append((group.create_task(work(key, amount)), patience))
            for step in range(6):
                await asyncio.sleep(0)
                for task in (task for task, patience in tasks if patience == step):
                    task.cancel()
        await asyncio.wait_for(turns.take(job("a"), 10), 30)

    asyncio.run(scenario())
