import io

import pytest


@pytest.fixture
def file():
    """Turn text into an open binary file."""
    return lambda text, encoding="utf-8": io.BytesIO(text.encode(encoding))
