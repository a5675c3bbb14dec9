import csv
import io
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from shops import PENGUINS, SHARED_DATA, shoppers

from fastlinear import load, train
from fastlinear.cli import fastlinear


def run(line, *more, status=0):
    result = CliRunner().invoke(fastlinear, [*line.split(), *map(str, more)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PENGUINS, "penguins.csv")
    shoppers("bought").to_csv("shop.csv", index=False)
    train("shop.csv", "y").save("shop.model")


def test_train_prints_kinds_task_and_certificate_and_inspect_repeats_them():
    result = run("train penguins.csv --target SEX -o m --holdout 0.2")
    for expected in "category, 3 values", "male (positive)", "certified: relative gap", "Held out":
        assert expected in result.stdout
        assert expected in run("inspect m").stdout
    assert "Left out 11 rows" in result.stderr


def test_json_has_the_promised_fields():
    trained = strict_json(run("train shop.csv --target y -o m --json").stdout)
    assert (trained["rows"], trained["features"]) == (400, 5)
    assert list(trained["certificate"]) == ["primal", "dual", "gap", "relative_gap", "converged"]
    assert strict_json(run("inspect m --json").stdout) == load("m").summary
    assert {"rows", "log_loss", "accuracy", "auc"} <= set(
        strict_json(run("evaluate m shop.csv --json").stdout)
    )
    run("train shop.csv --target income -o m")
    assert {"rows", "rmse", "mae", "deviance"} <= set(strict_json(run("evaluate m shop.csv --json").stdout))


def test_an_undefined_metric_is_null():
    shoppers("bought").assign(y="no").to_csv("one.csv", index=False)
    assert strict_json(run("evaluate shop.model one.csv --json").stdout)["auc"] is None


def test_options_mean_what_they_do_in_python():
    run(
        "train shop.csv --target y -o m --bins age=4 --cross city,age --class-weight yes=2 --l1 1e-3 "
        "--l2 0.1 --no-intercept --non-negative income --penalty-factor city=2 --seed 3 --holdout 0.1"
    )
    expected = train(
        "shop.csv",
        "y",
        bins={"age": 4},
        crosses=[("city", "age")],
        class_weight={"yes": 2},
        l1=1e-3,
        l2=0.1,
        fit_intercept=False,
        positive=["income"],
        penalty_factor={"city": 2},
        random_state=3,
        holdout=0.1,
    )
    assert load("m").coefficients() == expected.coefficients()


def test_predict_writes_a_row_for_each_input_row_to_a_file_or_a_pipe():
    run("train penguins.csv --target species -o m")
    run("predict m penguins.csv -o out --keep species")
    text = run("predict m penguins.csv --keep species").stdout
    assert Path("out").read_text() == text
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len(rows) == 344
    assert sum(row["prediction"] == row["species"] for row in rows) > 335


def test_a_table_of_no_rows_gives_a_header():
    Path("none.csv").write_text("age,income,city\n")
    assert run("predict shop.model none.csv").stdout == '"prediction","probability_no","probability_yes"\n'


def test_an_empty_cell_is_flagged_and_counted():
    Path("holes.csv").write_text("y,a,b\n1,,2\n0,3,1\n1,5,4\n0,1,1\n")
    summary = strict_json(run("train holes.csv --target y -o m --json").stdout)
    assert [column["missing"] for column in summary["columns"]] == [1, 0]
    assert "a is missing" in load("m").coefficients()


def test_pictures_coefficients_and_onnx_are_written():
    run("evaluate shop.model shop.csv --plot quality.png")
    run("inspect shop.model --plot fit.svg --coefficients all.csv")
    run("export shop.model shop.onnx")
    assert Path("quality.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in Path("fit.svg").read_text()
    assert b"LabelEncoder" in Path("shop.onnx").read_bytes()
    written = {
        row["feature"]: float(row["coefficient"])
        for row in csv.DictReader(Path("all.csv").read_text().splitlines())
    }
    assert written == load("shop.model").coefficients()


def test_a_model_that_is_not_certified_is_saved_with_status_3():
    result = run("train shop.csv --target y -o m --solver sdca --max-passes 1 --tol 1e-12", status=3)
    assert "NOT certified" in result.stdout
    assert "Warning:" in result.stderr
    assert not load("m").certificate.converged


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train shop.csv --target y -o shop.csv", "also an input"),
        ("train *.csv --target y -o ./link", "also an input"),
        ("predict shop.model shop.csv -o shop.model", "also an input"),
        ("predict shop.model shop.csv -o link", "also an input"),
        ("export shop.model shop.model", "also an input"),
        ("inspect shop.model --coefficients shop.model", "also an input"),
        ("train shop.csv --target y -o m.png --plot m.png", "both be written"),
        ("train shop.csv --target y -o absent/m", "no folder absent"),
        ("train shop.csv --target y -o .", "is a folder"),
        ("train shop.csv --target y -o shop.model --plot p.docx", ".png"),
        ("train shop.csv --target z -o shop.model", "no column 'z'"),
        ("train shop.csv -o shop.model", "--target"),
        ("train absent.csv --target y -o shop.model", "absent.csv"),
        ("train shop.csv --target y -o shop.model --loss squared", "--loss logistic"),
        ("train shop.csv --target y -o shop.model --l2 much", "not a valid float"),
        ("predict shop.csv shop.model", "not a fastlinear model"),
        ("predict shop.model penguins.csv -o out.csv", "no column 'age'"),
        ("predict shop.model shop.csv -o out.xlsx", ".parquet"),
        ("train shop.csv --target age -o m --quantile 0.9", "without --loss quantile"),
        ("train shop.csv --target y -o m --seed -1", "--seed must be"),
        ("trian", "Did you mean 'train'"),
    ],
)
def test_bad_input_is_explained_and_changes_no_file(line, message):
    Path("link").symlink_to("shop.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(line, status=2)
    assert (message in result.stderr, result.stdout) == (True, ""), result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("line", "module", "extra"),
    [
        ("export shop.model m", "onnx", "onnx"),
        ("train shop.csv --target y -o m --plot p", "matplotlib", "plot"),
    ],
)
def test_a_missing_extra_is_one_line_before_any_work(line, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    (hint,) = run(line, status=2).stderr.splitlines()
    assert hint.endswith(f'pip install ".[{extra}]"')
    assert not Path("m").exists()


@pytest.mark.parametrize(
    ("text", "options", "place"),
    [("y,a\n2,1\n,2\n-1,3\n", "--target y", "line 4, column 'y': '-1'"), ("2 1:1\n\n-1 1:3\n", "", "line 3")],
)
def test_a_negative_count_is_placed(text, options, place):
    Path("rows").write_text(text)
    assert f"rows, {place}" in run(f"train rows -o m --loss poisson {options}", status=2).stderr


def test_a_table_is_never_scored_as_empty_libsvm_rows():
    Path("rows").write_text("+1 1:1\n-1 2:1\n")
    run("train rows -o m --class-weight +1=2")
    assert "shop.csv, line 1" in run("predict m shop.csv", status=2).stderr
    Path("unlabelled").write_text("1:1\n2:1\n")
    assert run("predict m unlabelled").stdout == run("predict m rows").stdout


def test_output_can_be_thrown_away():
    assert "certified" in run("train shop.csv --target y -o", os.devnull).stdout
    assert Path(os.devnull).is_char_device()


def test_names_cannot_command_the_terminal():
    shoppers("bought").rename(columns={"age": "[red]\x1b]0;x\x07age"}).to_csv("odd.csv", index=False)
    shown = run("train odd.csv --target y -o m").output + run("inspect m").output
    assert r"[red]\x1b]0;x\x07age" in shown
    assert not {"\x1b", "\x07"} & set(shown)


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the shared data")
def test_a9a_is_certified_and_accurate():
    trained = strict_json(run("train --json -o m", SHARED_DATA / "a9a.gz").stdout)
    assert (trained["rows"], trained["features"], trained["certificate"]["converged"]) == (32_561, 123, True)
    assert strict_json(run("evaluate --json m", SHARED_DATA / "a9a.t.gz").stdout)["accuracy"] >= 0.848


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "line", ["train shop.csv --target y -o", "export shop.model", "inspect shop.model --coefficients"]
)
def test_every_result_reports_a_full_disk(line):
    assert run(line, "/dev/full", status=1).stderr.endswith("Error: /dev/full: No space left on device.\n")
