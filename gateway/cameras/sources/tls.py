"""Checks a camera's certificate. By itself, FFmpeg takes any."""

import io
import re
import socket
import ssl
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import certifi
import httpx

from gateway.system import proxies

_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443, "tls": 443}
_LARGEST_SEGMENT = 256 << 20
_ADDRESS = re.compile(r'(?m)^[^#\s]\S*|(?<=URI=")[^"]+')  # in a playlist


def uses_tls(source: str) -> bool:
    return source.partition("://")[0] in _PORTS


def trusted(ca_file: Path | None) -> str:
    """The system's authorities, unless the camera has its own. FFmpeg's build knows of neither."""
    return str(ca_file or ssl.get_default_verify_paths().cafile or certifi.where())


def _context(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=trusted(ca_file))
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a camera's own will do, as for FFmpeg
    return context


def certificate_fault(source: str, ca_file: Path | None, timeout_s: float) -> str | None:
    """Why it is refused, if it is. FFmpeg says only "Input/output error"."""
    address, context = urlsplit(source), _context(ca_file)
    place = address.hostname, address.port or _PORTS[address.scheme]
    with suppress(OSError), socket.create_connection(place, timeout_s) as connection:
        try:
            context.wrap_socket(connection, server_hostname=address.hostname).close()
        except ssl.SSLCertVerificationError as error:
            return (
                f"its certificate is not trusted ({error.verify_message.rstrip('.')}); if the "
                "camera signs its own, give that as ca_file, and call the camera by a name in it"
            )
    return None


class HlsFiles:
    """Fetches playlists and segments for FFmpeg, which checks only the first that it opens."""

    def __init__(self, url: str, ca_file: Path | None, timeout_s: float) -> None:
        self.fault: str | None = None  # the last
        self._http = httpx.Client(
            transport=httpx.HTTPTransport(_context(ca_file), proxy=proxies.proxy_for(url)),
            timeout=timeout_s,
            follow_redirects=True,
        )

    def close(self) -> None:
        self._http.close()

    def open(self, url: str, _flags: int, options: Mapping[str, str]) -> io.BytesIO:
        """A file that cannot be had is empty, so that FFmpeg goes on to the next."""
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options['offset']}-{int(options['end_offset']) - 1}"
        try:
            return io.BytesIO(self._get(httpx.URL(url), headers))
        except (
            *proxies.NETWORK_ERRORS,
            httpx.InvalidURL,
        ) as error:  # whose text holds the password
            status = isinstance(error, httpx.HTTPStatusError) and error.response.status_code
            cause = f"HTTP {status}" if status else type(error).__name__
            self.fault = f"a part of its stream could not be fetched ({cause})"
            return io.BytesIO()

    def _get(self, url: httpx.URL, headers: dict[str, str]) -> bytes:
        with closing(self._send(url, headers)) as answer:
            content = bytearray()
            for chunk in answer.raise_for_status().iter_bytes():
                content += chunk
                if len(content) > _LARGEST_SEGMENT:
                    raise httpx.DecodingError("it is too large")
        return _with_whole_addresses(bytes(content), answer.url if answer.history else None)

    def _send(self, url: httpx.URL, headers: dict[str, str]) -> httpx.Response:
        request = self._http.build_request("GET", url, headers=headers)
        answer = self._http.send(request, stream=True)
        if answer.headers.get("www-authenticate", "").lower().startswith("digest"):
            answer.close()
            digest = httpx.DigestAuth(url.username, url.password)
            return self._http.send(request, stream=True, auth=digest)
        return answer


def _with_whole_addresses(content: bytes, moved_to: httpx.URL | None) -> bytes:
    """FFmpeg does not learn of a redirect, so it would look for a playlist's files in vain."""
    if moved_to is None or not content.startswith(b"#EXTM3U"):
        return content
    return _ADDRESS.sub(lambda found: str(moved_to.join(found[0])), content.decode()).encode()
