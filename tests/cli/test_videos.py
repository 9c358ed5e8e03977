"""`vision-gateway annotate`, and `analyze` on a video. Red patches are faces here."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw

from gateway.cli.copies import Marking, Sampling, write_video
from gateway.cli.marks import Mark, checksum, mark_of
from gateway.client import Client
from gateway.imaging.video import read_video
from gateway.imaging.video_frame import as_shown
from tests.support.images import FACE, painted, saved, stored_as
from tests.support.service import COMMAND, command, environment, eventually, on, serving
from tests.support.videos import LYING, SIZE, STANDING, video

HIDE = ("--blur-faces", "--blur-style", "solid", "--blur-level", "balanced")
PHOTO = painted()
ImageDraw.Draw(PHOTO).ellipse((100, 50, 160, 120), FACE)
TIMES = [0, 0.1, 0.2, 0.25, 0.5, 0.6, 0.7, 0.9]  # uneven, as phones record


@pytest.fixture(scope="module")
def hider(plain_triton, tmp_path_factory):
    """The plain repository, with a card that says its threshold is low enough."""
    card = tmp_path_factory.mktemp("card") / "card.toml"
    card.write_text("min_score = 0.1\nfallen_column = 0\n")
    with serving("--model-card", card, **on(plain_triton)) as service:
        yield service


def walking(size=(720, 404)):
    """The model cannot see the face, which is then dark red, in the first frames or the middle."""
    frames = []
    for time_s in TIMES:
        image, x = painted(size, furniture=[(10, 10, 50, 50)]), 100 + round(time_s * 100)
        red = 120 if time_s in (0, 0.1, 0.5) else 255
        ImageDraw.Draw(image).ellipse((x, 100, x + 50, 160), (red, 0, 0))
        frames.append((time_s, image))
    return frames


def with_sound(clip, container, codec):
    file = io.BytesIO()
    with av.open(io.BytesIO(clip)) as source, av.open(file, "w", container) as output:
        output.metadata.update(title="secret", location="+48.8577+002.2950/")
        picture = output.add_stream_from_template(source.streams.video[0], opaque=True)
        sound = output.add_stream(codec, 48000, layout="mono", bit_rate=64000)
        hum = av.AudioFrame.from_ndarray(
            np.sin(np.arange(48000, dtype="f") / 9)[None], "fltp", "mono"
        )
        hum.sample_rate, hum.pts = 48000, 0
        for packet in source.demux():
            if packet.size:
                packet.stream = picture
                output.mux(packet)
        output.mux([*sound.encode(hum), *sound.encode(None)])
    return file.getvalue()


def shown(path):
    with path.open("rb") as file:
        return [(t, f.rotation, as_shown(f).pixels.astype(int)) for t, f in read_video(file, 10**7)]


def sound_of(path):
    with av.open(path) as file:
        return [(p.pts * p.time_base, bytes(p)) for p in file.demux(audio=0) if p.size]


def hide_in(service, path, fps=None, suffix=None):
    marking = Marking(None, {"blur_level": "balanced"}, "solid")
    with Client(service.url) as client:
        copy = path.with_name(f"copy{suffix or path.suffix}")
        write_video(client, path, copy, marking, Sampling(fps, None, 2), lambda _: None)
    return copy


@pytest.mark.parametrize(
    ("name", "container", "codecs", "stored"),
    [
        ("a.mp4", "mp4", ("libx264", "aac"), {"rotation": 90}),
        ("a.MOV", "mov", ("libx265", "pcm_s16le"), {"rotation": 270, "mirrored": True}),
        ("a.webm", "webm", ("libvpx", "libopus"), {}),
        ("a.mkv", "matroska", ("libx264", "flac"), {}),
    ],
)
def test_a_video_keeps_all_but_its_faces_and_metadata(
    hider, tmp_path, name, container, codecs, stored
):
    clip = video(walking(), container, codecs[0], **stored)
    (path := tmp_path / name).write_bytes(with_sound(clip, container, codecs[1]))
    copy = hide_in(hider, path)

    before, after = shown(path), shown(copy)
    assert [frame[:2] for frame in after] == [frame[:2] for frame in before]
    assert [time_s for time_s, *_ in after] == pytest.approx(TIMES)
    for (*_, old), (*_, new) in zip(before, after, strict=True):
        assert (new[..., 0] - new[..., 1]).max() < 40
        assert np.abs(new - old)[:60].mean() < 1.5
    assert sound_of(copy) == sound_of(path)
    assert b"secret" in path.read_bytes()
    assert b"secret" not in copy.read_bytes()
    with av.open(copy) as file:
        assert not [key for key in file.metadata if "location" in key.lower()]


@pytest.mark.parametrize(
    ("container", "picture", "codec"), [("mpegts", "libx264", "mp2"), ("asf", "mpeg4", "wmav2")]
)
def test_a_recorders_video_becomes_an_mp4_with_its_sound_in_step(
    hider, tmp_path, container, picture, codec
):
    clip = video(
        [(n / 10, PHOTO.reduce(2).crop((0, 0, 320, 180))) for n in range(10)], codec=picture
    )
    (path := tmp_path / "a.rec").write_bytes(with_sound(clip, container, codec))
    copy = hide_in(hider, path, suffix=".mp4")

    assert [round(time_s, 2) for time_s, *_ in shown(copy)] == [n / 10 for n in range(10)]
    with av.open(copy) as file:
        assert [track.start_time * track.time_base < 0.1 for track in file.streams] == [True] * 2
        heard = [frame.samples / frame.sample_rate for frame in file.decode(audio=0)]
    assert sum(heard) == pytest.approx(1, abs=0.1)


def test_an_avi_with_wide_pixels_keeps_its_shape_and_every_frame_at_a_low_fps(hider, tmp_path):
    with av.open(path := tmp_path / "a.avi", "w") as output:
        stream = output.add_stream("mpeg4", 10, width=360, height=404)
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        for _ in range(7):
            output.mux(stream.encode(av.VideoFrame.from_image(PHOTO)))
        output.mux(stream.encode(None))

    after = shown(hide_in(hider, path, fps=2))

    assert [(round(t, 3), pixels.shape) for t, _, pixels in after] == [
        (n / 10, (404, 720, 3)) for n in range(7)
    ]
    assert max((pixels[..., 0] - pixels[..., 1]).max() for *_, pixels in after) < 40


@pytest.mark.slow
def test_a_folder_annotated_into_itself_twice_keeps_its_files(hider, tmp_path):
    clip = video(walking()[2:4], "matroska")
    originals = {
        "a.jpg": stored_as(PHOTO, 6, comment="secret"),
        "trip/b.png": saved(PHOTO),
        "c.webp": saved(PHOTO, "WEBP"),
        "d.mp4": video(walking()[2:4]),
        "e.mkv": clip,
        "cut.mkv": clip[:-100],
    }
    (tmp_path / "trip").mkdir()
    for name, data in originals.items():
        (tmp_path / name).write_bytes(data)

    for _ in range(2):
        result = command("annotate", tmp_path, "--out", tmp_path, *HIDE, "--url", hider.url)
        assert (result.returncode, result.stdout.count("\n")) == (1, 5)
        assert "cut.mkv: The video is damaged" in result.stderr

    files = {
        str(f.relative_to(tmp_path)): f.read_bytes() for f in tmp_path.rglob("*") if f.is_file()
    }
    assert {name: files.pop(name) for name in originals} == originals
    photos = ["a.annotated.jpg", "c.webp.jpg", "trip/b.annotated.png"]
    assert sorted(files) == sorted([*photos, "d.annotated.mp4", "e.annotated.mkv"])
    for name in photos:
        assert b"secret" not in files[name]
        assert np.asarray(Image.open(tmp_path / name))[50:120, 100:160].max() < 25


@pytest.mark.slow
def test_it_shows_a_bar_and_leaves_nothing_when_it_is_killed(hider, tmp_path):
    still = PHOTO.resize((64, 36))
    (path := tmp_path / "long.mp4").write_bytes(video([(n / 10, still) for n in range(1500)]))
    ours, theirs = pty.openpty()
    arguments = [COMMAND, "annotate", path, "--out", tmp_path / "out", "--url", hider.url]
    with subprocess.Popen(arguments, env=environment(TERM="xterm"), stderr=theirs) as process:
        os.close(theirs)
        try:
            eventually(lambda: b"long.mp4" in os.read(ours, 1 << 16))
        finally:
            process.send_signal(signal.SIGKILL)
            os.close(ours)

    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--blur-level", "balanced"], "without --blur-faces"), (["--blur-faces"], "thresholds")],
)
def test_no_copy_is_written_with_its_faces_showing_by_mistake(plain, tmp_path, flags, cause):
    PHOTO.save(tmp_path / "a.png")
    result = command("annotate", tmp_path, "--out", tmp_path / "out", "--url", plain.url, *flags)

    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_crowd_too_dense_for_any_tile_fails_alone(hider, tmp_path):
    specks = np.zeros((40, 40, 3), np.uint8)
    specks[::3, ::3] = FACE
    Image.fromarray(specks).save(tmp_path / "crowd.png")
    PHOTO.save(tmp_path / "one.png")

    result = command("annotate", tmp_path, "--out", tmp_path / "out", *HIDE, "--url", hider.url)

    assert "crowd.png: blur_faces found more faces than the model can list" in result.stderr
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["one.png"]


@pytest.fixture(scope="module")
def fall(tmp_path_factory):
    """A folder with a photo, and a video in which someone with a face falls."""
    folder = tmp_path_factory.mktemp("fall")
    PHOTO.save(folder / "a.png")
    upright = painted(SIZE, bodies=[STANDING], faces=[(315, 70, 365, 120)])
    frames = [(n / 2, upright if n < 2 else painted(SIZE, bodies=[LYING])) for n in range(8)]
    (folder / "$b$.mp4").write_bytes(video(frames))
    return folder


def test_a_video_gives_a_row_for_each_face_and_event_and_a_chart(hider, fall, tmp_path):
    flags = ["--videos", "--format", "csv", "--chart", tmp_path / "c.svg", "--annotate", tmp_path]
    result = command("analyze", fall, *flags, "--url", hider.url)

    *faces, event, photo = csv.DictReader(io.StringIO(result.stdout))
    assert [(row["time_s"], row["track_id"]) for row in faces] == [("0.0", "1"), ("0.5", "1")]
    assert float(faces[0]["x1"]) == pytest.approx(315, abs=2)
    assert (event["event"], event["track_id"]) == ("fall", "1")
    assert (photo["faces"], photo["time_s"], result.returncode) == ("1", "", 0)
    chart = (tmp_path / "c.svg").read_text()
    assert "$b$.mp4, track 1</text>" in chart
    assert f">{faces[0]['emotion']}</text>" in chart
    assert len(shown(tmp_path / "$b$.mp4")) == 8


def test_a_video_is_taken_when_named_and_passed_over_in_a_folder(hider, fall):
    flags = ["--format", "jsonl", "--fps", 1, "--url", hider.url]
    lines = command("analyze", fall, fall / "$b$.mp4", *flags).stdout.splitlines()
    assert [json.loads(line)["result"].get("time_s") for line in lines] == [None, 0, 1, 2, 3]


def reddest(copy):
    return max((pixels[..., 0] - pixels[..., 1]).max() for *_, pixels in shown(copy))


def face_at(x):
    ImageDraw.Draw(image := painted((480, 272))).ellipse((x, 100, x + 50, 160), FACE)
    return image


@pytest.mark.parametrize("marked", [True, False])
def test_no_face_shows_in_either_field_of_an_interlaced_video(hider, tmp_path, marked):
    """The model finds no face in a comb, as the real one finds none in a quick pan."""
    options = {"flags": "+ildct+ilme", "x264-params": "tff=1"} if marked else {}
    with av.open(path := tmp_path / "a.mts", "w", "mpegts") as output:
        stream = output.add_stream("libx264", 25, {"crf": "5", **options}, width=480, height=272)
        stream.pix_fmt = "yuv444p"
        for x in range(0, 400, 110):
            woven = np.array(face_at(x))
            woven[1::2] = np.asarray(face_at(x + 55))[1::2]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(woven, "rgb24")))
        output.mux(stream.encode(None))

    copy = hide_in(hider, path, suffix=".mp4")

    assert [round(time_s * 25, 3) for time_s, *_ in shown(copy)] == [0, 1, 2, 3]
    assert reddest(copy) < 40


@pytest.mark.parametrize("overlap", [1, 2, 9])
def test_no_face_shows_where_the_stamps_step_back(hider, tmp_path, overlap):
    first = video([(n / 10, face_at(20)) for n in range(10)], "mpegts")
    second = video([((10 - overlap + n) / 10, face_at(400)) for n in range(3)], "mpegts")
    (path := tmp_path / "a.ts").write_bytes(first + second)

    copy = hide_in(hider, path, suffix=".mp4")

    assert (len(shown(copy)), reddest(copy) < 40) == (13, True)


@pytest.mark.parametrize("container", ["mp4", "mov", "matroska", "webm", "avi"])
def test_a_videos_copy_names_its_original(hider, tmp_path, container):
    clip = video(walking()[:2], container, "libvpx" if container == "webm" else "mpeg4")
    (path := tmp_path / f"a.{container.replace('matroska', 'mkv')}").write_bytes(clip)
    copy = hide_in(hider, path)
    assert mark_of(copy) == Mark(True, checksum(clip))

    copy.write_bytes(copy.read_bytes() + bytes(8))  # as any edit would change its size
    assert mark_of(copy) == Mark(True, None)


@pytest.mark.slow
def test_an_unhidden_copy_that_stays_is_named_and_hiding_draws_nothing(hider, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("a.png", "b.png"):
        PHOTO.save(folder / name)
    run = ["annotate", folder, "--out", tmp_path / "out", "--url", hider.url]
    command(*run)
    (folder / "a.png").write_bytes(b"junk")

    result = command(*run, *HIDE)

    assert result.returncode == 1
    assert [
        line.partition(":")[0] for line in result.stderr.splitlines() if "may show" in line
    ] == [str(tmp_path / "out/a.png")]
    assert np.asarray(Image.open(tmp_path / "out/b.png")).max() <= 40  # the ground's own grey
