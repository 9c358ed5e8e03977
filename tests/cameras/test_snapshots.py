import os
import time
from contextlib import closing

import numpy as np
from PIL import Image

from gateway.cameras.alarms.snapshots import Snapshots, expire_removed
from gateway.cameras.config import SnapshotsConfig
from gateway.client import Client
from gateway.imaging.picture import Picture
from tests.support.images import CREW, crew
from tests.support.service import free_port

NAME = "0" * 32 + "-fall"


def snapshot(url, folder, analysis=None, **settings):
    shown, faults, photo = [], [], crew()
    config = SnapshotsConfig(folder=folder, **settings)
    with (
        Client(url) as client,
        closing(Snapshots(config, "hall", client, shown.append, faults.append)) as snapshots,
    ):
        snapshots.start()
        path = snapshots.take(NAME, Picture(np.asarray(photo), *photo.size, "video"), analysis)
    return path, shown, faults


def test_faces_are_hidden_when_asked(api, tmp_path):
    with Client(api.url) as client:
        found = client.analyze(CREW, features="faces")

    path, shown, _ = snapshot(api.url, tmp_path, found, hide_faces=True)

    def detail(image, box):
        grey = np.asarray(image.crop(box.corners).convert("L"), float)
        return np.abs(np.diff(grey[10:-10, 10:-10], 2)).mean()

    assert len(found.faces) == 3
    assert all(detail(Image.open(path), f.box) < detail(crew(), f.box) / 4 for f in found.faces)
    assert shown[-1] == path.read_bytes()
    assert [place.stat().st_mode & 0o077 for place in (path, path.parent)] == [0, 0]


def test_faces_that_cannot_be_hidden_are_never_written(tmp_path):
    _, shown, (fault,) = snapshot(f"http://127.0.0.1:{free_port()}", tmp_path, hide_faces=True)

    assert "faces could not be hidden" in fault
    assert (list(tmp_path.rglob("*")), shown) == ([], [])


def test_only_our_own_old_pictures_are_deleted(tmp_path):
    (tmp_path / "hall").mkdir()
    days = {"a" * 32 + "-fall.jpg": 3, "b" * 32 + "-on_floor.jpg": 1, "holiday.jpg": 3}
    for name, age in days.items():
        (tmp_path / "hall" / name).write_text(name[0])
        os.utime(tmp_path / "hall" / name, (0, time.time() - age * 86_400))

    config, shown = SnapshotsConfig(folder=tmp_path, keep_days=2), []
    with closing(Snapshots(config, "hall", None, shown.append, None)) as snapshots:
        snapshots.start()

    assert sorted(path.read_text() for path in (tmp_path / "hall").iterdir()) == ["b", "h"]
    assert shown == [b"b"]


def test_a_removed_cameras_pictures_expire_but_not_another_homes(tmp_path):
    for camera in ("removed", "cabin"):
        (tmp_path / camera).mkdir()
        (tmp_path / camera / f"{NAME}.jpg").touch()
        os.utime(tmp_path / camera / f"{NAME}.jpg", (0, time.time() - 30 * 86_400))
    (cabin := tmp_path / "cabin.sqlite").touch()
    expire_removed(SnapshotsConfig(folder=tmp_path, keep_days=99), ["cabin"], cabin)

    expire_removed(SnapshotsConfig(folder=tmp_path), ["hall"], tmp_path / "home.sqlite")

    assert [path.parent.name for path in tmp_path.rglob("*.jpg")] == ["cabin"]
