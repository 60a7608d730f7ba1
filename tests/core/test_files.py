from pathlib import Path

import pytest
from numba.core import caching

import redtab as rt
from redtab.core.files import save_files
from redtab.solver.compiled import kernel


def visible(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if p.name != ".redtab-files"}


def test_our_own_files_are_replaced_but_edited_ones_are_not(tmp_path):
    save_files(tmp_path, {"a": b"1", "b": b"1"})
    save_files(tmp_path, {"a": b"2", "b": b"2"})
    (tmp_path / "b").write_bytes(b"my notes")
    with pytest.raises(rt.InputError, match="edited"):
        save_files(tmp_path, {"a": b"3", "b": b"3"})
    assert visible(tmp_path) == {"a": b"2", "b": b"my notes"}


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_files_whole(tmp_path, monkeypatch, fault):
    save_files(tmp_path, {"a": b"old", "b": b"old"})
    write = Path.write_bytes

    def fail_on_second_file(path, content):
        if path.name.endswith(".b"):
            write(path, content[:1])
            raise fault
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", fail_on_second_file)
    with pytest.raises(type(fault)):
        save_files(tmp_path, {"a": b"new", "b": b"new"})
    assert visible(tmp_path) == {"a": b"old", "b": b"old"}


@pytest.mark.parametrize("method", ["ensure_cache_path", "save"])
def test_kernels_run_where_they_cannot_be_cached(monkeypatch, method):
    def fail(*_):
        raise OSError(28, "No space left on device")

    def doubled(number):
        return 2 * number

    owner = caching.IndexDataCacheFile if method == "save" else caching._CacheLocator
    monkeypatch.setattr(owner, method, fail)
    assert kernel(doubled)(21) == 42
