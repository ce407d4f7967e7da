import json
from io import BytesIO

import pytest
from click.testing import CliRunner

from payonce.cli import main
from payonce.settlement.readers import Described, open_reading
from payonce.settlement.readers.layouts import parse_layout


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


@pytest.fixture
def inspecting(tmp_path):
    def run(content, layout=None):
        (tmp_path / "file").write_bytes(_bytes(content))
        (tmp_path / "layout").write_bytes(_bytes(layout or ""))
        options = [f"--layout={tmp_path / 'layout'}"] if layout else []
        arguments = ["inspect", str(tmp_path / "file"), "--json", *options]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


@pytest.fixture
def figures(inspecting):
    def run(content, layout=None):
        result = inspecting(content, layout)
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture
def refused(inspecting):
    def run(content, layout=None):
        result = inspecting(content, layout)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr

    return run


@pytest.fixture
def rows_of():
    def run(content, layout=None):
        described = [Described(parse_layout(layout.encode()))] if layout else []
        return list(open_reading(BytesIO(_bytes(content)), described=described).rows)

    return run
