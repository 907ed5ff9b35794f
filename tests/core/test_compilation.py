import importlib
import os
import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest

from pykir.core import cache_folders, runtime
from pykir.core.runtime import inner_kernel, kernel

FILES = {
    "numbers_": "from typing import NamedTuple\nSTEP = 1\n"
    "class Two(NamedTuple):\n    a: int\n    b: int\n",
    "callee": "from pykir.core.runtime import inner_kernel\nfrom numbers_ import STEP\n"
    "@inner_kernel\ndef inner(x):\n    return x + STEP\n",
    "caller": "from pykir.core.runtime import kernel\nfrom callee import inner\n"
    "from numbers_ import Two\n@kernel\ndef outer(two):\n    return 10 * inner(two.a)\n"
    "def loss(y, eta):\n    return inner(y), eta, 0.0\n",
}
posix = pytest.mark.skipif(sys.platform == "win32", reason="owners and modes of POSIX")


class Project:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache" / "pykir"
        for name, text in FILES.items():
            (folder / f"{name}.py").write_text(text)

    def edit(self, name, old, new):
        path = self.folder / f"{name}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def imported(self):
        for name in FILES:
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("caller")

    def run(self):
        """The result, and whether it came from the cache."""
        caller = self.imported()
        return caller.outer(caller.Two(1, 5)), bool(caller.outer.stats.cache_hits)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    numba.config.reload_config()
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    yield Project(tmp_path)
    monkeypatch.undo()
    numba.config.reload_config()


@pytest.mark.parametrize(
    ("edit", "after"),
    [
        (("callee", "x + STEP", "x + 2 * STEP"), (30, False)),
        (("numbers_", "STEP = 1", "STEP = 4"), (50, False)),
        (("numbers_", "a: int\n    b: int", "b: int\n    a: int"), (60, False)),
        (("callee", "@inner_kernel", "OTHER = 3  # no part of it\n@inner_kernel"), (20, True)),
    ],
)
def test_a_kernel_is_compiled_again_just_if_something_that_it_uses_has_changed(
    project, edit, after
):
    assert project.run() == (20, False)
    project.edit(*edit)
    assert project.run() == after
    assert project.run() == (after[0], True)
    assert len(list(project.cache.iterdir())) == 1


def test_a_row_loss_is_cached_likewise(project):
    compiled = [runtime._compiled(project.imported().loss) for _ in range(2)]
    project.edit("numbers_", "STEP = 1", "STEP = 4")
    compiled.append(runtime._compiled(project.imported().loss))
    assert [own.cache_hits for own in compiled] == [0, 1, 0]


@pytest.mark.parametrize("kept", [0, 40, -9])
def test_a_damaged_file_is_replaced(project, kept):
    project.run()
    (file,) = project.cache.iterdir()
    file.write_bytes(file.read_bytes()[:kept])
    assert [project.run(), project.run()] == [(20, False), (20, True)]


def test_the_temporary_folder_stands_in_for_one_that_cannot_be_made(project):
    project.cache.parent.write_text("a file")
    assert [project.run(), project.run()] == [(20, False), (20, True)]


def test_a_full_disk_only_costs_time(project, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", full)
    assert [project.run(), project.run()] == [(20, False), (20, False)]
    assert not list(project.cache.iterdir())


@posix
@pytest.mark.parametrize("what", ["folder", "file"])
@pytest.mark.parametrize("how", ["writable by all", "another's"])
def test_nothing_is_loaded_that_another_user_could_have_written(project, what, how):
    project.run()
    path = project.cache if what == "folder" else next(project.cache.iterdir())
    if how == "writable by all":
        path.chmod(0o777)
    elif os.geteuid():
        pytest.skip("only root can give a file away")
    else:
        os.chown(path, 54_321, -1)
    assert project.run() == (20, False)


@posix
def test_a_link_is_no_cache_folder(project):
    (project.folder / "temporary" / f"pykir-{os.geteuid()}").symlink_to(project.folder)
    chosen = str(project.cache.parent)
    assert list(cache_folders.cache_folders(chosen, create=True)) == [project.cache]


def arrays(like, n):
    return (
        np.zeros(n),
        np.zeros((n, 2, 3), np.int32),
        np.zeros(n, dtype=bool),
        np.ones((2, n), like.dtype),
        np.ones(n, np.bool_),
        np.full(n, -1),
        np.full((n, 2), np.nan),
        np.full(n, 2.7, dtype=np.uint8),
        np.full(n, ~np.uint64(0)),
        np.full(n, True),
        np.zeros_like(like),
        np.zeros_like(like.T, np.float64),
        np.zeros_like(like[:, ::2]),
        np.empty((0, n), np.uint64),
        np.empty_like(like[:0]),
    )


def test_new_arrays_are_numpys(project):
    compiled, like = kernel(arrays), np.arange(12, dtype=np.int16).reshape(3, 4)
    for n in (0, 1, 37):
        for ours, theirs in zip(compiled(like, n), arrays(like, n), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
            assert ours.flags.f_contiguous == theirs.flags.f_contiguous
    with pytest.raises(ValueError, match="negative"):
        compiled(like, -1)


def test_a_helper_is_compiled_once_whatever_constants_it_is_given(project):
    helper, doubled = inner_kernel(lambda x, y: x * y), kernel(lambda x: 2 * x)
    assert kernel(lambda x: helper(x, 2) + helper(x, 3) + doubled(x))(1) == 7
    assert (len(helper.signatures), len(doubled.signatures)) == (1, 0)
    assert doubled(4) == 8


def test_others_functions_can_use_what_was_compiled_for_ours(project):
    def total(x):
        return np.cumprod(x)[-1]

    values = np.arange(1, 5, dtype=np.uint16)
    assert kernel(total)(values) == numba.njit(total)(values) == 24


def test_a_kernel_can_be_sent_to_a_worker(project):
    assert pickle.loads(pickle.dumps(kernel(lambda x: x + 1)))(1) == 2


STAMPS = """
import pkgutil, pykir
from importlib import import_module
from pykir.core.compilation import Kernel
for found in pkgutil.walk_packages(pykir.__path__, "pykir."):
    if found.name.split(".")[1] not in ("__main__", "cli", "report"):
        for own in vars(import_module(found.name)).values():
            if isinstance(own, Kernel):
                print(own._cache._name_and_stamp((), own.targetctx))
"""


def test_every_kernel_has_the_same_stamp_in_another_process():
    """One that depended on an address, or on the order of a set, would be compiled in each run."""
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", STAMPS], env=os.environ | {"PYTHONHASHSEED": seed}
        ).splitlines()
        for seed in "12"
    )
    assert one == other and len(set(one)) > 30
