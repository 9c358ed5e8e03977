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
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from gateway.cli.copies import Marking, Sampling, write_video
from gateway.cli.marks import Mark, checksum, mark_of
from gateway.client import Client
from gateway.imaging.video import read_video
from gateway.imaging.video_frame import as_shown
from tests.support.images import FACE, painted, saved, stored_as
from tests.support.service import COMMAND, command, environment, eventually, on, serving
from tests.support.videos import (
    LYING,
    SIZE,
    STANDING,
    cropped_by_container,
    remuxed,
    video,
    with_sound,
)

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

    assert [time_s for time_s, *_ in shown(copy)] == pytest.approx(np.arange(10) / 10, abs=0.05)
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
    scores = {name: float(cell) for name, cell in faces[0].items() if name.startswith("score_")}
    assert (len(scores), max(scores.values())) == (7, float(faces[0]["emotion_score"]))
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


@st.composite
def recordings(draw):
    """A face that moves, as any recorder may store it. Gives the file and its frames' number."""
    width, height = (draw(st.integers(30, 80)) * 4 for _ in "xy")
    in_mov, fields = draw(st.booleans()), draw(st.sampled_from([None, "tff", "bff"]))
    stamps = np.cumsum(draw(st.lists(st.integers(1, 4), min_size=4, max_size=4))) / 10

    def at(x):
        ImageDraw.Draw(image := painted((width, height))).ellipse((x, 40, x + 36, 80), FACE)
        return np.array(image)

    frames = [at(30 + 8 * n) for n in range(len(stamps))]
    stored = {"pixel_aspect": draw(st.sampled_from(["1", "4/3", "2", "8/9"]))}
    if fields:
        stored["encoding"] = {"flags": "+ildct+ilme", "x264-params": f"{fields}=1"}
        for n, frame in enumerate(frames):
            later = slice(fields == "tff", None, 2)
            frame[later] = at(34 + 8 * n)[later]
    elif in_mov:
        stored |= {"rotation": draw(st.sampled_from([0, 90, 180, -90]))}
        stored |= {"mirrored": draw(st.booleans())}
    clip = video(zip(stamps, frames, strict=True), "mov" if in_mov else "mpegts", **stored)
    if in_mov:
        return cropped_by_container(clip, [draw(st.integers(0, 10)) * 2 for _ in range(4)])
    return remuxed(clip, wild={draw(st.integers(1, 3)): draw(st.sampled_from([0, 900, -900]))})


@given(clip=recordings())
@settings(max_examples=20)
def test_the_face_is_covered_in_what_ffmpeg_plays(hider, tmp_path_factory, clip):
    (path := tmp_path_factory.mktemp("clip") / "a").write_bytes(clip)
    copy = hide_in(hider, path, suffix=".mp4")

    with av.open(copy) as played:  # every pixel that is stored, whatever the header says
        frames = [f.to_ndarray(format="rgb24").astype(int) for f in played.decode(video=0)]
        assert played.duration < 2 * av.time_base
    assert [(frame[..., 0] - frame[..., 1]).max() < 40 for frame in frames] == [True] * 4
    assert [(turn, pixels.shape) for _, turn, pixels in shown(copy)] == [
        (turn, pixels.shape) for _, turn, pixels in shown(path)
    ]


def test_what_the_container_crops_off_is_not_in_the_copy(hider, tmp_path):
    clip = video([(0, painted((480, 272), bodies=[(300, 20, 400, 250)]))], "mov")
    (path := tmp_path / "a.mov").write_bytes(cropped_by_container(clip, (0, 0, 280, 0)))
    with av.open(hide_in(hider, path)) as copy:
        pixels = next(copy.decode(video=0)).to_ndarray(format="rgb24")
    assert (pixels.shape, pixels.max() < 50) == ((272, 200, 3), True)


def test_a_recording_that_changes_its_shape_keeps_its_proportions(hider, tmp_path):
    sizes, square = [(320, 180), (180, 320), (640, 360)], [(20, 20, 120, 120)]
    clips = [video([(0, painted(size, furniture=square))], "mpegts") for size in sizes]
    (path := tmp_path / "a.ts").write_bytes(b"".join(clips))

    blue = [pixels[..., 2] > 150 for *_, pixels in shown(hide_in(hider, path, suffix=".mp4"))]

    sides = [(mask.any(axis=0).sum(), mask.any(axis=1).sum()) for mask in blue]
    assert np.array(sides) == pytest.approx(np.array([[100] * 2, [56] * 2, [50] * 2]), abs=2)


def test_wild_stamps_in_the_picture_and_the_sound_leave_the_copy_its_length(hider, tmp_path):
    clip = with_sound(video([(n / 10, face_at(20)) for n in range(10)]), "mpegts", "aac")
    (path := tmp_path / "a.ts").write_bytes(remuxed(clip, wild={2: 36_000}))
    with av.open(hide_in(hider, path, suffix=".mp4")) as copy:
        seconds = [float(track.duration * track.time_base) for track in copy.streams]
    assert seconds == pytest.approx([1, 1], abs=0.15)


@pytest.mark.slow
def test_whatever_is_left_out_is_named(hider, tmp_path):
    clip = video(walking()[2:4])
    both = remuxed(with_sound(clip, "mov", "aac"), "mov", copies=2)
    before, _, after = both.rpartition(b"wave")
    spatial = b"apac".join(before.rsplit(b"mp4a", 1)) + b"free" + after
    files = {
        "a.mov": spatial,
        "b.TS": video(walking()[4:6], "mpegts"),
        "c.VOB": video(walking()[4:6], "vob", "mpeg2video"),
        "d.rec": clip,
        "e.gif": saved(PHOTO, "GIF", save_all=True, append_images=[painted()]),
        "f.ts": b"export const x = 1;",
        "g.ts": b"",
    }
    (folder := tmp_path / "in").mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)

    result = command("annotate", folder, "--out", tmp_path / "out", *HIDE, "--url", hider.url)

    assert (result.returncode, result.stdout.count("\n")) == (0, 5)
    assert result.stderr.replace(f"{folder}/", "").splitlines() == [
        "f.ts: It is passed over, with 1 more of its kind: "
        "it is no video, and has no photo's extension.",
        "a.mov: Its copy leaves out 1 other video track, 1 unreadable sound track.",
        "e.gif: The GIF holds several pages or frames, and only one was read.",
    ]
    assert sound_of(tmp_path / "out/a.mov") == sound_of(folder / "a.mov")


@pytest.mark.parametrize(("side", "full_searches"), [(60, 3), (8, 10)])
def test_frames_between_searches_get_a_quick_look_unless_a_head_is_small(
    hider, tmp_path, monkeypatch, side, full_searches
):
    quick, covers = [], Client.covers

    def noted(client, image, **options):
        quick.append(bool(options["quick"]))
        return covers(client, image, **options)

    monkeypatch.setattr(Client, "covers", noted)
    ImageDraw.Draw(image := painted((480, 272))).ellipse((99, 99, 99 + side, 99 + side), FACE)
    (path := tmp_path / "a.mp4").write_bytes(video([(n / 8, image) for n in range(10)]))

    assert reddest(hide_in(hider, path)) < 40
    assert (len(quick), quick.count(False)) == (10, full_searches)
