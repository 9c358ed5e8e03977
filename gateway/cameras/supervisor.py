"""Watches every camera of a config, each on its own threads."""

import time
from contextlib import ExitStack, closing
from functools import partial

from gateway.cameras.alarms.close_requests import take_request
from gateway.cameras.alarms.room import Room, remove_room
from gateway.cameras.alarms.snapshots import TIDY_EVERY_S, Snapshots, expire_removed
from gateway.cameras.config import CameraConfig, Config
from gateway.cameras.delivery.reports import Reports
from gateway.cameras.gateway_stream import GatewayStream
from gateway.cameras.sources.reader import FrameReader
from gateway.cameras.watcher import Watcher
from gateway.client import Client
from gateway.errors import SetupError

_TICK_S = 0.2
_FLUSH_S = 20
_FLUSH_STORED_S = 2  # what is left goes at the next start


class CameraSupervisor:
    def __init__(self, config: Config, client: Client, heartbeat_s: float) -> None:
        self._config, self._client, self._heartbeat_s = config, client, heartbeat_s
        self._watchers: dict[str, Watcher] = {}
        self._stopping = False

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True

    def watch(self) -> bool:
        """Until `stop`, or until every source has ended. False if a file was not all watched."""
        with closing(Reports(self._config, self._close_alarms)) as reports:
            with ExitStack() as running:
                for camera, config in self._config.cameras.items():
                    self._start_camera(camera, config, reports, running)
                for camera in reports.outbox.records_at_start.keys() - self._watchers:
                    remove_room(camera, reports)
                if reports.mqtt:
                    reports.mqtt.start()
                for watcher in self._watchers.values():
                    running.callback(watcher.stop)  # all at once, before any is waited for
                self._supervise(reports)
            reports.flush(_FLUSH_STORED_S if self._stopping and self._config.state else _FLUSH_S)
        return self._stopping or not any(
            watcher.missed_frames or watcher.room.has_fault("source") or reports.reach_nobody
            for watcher in self._watchers.values()
        )

    def _start_camera(
        self, camera: str, config: CameraConfig, reports: Reports, running: ExitStack
    ) -> None:
        def snapshot_failed(detail: str) -> None:
            room.note(("snapshot_failed", {"detail": detail}))

        source, snapshots = FrameReader(config.source, config.fps, config.ca_file), None
        if settings := self._config.snapshots:  # also with snapshots off, so that old ones expire
            show = partial(reports.show_snapshot, camera)
            snapshots = Snapshots(settings, camera, self._client, show, snapshot_failed)
            running.enter_context(closing(snapshots)).start()
        room = Room(camera, config, reports, source.clock, snapshots if config.snapshots else None)
        room.note()
        if reports.damage:
            room.set_fault("state", reports.damage)
        gateway_stream = GatewayStream(
            self._client, lambda: config.stream_options | {"open_alarms": room.hand_over_alarms()}
        )
        watcher = self._watchers[camera] = Watcher(config, source, gateway_stream, room)
        running.enter_context(closing(watcher)).start()

    def _close_alarms(self, camera: str) -> None:
        self._watchers[camera].room.close_alarms()

    def _supervise(self, reports: Reports) -> None:
        watchers = list(self._watchers.values())
        started = tidy_at = time.monotonic()
        beat_at: dict[Watcher, float] = {}
        while not (self._stopping or reports.reach_nobody):
            if time.monotonic() >= tidy_at:
                tidy_at += TIDY_EVERY_S
                self._expire_snapshots()
            ended = all(watcher.has_ended for watcher in watchers)
            self._check_setup(watchers)
            if ended:
                return
            if reports.outbox.fault:
                reports.outbox.save()
            now = time.monotonic()
            for watcher in watchers:
                watcher.room.set_fault("state", reports.outbox.fault)
                if (state := self._config.state) and take_request(state, watcher.room.camera):
                    watcher.room.close_alarms()
                first_is_due = watcher.has_begun and watcher not in beat_at
                if first_is_due or now - beat_at.get(watcher, started) >= self._heartbeat_s:
                    beat_at[watcher] = now
                    watcher.room.beat(running=watcher.is_running)
            time.sleep(_TICK_S)

    def _expire_snapshots(self) -> None:
        config = self._config
        if config.snapshots and config.state:
            expire_removed(config.snapshots, config.cameras, config.state)

    def _check_setup(self, watchers: list[Watcher]) -> None:
        """A wrong key or model ends the command, but only if no camera has ever been watched."""
        if all(watcher.setup_fault and not watcher.room.analyzed for watcher in watchers):
            raise SetupError(watchers[0].setup_fault)
