import compileall
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from processes import create_sample_database

import recduck

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_configure():
    """Many tests start a process, which would otherwise compile all of recduck where Python keeps no bytecode."""
    compileall.compile_dir(Path(recduck.__file__).parent, quiet=2)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RECDUCK_TEST_DATA")
    if not folder:
        pytest.skip("RECDUCK_TEST_DATA does not name a folder of real data sets")
    return (Path(__file__).parent.parent / folder).resolve()


@pytest.fixture
def path(tmp_path):
    """A database file with the sample loaded, for this test alone."""
    return create_sample_database(tmp_path)


@pytest.fixture(scope="module")
def scratch():
    """A database in memory, which each test fills as it needs."""
    with recduck.connect() as db:
        yield db


@pytest.fixture(scope="module")
def db(scratch):
    """A module whose tests share fixed data overrides this."""
    return scratch
