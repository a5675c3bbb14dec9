import errno
import io
import json
import math
import os
import zipfile

import numpy as np
import pytest

from fastlinear.base.archive import DOCUMENT, atomic_write, read_archive, write_archive
from fastlinear.base.errors import ModelFileError

CONTENT = {"coef": np.arange(6.0).reshape(2, 3), "steps": [{"a/b": np.array(["é", "x"])}], "gap": math.inf}


@pytest.fixture
def path(tmp_path):
    write_archive(path := tmp_path / "a.model", "model", CONTENT)
    return path


def repack(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, data in members.items():
            archive.writestr(member, data)


def test_arrays_and_infinities_come_back_in_their_places(path):
    np.testing.assert_equal(read_archive(path, "model"), CONTENT)


def test_a_newer_file_says_so(path):
    repack(path, DOCUMENT, lambda text: json.dumps(json.loads(text) | {"format_version": 99}))
    with pytest.raises(ModelFileError, match=r"newer fastlinear, in format 99.*Upgrade"):
        read_archive(path, "model")


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_cut_file_is_damaged(path, share):
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(ModelFileError, match=r"a\.model is damaged"):
        read_archive(path, "model")


def test_no_changed_byte_alters_the_content_unnoticed(path):
    intact, refused = path.read_bytes(), 0
    for place in range(len(intact)):
        path.write_bytes(intact[:place] + bytes([intact[place] ^ 0x11]) + intact[place + 1 :])
        try:
            np.testing.assert_equal(read_archive(path, "model"), CONTENT)
        except ModelFileError:
            refused += 1
    assert refused > len(intact) / 2


def test_other_files_are_not_called_damaged(path, tmp_path):
    (table := tmp_path / "table.csv").write_text("a,b\n1,2\n")
    for file, kind in (table, "model"), (path, "checkpoint"):
        with pytest.raises(ModelFileError, match=f"is not a fastlinear {kind}"):
            read_archive(file, kind)


def test_pickles_false_shapes_and_bombs_are_refused(path):
    np.save(pickled := io.BytesIO(), np.array([{}]))
    header = {"descr": "<f8", "fortran_order": False, "shape": (2**40,)}
    np.lib.format.write_array_header_1_0(huge := io.BytesIO(), header)
    for data, cause in (
        (pickled.getvalue(), "declares"),
        (huge.getvalue(), "declares"),
        (bytes(2**27), "unpack"),
    ):
        repack(path, "coef.npy", lambda _, data=data: data)
        with pytest.raises(ModelFileError, match=cause):
            read_archive(path, "model")


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_write_leaves_the_earlier_file_and_no_draft(path, error):
    before = path.read_bytes()
    with pytest.raises(type(error)), atomic_write(path) as file:
        file.write(b"half")
        raise error
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_write_follows_links_and_keeps_permissions(path, tmp_path):
    path.chmod(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, b"new", 0o600)


def test_a_missing_folder_is_reported_under_the_name_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/a\.model"):
        write_archive(tmp_path / "absent" / "a.model", "model", {})
