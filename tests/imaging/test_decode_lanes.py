import asyncio
import threading

from PIL import Image

from gateway.imaging.decode_lanes import Decoder
from gateway.imaging.photo_decoder import PixelLimits
from gateway.imaging.picture import full_scale
from gateway.scheduling.callers import OWN_JOB
from tests.support.images import CREW, saved

LARGE = saved(Image.new("L", (2000, 1500)))


def test_large_images_keep_to_the_budget_and_never_hold_up_a_jpeg():
    release, started = threading.Event(), []

    def hold(picture):
        started.append(picture.width)
        release.wait(30)

    async def scenario():
        decoder = Decoder(PixelLimits(), budget_pixels=7_000_000, cores=8)
        large = [
            asyncio.create_task(decoder.run(OWN_JOB, LARGE, full_scale, hold)) for _ in range(9)
        ]
        while len(started) < 2:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        assert (
            await decoder.run(OWN_JOB, CREW.read_bytes(), full_scale, lambda picture: picture.width)
            == 600
        )
        jpeg = saved(Image.new("L", (2000, 1500)), "JPEG")
        assert await decoder.run(OWN_JOB, jpeg, full_scale, lambda picture: picture.width) == 2000
        for task in large[::2]:
            task.cancel()  # a thread that is running keeps its share
        await asyncio.sleep(0.2)
        assert len(started) == 2
        release.set()
        await asyncio.wait_for(asyncio.gather(*large[1::2]), 30)
        decoder.close()

    asyncio.run(scenario())
