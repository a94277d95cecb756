import shutil
import subprocess
import sys
from pathlib import Path

import fgbg_dask

IMPORT = "from fgbg_dask.kernels.compile import inner, kernel\n"
USER = "from fgbg_dask.kernels.step import step\n@kernel\ndef user(): return step()\n"
RUN = "from fgbg_dask.kernels.user import user; print(user(), len(user.stats.cache_hits))"


def test_the_cache_is_used_until_a_step_in_another_file_changes(tmp_path):
    unwanted = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fgbg_dask.__file__).parent, tmp_path / "fgbg_dask", ignore=unwanted)
    (tmp_path / "fgbg_dask/kernels/user.py").write_text(IMPORT + USER)

    def value_and_hits(value):
        step = f"@inner\ndef step(): return {value}\n"
        (tmp_path / "fgbg_dask/kernels/step.py").write_text(IMPORT + step)
        return subprocess.check_output([sys.executable, "-c", RUN], cwd=tmp_path, text=True).split()

    assert [value_and_hits(value) for value in (1, 1, 22)] == [["1", "0"], ["1", "1"], ["22", "0"]]
