#!/usr/bin/env bash
# Run `opt-prep select` as a Slurm job array. The script's arguments are the command's:
#
#     sbatch --array=1-100 pipelines/slurm_array.sbatch corpus/ --out /scratch/shards --k 5
#
# `opt-prep` must be on the PATH, and the inputs and --out on a file system that all nodes share.
# No task waits for another, and whichever ends last writes _SUCCESS. If any task fails, submit the same
# command again, with an array of any size: finished shards are kept. Check with `opt-prep verify`.
#
# Options given to sbatch override these. opt-prep runs one thread for each of --cpus-per-task.
#SBATCH --job-name=opt-prep
#SBATCH --array=0-7
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=04:00:00
# A preempted task goes back in the queue, and its log goes on where it stopped.
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=opt-prep-%A_%a.log
set -euo pipefail

id=${SLURM_ARRAY_TASK_ID:?submit this script with sbatch, as a job array}
first=$SLURM_ARRAY_TASK_MIN
last=$SLURM_ARRAY_TASK_MAX
count=$SLURM_ARRAY_TASK_COUNT
step=${SLURM_ARRAY_TASK_STEP:-1}

# Ranks count from 0 without gaps, whatever the array's ids: 1-100 and 10-50:10 both work.
# An uneven list such as 1,2,7 does not tell a task its place, and some ranks would never run.
if ((last - first != (count - 1) * step)); then
  echo "Error: the array's ids are not evenly spaced; give --array a range such as 1-$count" >&2
  exit 2
fi

# With exec, Slurm's SIGTERM reaches opt-prep itself.
exec opt-prep select "$@" --rank $(((id - first) / step)) --world-size "$count"
