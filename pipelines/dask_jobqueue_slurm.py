"""Run `opt-prep select` on Dask workers that dask-jobqueue starts as Slurm jobs.

    python pipelines/dask_jobqueue_slurm.py --nodes 20 --cores 16 -- corpus/ --out /scratch/shards --k 5

Needs the `dask` extra, and this environment, the inputs and --out on a file system that all nodes share.
The scheduler runs inside this process. Dask has no authentication unless you configure TLS, and whoever
reaches the scheduler can run code as you: choose the cluster's private network with --interface.
For PBS, SGE, LSF or HTCondor, replace SLURMCluster with dask-jobqueue's class for it.
"""

import argparse
import subprocess
import sys

from dask_jobqueue import SLURMCluster


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=4, help="Slurm jobs to submit, one worker each")
    parser.add_argument("--cores", type=int, default=4, help="cores of each; a core runs one rank at a time")
    parser.add_argument("--memory", default="8GB", help="memory of each")
    parser.add_argument("--walltime", default="04:00:00", help="time limit of each")
    parser.add_argument("--queue", help="the Slurm partition")
    parser.add_argument("--interface", help="the network interface to listen on, such as ib0")
    parser.add_argument("select", nargs="+", help="after '--': the arguments of opt-prep select")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    with SLURMCluster(
        job_name="opt-prep",
        queue=arguments.queue,
        cores=arguments.cores,
        # The kernels release the GIL, so one process uses all of a job's cores.
        processes=1,
        memory=arguments.memory,
        walltime=arguments.walltime,
        interface=arguments.interface,
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    ) as cluster:
        cluster.scale(jobs=arguments.nodes)
        # Work starts with the first worker, and others join in as Slurm starts them.
        command = [sys.executable, "-m", "opt_prep", "select", *arguments.select]
        return subprocess.run([*command, "--scheduler", cluster.scheduler_address], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
