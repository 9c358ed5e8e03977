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


@pytest.mark.parametrize(
    ("body", "cause"),
    [(b'{"image": "a", "image": "b"}', 'duplicate key "image"'), (b'{\n"a": x}', "at byte 8")],
)
def test_a_refusal_of_json_names_its_cause(body, cause):
    with pytest.raises(InvalidBody, match=cause):
        text.parse_json(body)


def test_base64_that_was_encoded_in_pieces_is_refused_and_not_misread():
    with pytest.raises(InvalidBody, match="not base64"):
        text.image_bytes(b"QQ==QUJD", is_text=True)
