"""Four cameras, a broker and a webhook, with `watch` between them."""

import json
import queue
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import psutil

from benchmarks import stack
from benchmarks.rooms.camera import Camera
from benchmarks.rooms.servers import mediamtx, mosquitto


@dataclass(frozen=True)
class Home:
    cameras: list[Camera]
    watch: psutil.Process
    posts: queue.SimpleQueue[dict[str, Any]]

    def wait_for(self, within_s: float, **fields: Any) -> dict[str, Any] | None:
        """The next post to the webhook that has these fields."""
        deadline = time.monotonic() + within_s
        try:
            while True:
                event = self.posts.get(timeout=max(deadline - time.monotonic(), 0))
                if fields.items() <= event.items():
                    return event
        except queue.Empty:
            return None


@contextmanager
def watched(url: str, rooms: Sequence[Mapping[str, bytes]], fps: int) -> Iterator[Home]:
    """The rooms, each with its scenes, are called `0`, `1` and so on."""
    posts: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            posts.put(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response_only(200)
            self.end_headers()

    with ExitStack() as running:
        hook = running.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Webhook))
        threading.Thread(target=hook.serve_forever, args=(0.1,), daemon=True).start()
        running.callback(hook.shutdown)
        running.enter_context(mediamtx(_program("mediamtx"), rtsp_port := _free_port()))
        running.enter_context(mosquitto(_program("mosquitto"), mqtt_port := _free_port()))
        lines = [
            f'webhook.url = "http://127.0.0.1:{hook.server_port}"',
            f'mqtt.url = "mqtt://127.0.0.1:{mqtt_port}"',
        ]
        cameras = []
        for number, scenes in enumerate(rooms):
            source = f"rtsp://127.0.0.1:{rtsp_port}/{number}"
            cameras.append(running.enter_context(closing(Camera(source, scenes, fps))))
            never = "frozen_after = 1e9"  # a loop is a frozen picture
            lines.append(f'cameras.{number} = {{source = "{source}", snapshots = true, {never}}}')
        config = Path(running.enter_context(tempfile.TemporaryDirectory()), "home.toml")
        config.write_text("\n".join(lines))
        command = [stack.COMMAND, "watch", f"--config={config}", f"--url={url}", "--heartbeat=1"]
        watch = running.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        running.callback(watch.terminate)
        home, begun = Home(cameras, psutil.Process(watch.pid), posts), set[str]()
        while len(begun) < len(rooms):
            if not (heartbeat := home.wait_for(60, watching=True)):
                raise SystemExit("watch did not start.")
            begun.add(heartbeat["camera"])
        yield home


def _program(name: str) -> str:
    for place in (name, f"/usr/sbin/{name}", stack.ROOT / ".tools/servers/bin" / name):
        if found := shutil.which(str(place)):
            return found
    raise SystemExit(f"This needs {name}, which .ci/run installs.")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])
