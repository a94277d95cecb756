"""Analyse an archive's footage again on a cluster, into a new archive.

    python workflows/reprocess.py cameras.toml NEW_ARCHIVE --scheduler tcp://head:8786
    python workflows/reprocess.py cameras.toml NEW_ARCHIVE --queue batch --jobs 20

With --queue it asks SLURM for workers through dask-jobqueue (the `slurm` extra), and asks again as
their wall time runs out. Footage and archive must be on paths or S3 URLs that every worker sees.
Stop it at any time: the same command carries on.
"""

import sys
from contextlib import ExitStack
from typing import Any

import click

import fgbg_dask


def slurm_cluster(queue: str, cores: int, memory_gb: int, hours: int, interface: str) -> Any:
    """One single-threaded worker for each core of a job."""
    from dask_jobqueue import SLURMCluster

    return SLURMCluster(
        queue=queue,
        cores=cores,
        processes=cores,
        memory=f"{cores * memory_gb}GB",
        walltime=f"{hours}:00:00",
        interface=interface,
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        job_script_prologue=[
            # Dask's default returns each freed frame to the system, which slows decoding.
            "export MALLOC_TRIM_THRESHOLD_=67108864 MALLOC_MMAP_THRESHOLD_=33554432",
        ],
    )


@click.command(help=__doc__)
@click.argument("cameras")
@click.argument("archive")
@click.option("--scheduler", help="The address of a running scheduler.")
@click.option("--queue", help="The SLURM partition.")
@click.option("--jobs", default=10, help="SLURM jobs at a time.")
@click.option("--cores", default=8, help="Cores of each job.")
@click.option("--memory-gb", default=4, help="For each core: see `fgbg batch --dry-run`.")
@click.option("--hours", default=4, help="Wall time of each job.")
@click.option("--interface", help="The cluster's private network, such as ib0.")
@click.option("--show-job", is_flag=True, help="Print the job script, and submit nothing.")
def main(
    cameras: str, archive: str, scheduler: str, jobs: int, show_job: bool, **slurm: Any
) -> None:
    if bool(scheduler) == bool(slurm["queue"]):
        raise click.UsageError("give either --scheduler or --queue.")
    if slurm["queue"] and not slurm["interface"]:
        raise click.UsageError("give --interface: whoever reaches a scheduler can run code on it.")
    with ExitStack() as stack:
        if not scheduler:
            cluster = stack.enter_context(slurm_cluster(**slurm))
            if show_job:
                print(cluster.job_script())
                return
            cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)
            scheduler = cluster.scheduler_address
        try:
            outcome = fgbg_dask.run_batch(cameras, archive, scheduler=scheduler, progress=True)
        except fgbg_dask.FgbgError as error:
            raise click.ClickException(str(error)) from None
    print(outcome)
    sys.exit(outcome.exit_status)


if __name__ == "__main__":
    main()
