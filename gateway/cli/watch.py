"""`vision-gateway watch`."""

import hashlib
import os
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import platformdirs
import typer

from gateway.cli import flags
from gateway.client import DEFAULT_URL, ApiError, Client
from gateway.errors import SetupError

if TYPE_CHECKING:
    from gateway.cameras.config import Config

_REPLY_TIMEOUT_S = 40
_ZONES = "0" * 16  # in the place of an original's checksum, so each run replaces the last
_ONE_CAMERA = "One camera, without --config"


def _camera_flag(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=_ONE_CAMERA, **settings)


def _zone_flag(text: str) -> Any:
    return _camera_flag(f"{text}, in pixels or shares. Repeat for more.", metavar="X1,Y1,X2,Y2")


def watch(
    source: Annotated[
        str | None, typer.Argument(help="A video file, a camera's number, or an rtsp:// address.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="TOML that names many cameras, and where events go.")
    ] = None,
    url: flags.Url = DEFAULT_URL,
    api_key: flags.ApiKey = None,
    heartbeat: Annotated[float, typer.Option(min=1, help="Seconds between heartbeats.")] = 60,
    draw_zones: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Save each camera's picture with its zones and a grid, and stop."
        ),
    ] = None,
    close_alarms: Annotated[
        bool,
        typer.Option(
            "--close-alarms",
            help="Have the running watch close its open alarms, and stop. With --config, --name "
            "picks one camera.",
        ),
    ] = False,
    name: Annotated[str | None, _camera_flag("Its name in events.", show_default="camera")] = None,
    ca_file: Annotated[
        Path | None, _camera_flag("The certificate that an https or rtsps source must have.")
    ] = None,
    fps: Annotated[
        float | None,
        _camera_flag("The most frames analyzed a second.", min=0.5, max=60, show_default="5"),
    ] = None,
    features: Annotated[
        str | None, _camera_flag("What to look for, besides bodies.", show_default="furniture")
    ] = None,
    rest_zone: Annotated[list[str] | None, _zone_flag("Where lying is fine")] = None,
    ignore_zone: Annotated[list[str] | None, _zone_flag("A screen or a mirror")] = None,
    aspect_ratio: Annotated[
        str | None, _camera_flag("The picture's true shape, if it is squeezed.", metavar="16:9")
    ] = None,
    turn: Annotated[
        int | None,
        _camera_flag("Turn the picture clockwise by 90, 180 or 270 first.", metavar="90|180|270"),
    ] = None,
    frozen_after: Annotated[
        float | None,
        _camera_flag("Seconds of a frozen picture that mean it is lost.", min=1, show_default="15"),
    ] = None,
    save: Annotated[
        Path | None, _camera_flag("Write an annotated .mp4 or .mkv, under a free name.")
    ] = None,
    webhook: Annotated[str | None, _camera_flag("Where to POST each event.")] = None,
    state: Annotated[
        Path | None,
        _camera_flag(
            "A file that keeps alarms and events through a restart.",
            show_default="one for this camera",
        ),
    ] = None,
) -> None:
    """Watch cameras or files for falls, and print each event as a line of JSON."""
    from gateway.cameras.config import Config

    camera = _given(
        source=source,
        ca_file=ca_file,
        fps=fps,
        features=features,
        rest_zone=rest_zone,
        ignore_zone=ignore_zone,
        aspect_ratio=aspect_ratio,
        turn=turn,
        frozen_after=frozen_after,
        save=save,
    )
    extra = camera | _given(name=None if close_alarms else name, webhook=webhook, state=state)
    if config and extra:
        raise typer.BadParameter("with --config, it goes in the file", param_hint=_flag(*extra))
    if not config and source is None:
        raise typer.BadParameter("give a source, or --config", param_hint="SOURCE")
    keys = _given(state=state, webhook={"url": webhook} if webhook else None)
    keys["cameras"] = {name or "camera": camera}
    watched = Config.read(config) if config else Config.of(keys, Path(), _flag)
    if close_alarms:
        return _close_alarms(watched, name)
    if not (watched.state or draw_zones):
        watched = watched.model_copy(update={"state": _usual_state(watched)})
    if not (
        _draw_zones(watched, draw_zones) if draw_zones else _watch(watched, url, api_key, heartbeat)
    ):
        raise typer.Exit(1)


def _close_alarms(config: "Config", name: str | None) -> None:
    from gateway.cameras.alarms.close_requests import request_closing

    if name and name not in config.cameras:
        raise SetupError(f"There is no camera {name!r}; they are {', '.join(config.cameras)}.")
    request_closing(config.state or _state_path(config), [name] if name else config.cameras)


def _state_path(config: "Config") -> Path:
    """One camera's state file. It stays the same when the password or the webhook is corrected."""
    from gateway.cameras.config import without_login

    ((name, camera),) = config.cameras.items()
    source = camera.source
    place = source.resolve() if isinstance(source, Path) else without_login(source)
    # A look at the camera with no webhook can then run beside the `watch` that has one.
    digest = hashlib.sha256(os.fsencode(f"{name} {place} {bool(config.webhook)}")).hexdigest()
    return platformdirs.user_state_path("vision-gateway") / f"watch-{digest[:16]}.sqlite"


def _usual_state(config: "Config") -> Path | None:
    from gateway.cameras.state_file import StateFile

    ((name, camera),) = config.cameras.items()
    source, path = camera.source, _state_path(config)
    if isinstance(source, Path) and not config.webhook:
        return None  # no event waits for delivery, and no alarm is open
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600)
    except OSError as error:  # watch on without a state file
        print(
            f"Cannot write {path} ({error.strerror}), so a restart will lose alarms; give --state.",
            file=sys.stderr,
        )
        return None
    if isinstance(source, Path):  # it plays from its start again, so no alarm is open yet
        with closing(StateFile(path)) as file:
            file.write({name: None}, {})
    return path


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _flag(key: str, *_: str) -> str:
    """The flag for a key of the config, such as `cameras.camera.rest_zone`."""
    last = key.removesuffix(".url").rpartition(".")[2]
    if key.count(".") == 1 and key.startswith("cameras."):
        return "--name"
    return "The source" if last == "source" else f"--{last.replace('_', '-')}"


def _watch(config: "Config", url: str, api_key: str | None, heartbeat_s: float) -> bool:
    from gateway.cameras.supervisor import CameraSupervisor

    try:
        client = Client(url, api_key, timeout_s=_REPLY_TIMEOUT_S)
    except ApiError as error:
        raise SetupError(error.detail) from None
    with client:
        supervisor = CameraSupervisor(config, client, heartbeat_s)

        def stop(number: int, _frame: object) -> None:
            # A second signal stops at once, without waiting for deliveries.
            signal.signal(number, signal.SIG_DFL)
            supervisor.stop()

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        return supervisor.watch()


def _draw_zones(config: "Config", folder: Path) -> bool:
    from gateway.cameras.zone_picture import zone_picture
    from gateway.cli.marks import Mark, mark_of, marked_photo
    from gateway.system.files import numbered, whole_file

    complete = True
    for camera, settings in config.cameras.items():
        try:
            data = marked_photo(zone_picture(settings), "PNG", mark := Mark(original=_ZONES))
            names = numbered(folder / f"{camera}.png")
            path = next(n for n in names if not os.path.lexists(n) or mark_of(n) == mark)
            with whole_file(path) as file:
                file.write(data)
        except (SetupError, OSError) as error:
            print(f"{camera}: {error}", file=sys.stderr)
            complete = False
        else:
            print(path)
    return complete
