"""`python -m fgbg_dask` is the `fgbg` command."""

from fgbg_dask.cli import main

main()
