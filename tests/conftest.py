import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import quick_cofitor
from hypothesis import HealthCheck, settings

import cofitor as cf
from cofitor.cli import cofitor

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def ratings():
    return cf.datasets.synthetic(300, 200, 9000)


@pytest.fixture(scope="session")
def model(ratings):
    return quick_cofitor().fit(ratings, deterministic=True)


@pytest.fixture
def write(tmp_path):
    def write(content, name="ratings.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def cli():
    """Run a command. It must succeed, or with `fails=` end in a short error that holds that text."""

    def run(*arguments, fails=None):
        result = CliRunner().invoke(cofitor, list(map(str, arguments)), catch_exceptions=False)
        if fails is None:
            assert result.exit_code == 0, result.output
            return result.stdout
        assert result.exit_code != 0
        assert fails in result.stderr
        assert len(result.stderr[result.stderr.index("Error: ") :].splitlines()) <= 2
        return result.stderr

    return run


@pytest.fixture
def real_data():
    if not os.environ.get("COFITOR_DATA"):
        pytest.skip("COFITOR_DATA does not name a folder of rating sets")
    return Path(os.environ["COFITOR_DATA"])
