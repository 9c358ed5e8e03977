import io
from contextlib import closing

import av
import cv2
import numpy as np
import pytest

from gateway.cameras.sources.motion import FreezeDetector
from gateway.cameras.sources.reader import FrameReader
from gateway.imaging.video import read_video
from tests.support.images import crew
from tests.support.service import eventually
from tests.support.videos import a_fall, video


def picture(noise, shade=100):
    """Noise that is too faint to be a movement."""
    return (shade + np.random.default_rng(noise).integers(2, size=(54, 96))).astype(np.uint8)


def frozen_seconds(key_frames, moving_at=None):
    """Each second brings one of these key frames, and then a picture never seen before."""
    detector, frozen = FreezeDetector(after_s=3), []
    for second, letter in enumerate(key_frames):
        detector.see(
            picture(second, 200 if second >= (moving_at or 99) else 100),
            second,
            picture(ord(letter)),
        )
        frozen.append("F" if detector.is_frozen(second) else ".")
    return "".join(frozen)


@pytest.mark.parametrize(
    ("key_frames", "moving_at", "frozen"),
    [
        ("abcdefghij", None, ".........."),
        ("aaabbbcccd", None, ".........."),  # a slow sensor whose frames are sent thrice
        ("aaaaaxayaa", None, "....FFFFFF"),  # the encoder's strays do not thaw it
        ("aaaaabcdef", None, "....FFF..."),
        ("aaaaabcdef", 5, "....F....."),
        ("abcdefaghi", 3, ".........."),  # the lights go off for a second time
    ],
)
def test_an_old_key_frame_that_comes_back_means_frozen(key_frames, moving_at, frozen):
    assert frozen_seconds(key_frames, moving_at) == frozen


def test_a_short_loop_is_frozen_though_it_moves():
    detector = FreezeDetector(after_s=3)
    for second in range(7):
        assert not detector.is_frozen(second - 1)
        detector.see(picture(0, second % 3 * 50), second)
    assert detector.is_frozen(6)


def h264(frames):
    """With a key frame every 2 s, as cameras send it."""
    with av.open(file := io.BytesIO(), "w", format="matroska") as container:
        options = {"g": "20", "preset": "veryfast", "threads": "1"}
        track = container.add_stream("libx264", 10, options, width=320, height=240)
        for _, pixels in frames:
            container.mux(track.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(track.encode())
    return file.getvalue()


@pytest.mark.parametrize("clock_at", [None, 20, 230])
@pytest.mark.parametrize(("noise", "frozen"), [(0, True), (2, False)])
def test_a_frozen_picture_is_told_from_a_still_room_through_h264(noise, frozen, clock_at):
    rng, room = np.random.default_rng(0), np.asarray(crew().resize((320, 240)))
    frames = [
        (n / 10, (room + rng.normal(0, noise, room.shape)).clip(0, 255).astype(np.uint8))
        for n in range(300)
    ]
    for time_s, pixels in frames if clock_at else ():
        cv2.putText(pixels, f"12:00:{int(time_s):02}", (8, clock_at), 0, 0.5, (255, 255, 255))
    detector, verdicts = FreezeDetector(after_s=2), set()
    for time_s, frame in read_video(io.BytesIO(h264(frames)), 10**6):
        grey = frame.to_ndarray(format="gray")
        detector.see(grey, time_s, grey if frame.key_frame else None)
        if time_s >= 20:  # the encoder takes 10 s to settle
            verdicts.add(detector.is_frozen(time_s))
    assert verdicts == {frozen}


def test_a_key_frame_that_was_passed_over_comes_with_the_next_shot(tmp_path):
    video(a_fall()[:3], file=str(tmp_path / "clip.mp4"))
    with closing(FrameReader(tmp_path / "clip.mp4", fps=5)) as source:
        source.start()
        eventually(lambda: source.ended)
        shot = source.take(0)
    assert (shot.frame.key_frame, shot.key_frame.key_frame) == (False, True)
