import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from fastlinear import OnlineClassifier, load
from fastlinear.cli import fastlinear

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 5))
Y = (X @ [1, -2, 0.5, 0, 0] + rng.logistic(size=200) > 0).astype(int)
LIBSVM = [
    f"{y} " + " ".join(f"{j}:{x}" for j, x in enumerate(row, 1)) + "\n" for row, y in zip(X, Y, strict=True)
]
VW = [line.replace(" ", " |f ", 1) for line in LIBSVM]
CSV = [
    f"{['no', 'yes'][y]},{row[0]},{row[1]},{'abc'[int(row[2] > 0)]}\n" for row, y in zip(X, Y, strict=True)
]
RELEASES = Path(__file__).parents[1] / "model" / "releases"
HEADER = "y,a,b,c\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(tmp_path):
    def invoke(lines, options="", status=0, command="online"):
        (tmp_path / "rows").write_text("".join(lines))
        output = [] if "-o " in options else ["-o", "model"]
        result = CliRunner().invoke(
            fastlinear, [command, "rows", *output, *options.split()], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    return invoke


def weights(path="model"):
    model = load(path)
    return model.coef.tobytes(), model.intercept.tobytes(), model.rows


@pytest.mark.parametrize("lines", [LIBSVM, VW], ids=["libsvm", "vw"])
def test_the_command_is_the_estimator_and_its_model_is_ordinary(run, lines):
    summary = json.loads(run(lines, "--json -p predicted").stdout)
    learner = OnlineClassifier()
    np.testing.assert_allclose(np.loadtxt("predicted"), learner.predict_then_learn(X, Y)[:, 1], rtol=1e-7)
    assert (summary["rows"], summary["progressive_loss"]) == (200, pytest.approx(learner.progressive_loss_))
    np.testing.assert_allclose(load("model").predict_proba("rows"), learner.predict_proba(X))
    assert load("model").predict("rows").tolist() == learner.predict(X).tolist()


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (LIBSVM, "--l1 0.01 --average --batch-size 10"),
        (VW, "--cross ff --bits 8 --workers 3 --sync none"),
        (LIBSVM, "--rule dual-averaging --sigma 2 --radius 1 --latency 3"),
        (LIBSVM, "--rule projected-gradient --radius 1 --l2 0.1"),
        (CSV, "--target y --bits 6"),
    ],
)
def test_a_resumed_run_is_bit_identical(run, lines, options):
    head = [HEADER] * (lines is CSV)
    run(head + lines, options + " -o whole")
    run(head + lines[:77], options)
    run(head + lines[77:], "--resume model")
    assert weights() == weights("whole")


@pytest.mark.parametrize("bad", ["oops | f\n", "3-4 | f\n", "1 | f:NaN\n", "2 | f\n", "1 | f:1e200\n"])
def test_a_bad_line_stops_the_run_which_goes_on_once_it_is_gone(run, tmp_path, bad):
    run(VW, "-o whole -p expected")
    message = run([*VW[:77], bad, *VW[77:]], "-p predicted", status=2).stderr
    assert "rows, line 78" in message and bad.strip() in message and load("model").rows == 77
    assert "after the 77 rows" in run(VW, "--resume model -p predicted").stderr
    assert weights() == weights("whole")
    assert (tmp_path / "predicted").read_text() == (tmp_path / "expected").read_text()

    assert json.loads(run([*VW[:77], bad, *VW[77:]], "--skip-bad-lines --json").stdout)["skipped"] == 1
    assert weights() == weights("whole")


def test_a_bad_cell_stops_the_run_or_is_skipped(run):
    run([HEADER, *CSV[:50]], "--target y --bits 6 -o start")
    run([HEADER, *CSV], "--resume start -o whole")
    lines = [HEADER, *CSV[:77], "yes,oops,1,a\n", ",1,1,a\n", *CSV[77:]]
    assert "line 79, column 'a': 'oops'" in run(lines, "--resume start", status=2).stderr
    assert load("model").rows == 50 + 77
    assert "Skipped 1 bad line" in run(lines, "--resume start --skip-bad-lines").stderr
    assert weights() == weights("whole")


def test_unlabelled_rows_are_predicted_with_inert_tags_and_not_learnt(run):
    run(VW, "-o whole")
    answers = run([*VW[:9], "'=1+1\x1b |f 1:2\n", *VW[9:]], "-p -").stdout.splitlines()
    assert (len(answers), answers[9].partition(",")[2]) == (201, r"'=1+1\x1b")
    assert weights() == weights("whole")


def test_classes_can_be_named_and_libsvm_widens(run):
    lines = [f"{label} {label * 1000}:1\n" for label in (1, 2, 3)] * 30
    assert "--classes" in run(lines, status=2).stderr
    run(lines[:1], "--classes 1,2,3")
    run(lines, "--resume model")
    assert load("model").predict("rows").tolist() == [1, 2, 3] * 30


@pytest.mark.parametrize(
    ("lines", "options"), [(LIBSVM, ""), ([HEADER, *CSV], "--target y")], ids=["libsvm", "csv"]
)
def test_going_on_from_a_batch_model(run, lines, options):
    run(lines, options + " -o batch", command="train")
    run(lines[:40], "--resume batch -p predicted")
    expected = load("batch").predict_proba("rows")[:, 1]
    assert np.loadtxt("predicted")[0] == pytest.approx(expected[0])
    np.testing.assert_allclose(load("model").predict_proba("rows")[:, 1], expected, atol=0.1)


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        ([], "", "no rows"),
        (["| a\n"], "", "No row has a label"),
        (["oops | a\n"], "", "line 1"),
        (VW, "--resume model --skip-rows 201", "201 were to be skipped"),
        (VW, "--resume model --l2 1", "cannot change"),
        (VW, "--resume model --bits 5", "other bits"),
        (VW, "-p rows", "also an input"),
        (LIBSVM, "--bits 5", "does not apply"),
        (["-1 | a\n"], "--loss poisson", "needs a number from 0"),
        ([HEADER, *CSV], "--target a", "--loss squared"),
    ],
)
def test_a_run_that_cannot_start_leaves_the_model_alone(run, lines, options, cause):
    run(VW)
    before = weights()
    assert cause in run(lines, options, status=2).stderr
    assert weights() == before


@pytest.mark.parametrize("stored", sorted(RELEASES.glob("*/online/*.model")), ids=lambda path: path.stem)
def test_checkpoints_of_every_release_resume(run, stored):
    """Each holds the first 77 rows of its file, learnt with the options beside it. Never make them again."""
    rows, options = json.loads(stored.with_name("options.json").read_text())[stored.stem]
    lines = stored.with_name(rows).read_text().splitlines(keepends=True)
    head = lines[: rows.endswith(".csv")]
    Path("stored").write_bytes(stored.read_bytes())
    assert load("stored").rows == 77
    run(head + lines[len(head) + 77 :], "--resume stored")
    run(lines, options + " -o whole")
    slack = 1e-9 if "--rule" in options else 0.05  # the adaptive rule may be retuned
    np.testing.assert_allclose(*(load(name).predict_proba("rows") for name in ("model", "whole")), atol=slack)


def test_rows_with_the_wrong_number_of_cells_stop_the_run_or_are_skipped(run):
    run([HEADER, *CSV], "--target y --bits 6 -o whole")
    lines = [HEADER, *CSV[:7], "yes,1\n", *CSV[7:150], "no,1,2,a,b\n", *CSV[150:]]
    assert "line 9" in run(lines, "--target y --bits 6", status=2).stderr
    assert "Skipped 2 bad lines" in run(lines, "--target y --bits 6 --skip-bad-lines").stderr
    assert weights() == weights("whole")


def test_a_table_stream_names_its_categories_and_invents_no_missing_values(run):
    run([HEADER, *CSV[:100]], "--target y")
    run([HEADER, *[line[:-2] + "z\n" for line in CSV[100:]]], "--resume model")
    assert {"c=a", "c=b", "c=z"} <= load("model").coefficients().keys()
    assert "some missing" not in CliRunner().invoke(fastlinear, ["inspect", "model"]).stdout


@pytest.mark.parametrize(
    "option",
    ["--weight a", "--drop a", "--categorical a", "--cross a,c", "--bits 7", "--classes no,yes,maybe"],
)
def test_options_that_a_resumed_model_would_ignore_are_refused(run, option):
    same = "--target y --bits 6 --drop b --categorical c --classes yes,no"
    run([HEADER, *CSV], same)
    run([HEADER, *CSV], same + " --resume model")
    assert option.split()[0] in run([HEADER, *CSV], option + " --resume model", status=2).stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
def test_a_model_never_gets_ahead_of_its_predictions_file(run):
    assert "/dev/full" in run(VW, "-p /dev/full", status=1).stderr
    assert not Path("model").exists()

    run([*VW[:77], "oops | f\n"], "-p predicted", status=2)
    Path("predicted").write_text("0.5\n")
    assert "has lost lines" in run(VW, "--resume model -p predicted", status=2).stderr


def test_rows_before_an_overflow_keep_their_predictions(run):
    lines = [*LIBSVM[:77], "1 1:1e100\n", "0 1:1e100\n", "1 1:1e100\n"]
    message = run(
        lines, "--loss squared --rule projected-gradient --batch-size 1 -p predicted", status=2
    ).stderr
    assert "overflows" in message and len(np.loadtxt("predicted")) == load("model").rows >= 77


def test_a_model_too_wide_for_memory_is_refused_after_saving(run, monkeypatch):
    monkeypatch.setattr("fastlinear.online.state.available_bytes", lambda: 10**9)
    Path("wide").write_text("1 200000000:1\n")
    assert "12.8 GB" in run(LIBSVM, "wide", status=1).stderr
    assert load("model").rows == 200


def test_a_batch_that_never_fills_draws_a_warning(run):
    assert "No batch has filled" in run(LIBSVM, "--batch-size 1000").stderr


def test_a_sorted_file_draws_a_warning(run):
    assert "sorted by label" in run(sorted(VW)).stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_slow_pipe_is_answered_at_once_and_a_killed_run_resumes(run, tmp_path, stop):
    run(VW, "-o whole")
    every = "0.05" if stop == signal.SIGKILL else "600"
    command = [sys.executable, "-m", "fastlinear", "online", "-", "-o", "model", "-p", "-"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    with subprocess.Popen([*command, "--checkpoint-every", every], text=True, **pipes) as process:
        try:
            for line in VW[:77]:
                process.stdin.write(line)
                process.stdin.flush()
                assert 0 < float(process.stdout.readline()) < 1
            deadline = time.monotonic() + 30
            while stop == signal.SIGKILL and not ((tmp_path / "model").exists() and load("model").rows == 77):
                assert time.monotonic() < deadline
                time.sleep(0.05)
            process.send_signal(stop)
            assert process.wait(30) == (-stop if stop == signal.SIGKILL else 128 + stop)
        finally:
            process.kill()
    run(VW[77:] if stop == signal.SIGINT else VW, "--resume model")
    assert weights() == weights("whole")
