import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gateway.errors import BackendError
from gateway.scheduling import batch_scheduler
from gateway.scheduling.batch_scheduler import CallCost, Model, Scheduler
from gateway.settings import Settings
from tests.support.callers import job, settled


class Triton:
    """Doubles numbers when it is let go, and fails on a negative one. It has its own clock."""

    def __init__(self):
        self.calls, self.now, self._turns = [], 0.0, asyncio.Semaphore(0)
        self.requests = []

    def monotonic(self):
        return self.now

    perf_counter = monotonic

    async def __call__(self, rows):
        self.calls.append(rows)
        await self._turns.acquire()
        self.now += self.fixed_s + self.row_s * len(rows)
        if min(rows) < 0:
            raise BackendError("negative")
        return [row * 2 for row in rows]

    async def answer(self, calls=1):
        for _ in range(calls):
            self._turns.release()
            await settled()

    def run(self, scenario):
        async def then_finish():
            await scenario
            await self.answer(400)

        asyncio.run(then_finish())

    async def start(self, batch_size=12, row_s=0.001, fixed_s=0, **settings):
        """With a scheduler that has seen calls of one row and of two."""
        self.row_s, self.fixed_s = row_s, fixed_s
        self.scheduler = Scheduler(Settings(**settings))
        self.model, self.other = (Model(self, type, batch_size) for _ in range(2))
        for model in (self.model, self.other):
            for rows in (1, 2) * 4:
                model.costs[int].add(rows, fixed_s + row_s * rows)

    async def send(self, *rows, key="a", kind="single", model=None):
        work = self.scheduler.infer(job(key, None, kind), model or self.model, rows)
        self.requests.append(request := asyncio.create_task(work))
        await settled()
        return request


@pytest.fixture
def triton(monkeypatch):
    monkeypatch.setattr(batch_scheduler, "time", made := Triton())
    return made


def test_a_lone_row_goes_at_once_and_those_behind_it_share_calls(triton):
    async def scenario():
        await triton.start(3, triton_calls=1)
        answers = [await triton.send(1)]
        assert triton.calls == [[1]]
        answers += [await triton.send(row) for row in range(2, 7)]
        answers.pop(2).cancel()
        await triton.answer(3)
        assert await asyncio.gather(*answers) == [[2], [4], [8], [10], [12]]
        assert triton.calls == [[1], [2, 4, 5], [6]]

    triton.run(scenario())


def test_a_failed_or_cancelled_row_costs_its_neighbours_nothing(triton):
    async def scenario():
        await triton.start(triton_calls=1)
        _, first, bad, cancelled, last = [await triton.send(row) for row in (0, 1, -1, 2, 3)]
        await triton.answer()
        cancelled.cancel()
        await triton.answer(4)
        assert triton.calls[1] == [1, -1, 2, 3]
        assert await asyncio.gather(first, last) == [[2], [6]]
        assert isinstance(bad.exception(), BackendError)

    triton.run(scenario())


def test_the_only_caller_gets_every_call_and_full_batches(triton):
    async def scenario():
        await triton.start(row_s=0.1)
        await triton.send(*range(60))
        assert list(map(len, triton.calls)) == [12] * 4

    triton.run(scenario())


def test_beside_a_flood_another_key_goes_at_once_and_the_flood_keeps_to_half_the_calls(triton):
    async def scenario():
        await triton.start(row_s=0.07, api_keys="first,second")
        await triton.send(*range(60))
        assert triton.calls == [[0, 1], [2, 3], [4, 5]]

        await triton.send(99, key="b")
        assert triton.calls[3:] == [[99]]
        await triton.answer(4)
        assert triton.calls[4:] == [[6], [7]]

    triton.run(scenario())


def test_a_flood_of_slow_rows_gets_half_as_many_calls(triton):
    async def scenario():
        await triton.start(row_s=1, api_keys="first,second")
        await triton.send(*range(60))
        await triton.send(99, key="b")
        await triton.answer(3)
        assert triton.calls == [[0], [1], [99], [2]]

    triton.run(scenario())


@pytest.mark.parametrize(("fixed_s", "row_s", "usual"), [(0.03, 0.001, 12), (0, 0.03, 1)])
def test_two_callers_get_full_batches_only_where_a_row_adds_little(triton, fixed_s, row_s, usual):
    async def scenario():
        await triton.start(row_s=row_s, fixed_s=fixed_s, triton_calls=1)
        triton.model = Model(triton, type, 12)  # of which nothing is known
        for key in "ab":
            await triton.send(*range(300), key=key)
        await triton.answer(30)
        sizes = list(map(len, triton.calls))
        assert (sizes[0], sorted(sizes)[15]) == (1, usual)

    triton.run(scenario())


def test_slow_rows_do_not_pass_for_quick_ones_by_sharing_their_calls(triton):
    async def scenario():
        await triton.start(triton_calls=1)
        triton.model = Model(triton, lambda row: row % 2, 12)
        triton.model.costs[0].add(1, 0.001)
        triton.model.costs[1].add(1, 0.5)
        await triton.send(1, 0, 0, 0)
        await triton.answer()
        assert (triton.calls, triton.model.costs[1].row_s) == ([[1, 0, 0, 0]], 0.5)

    triton.run(scenario())


def test_two_noisy_calls_show_no_fixed_cost():
    cost = CallCost()
    for rows, seconds in ((1, 0.5), (2, 0.5)):
        cost.add(rows, seconds)
    assert cost.fixed_s == 0


@given(st.floats(0, 0.01), st.floats(0.001, 1), st.lists(st.integers(4, 12), max_size=9))
def test_both_parts_of_a_calls_cost_are_learned(fixed_s, row_s, sizes):
    cost = CallCost()
    for rows in (*sizes, *(4, 12) * 3):
        cost.add(rows, fixed_s + row_s * rows)
    assert (cost.fixed_s, cost.row_s) == approx((fixed_s, row_s), abs=1e-5)


def test_a_batchs_rows_wait_for_each_other_until_a_call_is_full(triton, monkeypatch):
    monkeypatch.setattr(batch_scheduler, "_LINGER_S", 600)

    async def scenario():
        await triton.start(row_s=0.02)
        for row in range(12):
            assert triton.calls == []
            await triton.send(row, kind="batch")
        assert triton.calls == [list(range(12))]

    triton.run(scenario())


def test_a_videos_frame_waits_for_one_row_of_each_batch_and_a_single_image_for_none(triton):
    async def scenario():
        await triton.start(row_s=0.2, triton_calls=2)
        for first in (100, 200, 300):
            await triton.send(*range(first, first + 50), kind="batch")
        await triton.send(7, kind="video")
        await triton.send(9)
        assert triton.calls == [[100], [9]]

        await triton.answer(5)
        assert triton.calls[2:] == [[101], [200], [300], [7]]

    triton.run(scenario())


def test_direct_calls_to_any_models_leave_a_slot_even_when_their_clients_go(triton):
    async def scenario():
        await triton.start(row_s=0.2)
        floods = [
            await triton.send(*range(first, first + 50), kind="direct", model=model)
            for first, model in ((100, triton.other), (200, Model(triton, type, 12)))
        ]
        assert triton.calls == [[100], [101], [200]]
        floods[0].cancel()
        await triton.send(300, kind="direct", model=triton.other)

        await triton.send(9)
        assert triton.calls[3:] == [[9]]

    triton.run(scenario())


def test_a_close_up_waits_for_none_of_its_batchs_frames(triton):
    async def scenario():
        await triton.start(row_s=1)
        triton.other.is_second_stage, batch = True, job("a", None, "batch")
        for model, rows in ((triton.model, range(20)), (triton.other, [99])):
            triton.requests.append(asyncio.create_task(triton.scheduler.infer(batch, model, rows)))
            await settled()
        assert triton.calls == [[0], [1], [99]]

    triton.run(scenario())


def test_a_keys_quick_rows_do_not_starve_its_slow_one(triton):
    async def scenario():
        await triton.start(row_s=0.05, named_keys="a=a,b=b")
        triton.model = Model(triton, lambda row: row == 99, 12)
        for is_slow, seconds in ((False, 0.05), (True, 1)):
            triton.model.costs[is_slow].add(1, seconds)
        await triton.send(0, key="b")
        await triton.answer()
        await triton.send(*range(50), kind="batch")
        await triton.send(99, kind="video")
        await triton.answer(4)
        assert [99] in triton.calls

    triton.run(scenario())
