"""The HTML page of `report` and `explain`: one file that loads nothing else."""
