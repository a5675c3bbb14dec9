import csv
import gzip
import io
import json
import pickle
import random
import sys
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastlinear.base.errors import DataError, SettingsError
from fastlinear.readers.options import ReadOptions
from fastlinear.readers.tables import open_table

SHARED = Path(__file__).parents[3] / "shared" / "data"
CLEAN = 'y,city,note\n1,Oslo,"a, b"\n0,Bern,c\n1,Rome,\n'
COLUMNS = {"y": ["1", "0", "1"], "city": ["Oslo", "Bern", "Rome"], "note": ["a, b", "c", ""]}


def contents(data, names=tuple(COLUMNS), **options):
    table = open_table(data, ReadOptions(**options), expect=names[:1])
    batches = list(table.batches())
    return {
        name: [
            str("" if cell is None else cell).strip() for b in batches for cell in b.column(name).to_pylist()
        ]
        for name in names
    }


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final line end": CLEAN[:-1],
    "semicolons": "y;city;note\n1;Oslo;a, b\n0;Bern;c\n1;Rome;\n",
    "tabs": "y\tcity\tnote\n1\tOslo\ta, b\n0\tBern\tc\n1\tRome\t\n",
    "empty rows": "\n\n" + CLEAN.replace("0,", "\n,,\n  \n0,") + ",,\n\n",
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "two-row header": "outcome,about,about\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "header case": CLEAN.replace("y,city,note", "Y , CITY,Note "),
    "spaces after separators": 'y, city, note\n1, Oslo, "a, b"\n0, Bern, c\n1, Rome, \n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "all quoted": '"y","city","note"\n"1","Oslo","a, b"\n"","",""\n"0","Bern","c"\n"1","Rome",""\n',
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_of_a_file_hold_the_same_cells(saved, form):
    assert contents(saved(FORMS[form])) == COLUMNS


def test_lines_above_the_table_are_reported(saved):
    assert "'Sales, by city'" in open_table(saved(FORMS["title"])).notes[0]


def test_every_format_holds_the_same_cells(saved, tmp_path):
    columns = COLUMNS | {"y": [1, 0, 1]}
    lines = "".join(json.dumps(row) + "\n" for row in pa.table(columns).to_pylist())
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    files = (
        saved(lines, "t.jsonl"),
        saved(gzip.compress(lines.encode()), "t.JSONL.gz"),
        tmp_path / "t.parquet",
    )
    frames = pd.DataFrame(columns), pl.DataFrame(columns), pl.LazyFrame(columns), pa.table(columns), columns
    for data in *files, *frames:
        assert contents(data) == COLUMNS


def test_json_keys_and_types_may_change_late(saved):
    lines = '{"a": 1}\n' * 30_000 + '{"a": "x", "b": "01/02/2024"}\n'
    read = contents(saved(lines, "t.jsonl"), ("a", "b"))
    assert (read["a"][0], read["a"][-1], read["b"][0], read["b"][-1]) == ("1", "x", "", "01/02/2024")


def test_several_files_are_matched_by_name(saved, tmp_path):
    first, second = saved(CLEAN, "in/a.csv"), saved("NOTE;y;city\nz;0;Kyiv\n", "in/b.csv")
    saved("", "in/_SUCCESS")
    for data in [first, second], tmp_path / "in" / "*.csv", tmp_path / "in":
        assert contents(data)["city"] == ["Oslo", "Bern", "Rome", "Kyiv"]
    parts = pickle.loads(pickle.dumps(open_table([first, second]).split()))
    assert [part.count_rows() for part in parts] == [3, 1]
    with pytest.raises(DataError, match=r"c\.csv has no column 'city'"):
        contents([first, saved("y,note\n1,a\n", "c.csv")])


def test_names_and_paths_stay_text(saved):
    name = "a\"'); DROP TABLE t; --"
    saved("y\n0\n", "it's 1.csv")
    text = io.StringIO()
    csv.writer(text).writerows([["y", name], [1, 2]])
    assert contents(saved(text.getvalue(), "it's [1].csv"), ("y", name)) == {"y": ["1"], name: ["2"]}
    assert contents(saved(json.dumps({name: 2}), "it's [1].jsonl"), (name,)) == {name: ["2"]}


def test_a_file_without_a_header(saved):
    assert contents(saved("1,2\n3,4\n"), ("column1",)) == {"column1": ["2", "4"]}
    assert contents(saved("a,b\nc,d\n"), ("column0",), header=False) == {"column0": ["a", "c"]}
    assert open_table(saved("1,2\n3,4\n")).count_rows() == 2


def test_a_class_is_not_taken_for_the_header(saved):
    with pytest.raises(DataError, match="no column 'spam'"):
        contents(saved("label,text\nham,a\nspam,b\nspam,c\nspam,d\n"), ("spam",))


def test_quotes_between_tabs_do_not_swallow_rows(saved):
    assert contents(saved('y\tt\n1\t"open\n0\tplain\n1\tshut"\n'), ("t",)) == {
        "t": ['"open', "plain", 'shut"']
    }
    assert contents(saved('y\tt\n1\t"two\nlines"\n0\t"a ""b"""\n'), ("t",)) == {"t": ["two\nlines", 'a "b"']}


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared data")
@pytest.mark.parametrize(("name", "rows"), [("SMSSpamCollection", 5574), ("breast-cancer.txt", 699)])
def test_published_files_keep_every_row(name, rows):
    assert open_table(SHARED / name, expect=["column0"]).count_rows() == rows


def test_another_encoding_is_read_on_request(saved):
    text = "y,city\n1,Zürich\n"
    for encoding in "cp1252", "utf-16":
        path = saved(text.encode(encoding))
        with pytest.raises(DataError, match="pass its encoding"):
            contents(path, ("city",))
        assert contents(path, ("city",), encoding=encoding) == {"city": ["Zürich"]}


MANY = "y,a\n" + "".join(f"1,{row}\n" for row in range(50_000))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("y,a\n1,2\n\n1\n1,2\n", r"line 4: '1' has 1 cell"),
        ("y,a\n1,2\n1,2,3\n1,2\n", r"line 3: '1,2,3' has 3 cell"),
        ('y,a\n1,2\n1,"open\n1,2\n', "line 3: a quoted cell"),
        ("y,a,a\n1,2,3\n", "names 2 columns 'a'"),
        ("a,y\nx,1\nz,2\nTotal,3\n", "line 4, column 'a': 'Total' starts a row of totals"),
        (MANY + "1,2,3\n", "line 50002"),
        (MANY + '1,"open\n1,2\n', "line 50002"),
        (MANY.encode() + b"1,\xe9\n", "pass its encoding"),
        (gzip.compress(MANY.encode())[:-3000], "cut short"),
        (zstd.compress(MANY.encode())[:-3000], "cut short"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        ('{"y": 1}\n{"y": \n{"y": 2}\n', "line 2: .* is not a JSON object"),
        ("y,a\nu,b\ny,a\nv,c\n", "line 3.*a copy of the header"),
        ('{"y": 1, "a": 2}\n{"y": 0, "A": 1}\n', "key 'A' in two letter cases"),
        (b"PK\x03\x04", "workbook"),
    ],
    ids=range(16),
)
def test_a_broken_file_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(DataError, match=message):
        contents(saved(content), ("y",))


def test_an_untidy_line_far_down_neither_loses_nor_repeats_rows(saved):
    rows = [f"{row},{'x' * 40}\n" for row in range(150_000)]
    rows.insert(140_000, "   \n")
    table = open_table(saved("y,a\n" + "".join(rows)))
    read = np.concatenate([batch.column("y").cast("int64") for batch in table.batches(4096)])
    np.testing.assert_array_equal(read, np.arange(150_000))


@pytest.mark.parametrize("seed", range(25))
def test_what_a_csv_writer_writes_is_read_back(saved, seed):
    rng = random.Random(seed)
    end, text = rng.choice(["\n", "\r\n"]), io.StringIO()
    rows = [
        [str(row), *("".join(rng.choices('ab ,;"\n#é', k=rng.randrange(6))) for _ in "ab")]
        for row in range(30)
    ]
    text.write(rng.choice(["", end, f"Title{end}{end}", f'"A{end}title"{end}', f"It's 5\" wide{end}"]))
    writer = csv.writer(text, delimiter=rng.choice(",;|"), lineterminator=end)
    for row in ["y", "a", f"b{rng.choice(['', end])} c"], *rows:
        writer.writerow(row)
        text.write(end * (rng.random() < 0.1))
    read = contents(saved(text.getvalue()), ("y", "a", "b c"))
    assert list(zip(*read.values(), strict=True)) == [tuple(map(str.strip, row)) for row in rows]


def test_standard_input_is_a_table(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(CLEAN.encode()))))
    assert contents("-") == COLUMNS


def test_taken_rows_keep_their_line_numbers(saved):
    table = open_table(saved('y,a\n1,"two\nlines"\n\n2,b\n3,c\n')).take(np.array([False, True, True]))
    assert "line 5, column 'a': 'b' is odd" in str(next(table.batches()).fault("a", 0, "is odd"))


def test_pandas_columns_may_mix_types_and_have_any_name():
    frame = pd.DataFrame({0: [1, "a", None], "b": [1, 2, 3]}, index=[7, 8, 9])
    assert open_table(frame).columns == ["0", "b"]
    assert contents(frame, ("0",)) == {"0": ["1", "a", ""]}


def test_pandas_intervals_and_periods_are_labels():
    frame = pd.DataFrame({"a": pd.cut([1, 9], [0, 5]), "b": pd.period_range("2024-01", periods=2, freq="M")})
    assert contents(frame, ("a", "b")) == {"a": ["(0, 5]", ""], "b": ["2024-01", "2024-02"]}


def test_bad_sources_and_options_are_refused(tmp_path):
    with pytest.raises(DataError, match="No file matches"):
        open_table(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="not a table"):
        open_table(np.eye(2))
    for options in {"separator": "ab"}, {"encoding": "nonsense"}, {"decimal": ";"}, {"quote": "x"}:
        with pytest.raises(SettingsError, match=next(iter(options))):
            ReadOptions(**options)
