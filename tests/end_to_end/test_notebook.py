"""The library in a real Jupyter kernel."""

import pytest
from jupyter_client.manager import start_new_kernel
from processes import SAMPLE, TIMEOUT_SECONDS

CELL = f"""
import sys
sys.modules["ipywidgets"] = None
import recduck
for path in (None, "films.duckdb"):
    with recduck.connect(path) as db:
        db.load({str(SAMPLE)!r})
        print(len(db.recommend(1).df()), len(db.evaluate("popular")))
"""


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    for name in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    manager, client = start_new_kernel(startup_timeout=TIMEOUT_SECONDS, cwd=str(tmp_path))
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_connect_works_in_jupyter_without_ipywidgets(kernel):
    messages = []
    reply = kernel.execute_interactive(CELL, timeout=TIMEOUT_SECONDS, output_hook=messages.append)["content"]
    assert reply["status"] == "ok", reply.get("evalue")
    assert "".join(message["content"].get("text", "") for message in messages) == "10 1\n10 1\n"
