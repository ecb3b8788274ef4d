import os

import pytest

from scrapy_beans.runtime.atomic_write import write_whole


def test_a_file_is_replaced_and_may_keep_its_mode(tmp_path):
    path = tmp_path / "shop.yaml"
    write_whole(path, b"old", keep_mode=True)
    path.chmod(0o600)
    write_whole(path, b"new", keep_mode=True)
    assert (path.read_bytes(), path.stat().st_mode & 0o777, os.listdir(tmp_path)) == (b"new", 0o600, ["shop.yaml"])


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def refuse(descriptor):
        raise OSError("the disk is full")

    path = tmp_path / "shop.yaml"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(OSError, match="the disk is full"):
        write_whole(path, b"new")
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"old", ["shop.yaml"])
