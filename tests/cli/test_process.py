"""What only a real process shows: signals, pipes, disks and imports."""

import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from shops import shoppers
from sklearn.datasets import dump_svmlight_file

from fastlinear import train

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def command(line, *flags):
    return [sys.executable, *flags, "-m", "fastlinear", *line.split()]


def imported_by(line):
    report = subprocess.run(command(line, "-X", "importtime"), check=True, **PIPES).stderr
    return {row.rpartition("|")[2].strip().partition(".")[0] for row in report.splitlines()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shoppers("bought", 20_000).to_csv("shop.csv", index=False)
    (model := train("shop.csv", "y")).save("shop.model")
    model.predict("shop.csv")  # so that no subprocess has to compile


@pytest.mark.parametrize("line", ["--help", "inspect shop.model"])
def test_help_and_inspect_load_no_heavy_library(line):
    assert not imported_by(line) & {"numba", "sklearn", "scipy", "pandas", "pyarrow", "duckdb"}


@pytest.mark.parametrize("line", ["train shop.csv --target y -o m", "predict shop.model shop.csv -o p.csv"])
def test_train_and_predict_load_neither_scikit_learn_nor_pandas(line):
    assert not imported_by(line) & {"sklearn", "pandas", "matplotlib"}


def test_a_closed_pipe_ends_the_command_quietly():
    with subprocess.Popen(command("predict shop.model shop.csv"), **PIPES) as process:
        assert process.stdout.readline().startswith('"prediction"')
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_a_full_disk_is_one_line_and_leaves_the_earlier_file():
    Path("out.csv").write_text("earlier")
    result = subprocess.run(
        command("predict shop.model shop.csv -o out.csv"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        **PIPES,
    )
    assert (result.returncode, result.stderr) == (1, "Error: out.csv: File too large.\n")
    assert (Path("out.csv").read_text(), list(Path().glob(".*"))) == ("earlier", [])


def test_an_interrupt_leaves_the_earlier_model():
    random = np.random.default_rng(0)
    dump_svmlight_file(random.normal(size=(3000, 20)), random.integers(2, size=3000), "noise")
    before = Path("shop.model").read_bytes()
    line = "train noise -o shop.model --loss hinge --l2 1e-10 --tol 0 --solver sdca --max-time 60 -v"
    # A shell that runs the tests in the background has told them to ignore this signal.
    heard = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command(line), **heard, **PIPES) as process:
        next(row for row in process.stderr if "pass" in row)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().splitlines()[-1] == "Interrupted."
        assert process.wait() == 130
    assert Path("shop.model").read_bytes() == before
    assert not list(Path().glob(".*"))
