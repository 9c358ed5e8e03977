"""Cameras that sign their own certificates, and impostors."""

import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.rooms.camera import Camera, h264
from benchmarks.rooms.servers import mediamtx
from gateway.cameras.config import Config
from gateway.cameras.sources.reader import FrameReader
from tests.support.homes import mediamtx_program
from tests.support.images import ROOT, painted
from tests.support.service import eventually, free_port, program
from tests.support.videos import video

WALK = [painted((160, 120), bodies=[(n, 20, n + 20, 100)]) for n in range(40)]
CLIP = video([(n / 10, image) for n, image in enumerate(WALK)], "mpegts")
PLAYLIST = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pems")
    for name, host in {"camera": "127.0.0.1", "impostor": "127.0.0.1", "far": "192.0.2.1"}.items():
        make = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name}"
        make += f" -addext subjectAltName=IP:{host} -keyout {name}.key -out {name}.pem"
        subprocess.run([program("openssl"), *make.split()], cwd=folder, capture_output=True)
    return folder


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        file = self.server.files.get(self.path)
        self.send_response(302 if isinstance(file, list) else 200 if file else 404)
        if isinstance(file, list):
            self.send_header("Location", file.pop())
        self.end_headers()
        self.wfile.write(file.encode() if isinstance(file, str) else bytes(file or b""))

    def log_message(self, *_):
        pass


@contextmanager
def https(pems, name, files):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pems / f"{name}.pem", pems / f"{name}.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.files, server.asked, server.handle_error = files, [], lambda *_: None
        server.url = f"https://me:hunter2@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def outcome(address, ca_file=None):
    """ "picture", or the source's fault."""
    keys = {"source": address} | ({"ca_file": ca_file} if ca_file else {})
    camera = Config.of({"cameras": {"hall": keys}}, ROOT, str).cameras["hall"]
    with closing(FrameReader(camera.source, 5, camera.ca_file)) as source:
        source.start()
        return eventually(lambda: (source.take(0.1) and "picture") or source.fault)


@pytest.mark.parametrize("path", ["/a.ts", "/a.m3u8", "/moved.m3u8"])
def test_a_camera_is_watched_once_its_certificate_is_named(pems, path):
    files = {"/a.ts": CLIP, "/a.m3u8": PLAYLIST.format("a.ts"), "/moved.m3u8": ["/b/b.m3u8"]}
    files |= {"/b/b.m3u8": PLAYLIST.format("b.ts"), "/b/b.ts": CLIP}
    with https(pems, "camera", files) as camera:
        assert outcome(camera.url + path, pems / "camera.pem") == "picture"


@pytest.mark.parametrize("path", ["/a.ts", "/a.m3u8"])
@pytest.mark.parametrize(
    ("shown", "named"), [("camera", None), ("impostor", "camera.pem"), ("far", "far.pem")]
)
def test_any_other_gets_no_password(pems, path, shown, named):
    with https(pems, shown, {"/a.ts": CLIP, "/a.m3u8": PLAYLIST.format("a.ts")}) as camera:
        fault = outcome(camera.url + path, named and pems / named)

    assert "certificate is not trusted" in fault
    assert (camera.asked, "hunter2" in fault) == ([], False)


def test_a_missing_segment_costs_only_itself(pems):
    files = {"/a.ts": CLIP, "/a.m3u8": PLAYLIST.format("gone.ts\n#EXTINF:4,\na.ts")}
    with https(pems, "camera", files) as camera:
        assert outcome(f"{camera.url}/a.m3u8", pems / "camera.pem") == "picture"


def test_each_segment_of_a_playlist_is_checked_too(pems):
    with (
        https(pems, "impostor", {"/a.ts": CLIP}) as impostor,
        https(pems, "camera", {"/a.m3u8": PLAYLIST.format(f"{impostor.url}/a.ts")}) as camera,
    ):
        assert "could not be fetched" in outcome(f"{camera.url}/a.m3u8", pems / "camera.pem")
    assert impostor.asked == []


@pytest.mark.slow
def test_rtsps_and_live_hls(pems):
    port, secure, hls = free_port(), free_port(), free_port()
    key, certificate = str(pems / "camera.key"), str(pems / "camera.pem")
    settings = {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{secure}"}
    settings |= {"rtspServerKey": key, "rtspServerCert": certificate}
    settings |= {"hls": True, "hlsAddress": f"127.0.0.1:{hls}", "hlsAlwaysRemux": True}
    settings |= {"hlsEncryption": True, "hlsServerKey": key, "hlsServerCert": certificate}
    with (
        mediamtx(mediamtx_program(), port, **settings),
        closing(Camera(f"rtsp://127.0.0.1:{port}/hall", {"walk": h264(WALK, 10)}, 10)) as camera,
    ):
        eventually(camera.sending.is_set)
        for url in (f"rtsps://127.0.0.1:{secure}/hall", f"https://127.0.0.1:{hls}/hall/index.m3u8"):
            eventually(lambda url=url: outcome(url, certificate) == "picture", timeout=30)
            assert "certificate is not trusted" in outcome(url)
            assert "certificate is not trusted" in outcome(url, pems / "impostor.pem")
