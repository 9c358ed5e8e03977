"""Flags that several commands share, and their way into the settings."""

from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from gateway.errors import SetupError
from gateway.settings import Device, Profile, Settings
from gateway.telemetry.logs import configure_logging

Url = Annotated[str, typer.Option(envvar="GATEWAY_URL", help="The gateway's address.")]
ApiKey = Annotated[
    str | None, typer.Option(envvar="GATEWAY_API_KEY", help="If the gateway needs one.")
]
TritonUrl = Annotated[str | None, typer.Option(help="A Triton to use instead of the embedded one.")]
Model = Annotated[
    str | None, typer.Option(help="The ensemble's name, or none.", show_default="multiensemble")
]
ModelCard = Annotated[Path | None, typer.Option(help="TOML that says what the config leaves open.")]
ModelRepository = Annotated[
    Path | None, typer.Option(help="Your own repository, on the embedded Triton.")
]
Weights = Annotated[
    Path | None,
    typer.Option(help="A folder of your own ONNX nets, and their nets.toml."),
]
NetProfile = Annotated[
    Profile | None, typer.Option(help="Which nets to use.", show_default="accurate")
]
NetDevice = Annotated[Device | None, typer.Option(help="Where the nets run.", show_default="auto")]

Paths = Annotated[
    list[Path],
    typer.Argument(metavar="PATH...", help="Photos, videos and folders.", readable=False),
]
Features = Annotated[
    str | None, typer.Option(help="Any of faces,emotions,bodies,furniture,attributes.")
]
MinScore = Annotated[float | None, typer.Option(help="The least score to report, from 0 to 1.")]
MinFaceSize = Annotated[
    float | None, typer.Option(help="The least side of a face, in the picture's pixels.")
]
Detail = Annotated[str | None, typer.Option(help="auto, standard or high.")]
Rotate = Annotated[
    str | None, typer.Option(help="auto judges bodies the way up that the faces are.")
]
AspectRatio = Annotated[
    str | None,
    typer.Option(metavar="W:H", help="A video's true shape, if it is squeezed and does not say."),
]
Jobs = Annotated[int, typer.Option(min=1, max=64, help="Pictures sent at once.")]


def load_settings(**flags: Any) -> Settings:
    """A flag wins over its variable. This also sets up logging."""
    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        source = (
            f"--{name.replace('_', '-')}"
            if flags.get(name) is not None
            else f"GATEWAY_{name.upper()}"
        )
        raise SetupError(
            f"{source} is wrong: {fault['msg'].removeprefix('Value error, ')}."
        ) from None
    configure_logging(settings)
    return settings


def options(
    features: str | None,
    min_score: float | None,
    min_face_size: float | None,
    detail: str | None,
    rotate: str | None,
) -> dict[str, Any]:
    return {
        "features": features,
        "min_score": min_score,
        "min_face_size": min_face_size,
        "detail": detail,
        "rotate": rotate,
    }


def ratio(aspect_ratio: str | None) -> float | None:
    from gateway.imaging.video_frame import parse_aspect_ratio

    try:
        return None if aspect_ratio is None else parse_aspect_ratio(aspect_ratio)
    except ValueError as error:
        raise SetupError(f"--aspect-ratio is wrong: {error}.") from None
