import os
import subprocess
import sys

KERNEL = """
from redtab.solver.compiled import kernel
from other import scaled

@kernel
def outer(x):
    return scaled(x)

print(outer(7))
"""
HELPER = """
from redtab.solver.compiled import helper

@helper
def scaled(x):
    return {} * x
"""


def test_a_cached_kernel_follows_a_helper_in_another_file(tmp_path):
    def run(factor):
        (tmp_path / "other.py").write_text(HELPER.format(factor))
        command = [sys.executable, "-B", tmp_path / "main.py"]
        environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
        said = subprocess.check_output(command, env=environment, text=True)
        return int(said.split()[-1]), "data loaded" in said

    (tmp_path / "main.py").write_text(KERNEL)
    assert [run(2), run(2), run(3)] == [(14, False), (14, True), (21, False)]
