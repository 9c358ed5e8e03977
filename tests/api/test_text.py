import base64
from urllib.parse import quote, quote_from_bytes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.api.reading import text
from gateway.errors import InvalidBody


@given(st.binary(max_size=99), st.booleans())
def test_base64_gives_its_file_however_it_is_written(file, escaped):
    wrapped = base64.encodebytes(file).decode()
    sent = f"data:;base64,{quote(wrapped)}" if escaped else wrapped.replace("=", "")
    assert text.image_bytes(sent.encode(), is_text=True) == file


@given(st.binary(min_size=1, max_size=9), st.integers(0, 5))
@settings(max_examples=20)
def test_a_long_escaped_file_is_whole(pattern, shift):
    file = b"a" * shift + pattern * (150_000 // len(pattern))
    assert text.image_bytes(f"data:,{quote_from_bytes(file)}".encode(), is_text=True) == file


@pytest.mark.parametrize("filling", ['"",', "0,", "[", '{"":'])
def test_a_flood_of_small_values_is_refused(filling):
    with pytest.raises(InvalidBody, match="too many values"):
        text.parse_json(b"[" + filling.encode() * 20_000 + b"0]")
