"""Under root, some of the other tests again as a user with no rights."""

import os
import subprocess
import sys
import tempfile

import pytest

from tests.support.helpers import PATIENCE, ROOT, program

CHOSEN = "slows_short or kills_at_once or single_file or time_limits or gpu_off or nothing_is_left"


def python_as_nobody():
    """Python or the checkout may be in root's home: it is then let past file permissions only."""
    nobody = [program("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    probe = ["-c", "import sys, pytest, luma_runtime; open(sys.argv[1]).close()", __file__]
    for right in ("-all", "+dac_read_search", "+dac_override"):
        # Through `env`, as setpriv keeps root's rights for the program that it starts itself.
        python = [*nobody, f"--inh-caps={right}", f"--ambient-caps={right}", "env", sys.executable]
        tried = subprocess.run([*python, *probe], capture_output=True, text=True)
        if not tried.returncode:
            return python
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    give_up(f"this container can't run Python as another user: {tried.stderr}")


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already run without privilege")
def test_limits_and_clean_up_need_no_privilege(monkeypatch):
    # Not under pytest's own temporary folder, which is private.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, monkeypatch.context() as patch:
        os.chmod(folder, 0o777)
        patch.chdir(folder)
        for name in ("HOME", "TMPDIR"):
            patch.setenv(name, folder)
        for name in [name for name in os.environ if name.startswith(("COVERAGE_", "PYTEST_"))]:
            patch.delenv(name)
        tests = [ROOT / "tests/supervisor" / name for name in ("test_limits.py", "test_ending.py")]
        options = ["-k", CHOSEN, "-p", "no:cacheprovider", "--basetemp", f"{folder}/t"]
        command = [*python_as_nobody(), "-m", "pytest", *tests, *options]
        done = subprocess.run(command, capture_output=True, text=True, timeout=10 * PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr
