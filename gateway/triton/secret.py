"""The secret without which our Triton answers nothing but its health."""

import secrets
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from gateway.errors import SetupError
from gateway.settings import Settings

HEADER = "triton-secret"
GRPC_HEADER = f"triton-grpc-protocol-{HEADER}"
_FORMAT = "1:"


def new_secret() -> str:
    return secrets.token_hex(24)


def shared_secret(settings: Settings) -> str:
    """For a Triton that runs alone. Unless a setting gives it, it is kept in a file."""
    if settings.triton_secret:
        return settings.triton_secret.get_secret_value()
    path = settings.triton_secret_file or _usual_file()
    try:
        if not _read(path):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
            path.write_text(f"{_FORMAT}{new_secret()}\n")
    except OSError as error:
        raise SetupError(
            f"Cannot keep Triton's secret in {path} ({error.strerror}); set GATEWAY_TRITON_SECRET."
        ) from None
    return _read(path)


def secret_to_send(settings: Settings) -> str:
    """Empty if there is none. The usual file's secret never leaves this machine."""
    if settings.triton_secret:
        return settings.triton_secret.get_secret_value()
    if settings.triton_secret_file:
        return _read(settings.triton_secret_file)
    urls = filter(None, (settings.triton_url, settings.triton_grpc_url))
    hosts = {urlsplit(url if "://" in url else f"//{url}").hostname for url in urls}
    return _read(_usual_file()) if hosts <= {"127.0.0.1", "::1", "localhost"} else ""


def _usual_file() -> Path:
    return platformdirs.user_state_path("vision-gateway") / "triton-secret"


def _read(path: Path) -> str:
    with suppress(OSError, UnicodeError):
        return path.read_text("ascii").strip().removeprefix(_FORMAT)
    return ""
