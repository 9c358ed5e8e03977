"""Live frames over a WebSocket."""

import asyncio
import math

from fastapi import APIRouter, WebSocket

from gateway.api.image_request import deadline
from gateway.api.sockets import LatestFrame, open_socket
from gateway.errors import GatewayError, InvalidOption
from gateway.tracking.options import StreamOptions
from gateway.tracking.stream import Stream

router = APIRouter()


@router.websocket("/v1/stream")
async def stream_frames(websocket: WebSocket) -> None:
    """Answer the newest frame, with track ids and events. A bad frame costs only itself."""
    async with open_socket(websocket) as socket, socket.admitted(), asyncio.TaskGroup() as tasks:
        services = socket.services
        stream = Stream(services.analyzer, socket.job("single"), socket.options(StreamOptions))
        newest, latest_s = LatestFrame(), -math.inf
        tasks.create_task(newest.fill_from(socket))
        while True:
            arrival, dropped = await newest.take()
            while socket.alarms_to_close:
                stream.close_alarm(socket.alarms_to_close.popleft())
            if arrival.time_s < latest_s:
                detail = f"time_s went back from {latest_s:.3f}; times must not decrease."
                await socket.send_error(InvalidOption(detail), arrival.frame, dropped)
                continue
            try:
                await services.rate_limit.spend(socket.caller, 1)
                async with deadline(services.settings.deadline_s):
                    reply = await stream.analyze(
                        arrival.data, arrival.frame, arrival.time_s, dropped
                    )
            except InvalidOption:  # a zone that misses the picture would fail every frame
                raise
            except GatewayError as error:
                await socket.send_error(error, arrival.frame, dropped)
            else:
                latest_s = arrival.time_s
                await socket.send(reply)
