import os
from pathlib import Path
from types import SimpleNamespace

import pytest

import flowvane
from flowvane.cli import run
from flowvane.simulate.network import simulate


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("FLOWVANE_DATA"):
        pytest.skip("FLOWVANE_DATA does not name a folder of public data sets")
    return Path(os.environ["FLOWVANE_DATA"])


@pytest.fixture(scope="session")
def monday():
    return simulate(12_000, day=0)


@pytest.fixture(scope="session")
def tuesday():
    return simulate(12_000, day=1)


@pytest.fixture(scope="session")
def detector(monday):
    return flowvane.train(monday, false_alarms=0.01)


@pytest.fixture(scope="session")
def model_file(detector, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "office.fvm"
    detector.save(path)
    return path


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call


@pytest.fixture
def write(tmp_path):
    def make(content, name="flows.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return make
