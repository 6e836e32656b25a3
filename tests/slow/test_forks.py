import os
import subprocess
import sys

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")]


def test_a_thousand_children_forked_beside_working_threads_never_hang(tmp_path, pytestconfig):
    code = (
        f"from tests.forks import failed_children; print(failed_children(1000, {str(tmp_path)!r}))"
    )
    failed = subprocess.check_output([sys.executable, "-c", code], cwd=pytestconfig.rootpath)
    assert int(failed) == 0
