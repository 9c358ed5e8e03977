import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pytest import approx

from gateway.errors import CorruptImage, TooLarge, UnsupportedFormat
from gateway.imaging.photo_decoder import ImageFile, PixelLimits
from gateway.imaging.video import read_video, sample_video
from tests.support.images import CREW, SAMPLES, saved
from tests.support.videos import a_fall, cropped_by_container, remuxed, video, with_sound

FRAMES = [(time, image.reduce(2)) for time, image in a_fall(seconds=2)]
NOISE = np.random.default_rng(0).integers(0, 255, (40, 96, 128, 3), np.uint8)
KINDS = {
    "MP4": {},
    "MOV, HEVC, turned": {"container": "mov", "codec": "libx265", "rotation": -90},
    "MP4, upside down": {"rotation": 180},
    **{
        f"MP4, mirrored at {turn}": {"rotation": turn, "mirrored": True}
        for turn in (0, 90, 180, -90)
    },
    "WebM": {"container": "webm", "codec": "libvpx"},
    "MKV": {"container": "matroska"},
    "AVI": {"container": "avi", "codec": "mpeg4"},
    "AVI, H.264": {"container": "avi"},
    "MPEG-TS": {"container": "mpegts"},
    "MPEG-TS from a camcorder": {"container": "mpegts", "mpegts_m2ts_mode": "1"},
    "MPEG-PS": {"container": "vob", "codec": "mpeg2video"},
    "MPEG-PS, H.264": {"container": "vob"},
    "bare H.264": {"container": "h264"},
    "bare H.265": {"container": "hevc", "codec": "libx265"},
    "FLV": {"container": "flv"},
    "WMV": {"container": "asf", "codec": "wmv2"},
}


def samples(data, fps=5, most_pixels=10**7):
    return sample_video(io.BytesIO(data), fps, most_pixels)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_upright_frames_at_their_times(kind):
    times, pictures = zip(*samples(video(FRAMES, **KINDS[kind])), strict=True)

    assert times == approx(np.arange(0, 2, 0.2), abs=0.002)
    for index in (4, 5):
        assert np.abs(pictures[index].pixels - np.asarray(FRAMES[index * 2][1], int)).mean() < 5


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_sent_here_from_the_image_routes(kind):
    with pytest.raises(UnsupportedFormat, match="/v1/video"):
        ImageFile(video(FRAMES[:2], **KINDS[kind]), PixelLimits())


def test_a_gif_is_a_video_if_it_moves():
    first, second = FRAMES[0][1], FRAMES[-1][1]
    moving = saved(first, "GIF", save_all=True, append_images=[second], duration=700)
    times, pictures = zip(*samples(moving), strict=True)

    assert times == approx([0, 0.7])
    assert np.abs(pictures[1].pixels - np.asarray(second, int)).mean() < 1
    with pytest.raises(UnsupportedFormat, match="/v1/analyze"):
        next(samples(saved(first, "GIF")))


@pytest.mark.parametrize("kind", ["MPEG-TS", "MPEG-PS", "bare H.264", "bare H.265"])
def test_a_recorders_stream_may_begin_and_end_anywhere(kind):
    data = video(zip(np.arange(40) / 10, NOISE, strict=True), **KINDS[kind])
    assert 9 <= len(list(samples(data[len(data) // 5 + 1 : len(data) * 9 // 10]))) < 20


def test_a_recorders_files_may_be_joined():
    times = [time for time, _ in samples(video(FRAMES, "mpegts") * 2)]
    assert times == approx(np.arange(0, 4, 0.2), abs=0.002)


def test_frames_are_timed_by_their_timestamps_and_not_their_count():
    uneven = [(time + 7, FRAMES[0][1]) for time in (0, 0.05, 0.1, 0.5, 3.0, 3.1)]
    assert [time for time, _ in samples(video(uneven, "matroska"))] == approx([0, 0.5, 3.0])


def test_a_wild_timestamp_does_not_skip_the_rest():
    data = video([(time, FRAMES[0][1]) for time in np.arange(0, 20, 0.2)], "webm", "libvpx")
    second_cluster = re.search(rb"(?s)\x1fC\xb6u.{1,3}\xe7\x82", data).end()
    data = data[:second_cluster] + b"\xf0\x00" + data[second_cluster + 2 :]
    times = [time for time, _ in samples(data)]
    assert (len(times), times) == (100, sorted(times))


@pytest.mark.parametrize("kind", ["MP4", "WebM", "MKV", "AVI", "FLV"])
def test_a_cut_off_video_gives_its_good_frames_and_then_an_error(kind, tmp_path):
    video(FRAMES, file=str(tmp_path / "clip"), **KINDS[kind], movflags="faststart")
    data, times = (tmp_path / "clip").read_bytes(), []
    with pytest.raises(CorruptImage, match="cut off"):
        times.extend(time for time, _ in samples(data[: len(data) * 85 // 100]))
    assert 0 < len(times) < 10


@pytest.mark.parametrize("kind", ["MP4", "WebM", "MKV", "AVI"])
@pytest.mark.parametrize("hole", [(0.4, 0.7), (0.5, 0.98)])
def test_a_stretch_of_zeros_is_an_error_and_a_pause_is_not(kind, hole):
    times = [*np.arange(0, 2, 0.1), *np.arange(5, 7, 0.1)]
    data = bytearray(video(zip(times, NOISE, strict=True), **KINDS[kind]))
    assert len(list(samples(data))) == 20

    start, end = (int(len(data) * share) for share in hole)
    data[start:end] = bytes(end - start)
    with pytest.raises(CorruptImage):
        list(samples(data))


@pytest.mark.parametrize(
    "playlist",
    [b"#EXTM3U\n#EXTINF:1,\nclip.mp4\n", b"ffconcat version 1.0\nfile clip.mp4\n", b"v=0\r\n"],
)
def test_a_playlist_is_never_opened(playlist):
    with pytest.raises(UnsupportedFormat, match="Playlists"):
        next(samples(playlist))


def test_only_the_listed_demuxers_open_a_file(tmp_path):
    video(FRAMES, file=str(tmp_path / "clip.mp4"))
    playlist = f"ffconcat version 1.0\n# é\nfile {tmp_path}/clip.mp4\n".encode()
    for other in (playlist, video(FRAMES, "nut"), NOISE.tobytes()):
        with pytest.raises(UnsupportedFormat, match="not a video in MP4"):
            next(samples(other))


def test_frames_over_the_limit_are_refused():
    with pytest.raises(TooLarge):
        next(samples(video(FRAMES), most_pixels=10_000))


@given(st.lists(st.integers(0, 30), min_size=2, max_size=4))
@settings(max_examples=15)
def test_each_frame_is_later_than_the_last_however_clips_are_joined(starts):
    tiny = FRAMES[0][1].resize((32, 32))
    clips = (video([((start + n) / 10, tiny) for n in range(3)], "mpegts") for start in starts)
    times = [time for time, _ in read_video(io.BytesIO(b"".join(clips)), 10**6)]
    assert times == sorted(set(times))


def times_in(data):
    return [time for time, _ in read_video(io.BytesIO(data), 10**7)]


@pytest.mark.parametrize("wild", [[0], [3], [3, 4], [9], range(5, 10)])
@pytest.mark.parametrize("by_s", [900, -900, 36_000])
def test_wild_stamps_in_a_recording_take_no_time(wild, by_s):
    clip = remuxed(video(FRAMES[:10], "mpegts", "mpeg2video"), wild=dict.fromkeys(wild, by_s))
    assert times_in(clip) == approx(np.arange(10) / 10, abs=0.07)


def test_a_picture_that_starts_after_its_sound_has_a_players_times():
    late = video([(2.5 + time, image) for time, image in FRAMES[:3]], "matroska")
    assert times_in(with_sound(late, "mp4", "aac")) == approx([2.5, 2.6, 2.7], abs=0.03)


@pytest.mark.parametrize("container", ["mov", "mp4", "matroska"])
def test_only_what_the_container_leaves_is_shown(container):
    clip = cropped_by_container(video(FRAMES[:2], "mov"), (30, 10, 100, 50), container)
    _, picture = next(samples(clip))
    assert picture.pixels == approx(next(samples(video(FRAMES[:2])))[1].pixels[10:-50, 30:-100])


def test_a_second_video_track_is_named():
    _, picture = next(samples(remuxed(video(FRAMES[:2]), "mp4", copies=2)))
    assert "2 video tracks" in picture.warnings[0]


def cuts_in(*clips):
    return [round(time, 1) for time, p in samples(b"".join(clips)) if p.follows_a_cut]


def shot(image, seconds=0.5, start=0):
    frames = [(start + n / 10, image) for n in range(round(seconds * 10))]
    return video(frames, "mpegts")


def test_another_shot_is_a_cut_and_so_is_a_stretch_of_lost_time():
    one, other, *_ = (Image.open(f).resize((320, 240)) for f in sorted(SAMPLES.glob("*.jpg")))
    black = Image.new("RGB", one.size)
    assert cuts_in(shot(one), shot(other), shot(black), shot(one)) == [0.6, 1.6]
    assert cuts_in(shot(one, 0.4), shot(one, start=600)) == [0.4]


def test_a_change_of_light_or_resolution_or_a_pan_is_no_cut():
    with Image.open(CREW) as photo:
        room = photo.resize((320, 240))
        pan = [(n / 10, photo.crop((n * 30, 0, n * 30 + 320, 240))) for n in range(9)]
    dim, night = room.point(lambda shade: shade // 6), ImageOps.invert(room.convert("L"))
    changes = [room, dim, room, night.convert("RGB"), room.resize((160, 96)), room]
    assert cuts_in(*map(shot, changes)) == cuts_in(video(pan)) == []
