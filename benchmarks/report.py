"""How long the page of `report` takes to open in Chromium, with 50 of PAN's pairs and with 5,000."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import opt_prep
from benchmarks.timing import print_table
from benchmarks.workloads import data_folder

_RUNS = 7


def main(folder: Path) -> None:
    opt_prep.select_files(data_folder() / "pan13", out=folder / "shards", passages=True)
    paths = {count: folder / f"{count}.html" for count in (50, 5000)}
    for count, path in paths.items():
        opt_prep.report(folder / "shards", out=path, top=count)
    seen: dict[int, list[tuple[float, float]]] = {count: [] for count in paths}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for count in list(paths) * _RUNS:
            page, started = browser.new_page(offline=True), time.perf_counter()
            page.goto(paths[count].as_uri(), wait_until="commit")
            page.wait_for_selector("#pairs li")
            listed = time.perf_counter() - started
            page.wait_for_load_state()
            seen[count].append((listed, time.perf_counter() - started))
            page.close()
    medians = {count: list(map(statistics.median, zip(*own, strict=True))) for count, own in seen.items()}
    rows = [
        {"pairs": f"{count:,}", "size": f"{paths[count].stat().st_size / 1e6:.1f} MB"}
        | {
            name: f"{own[at]:.2f} s ({own[at] / medians[50][at]:.1f})"
            for at, name in enumerate(("list shown", "all loaded"))
        }
        for count, own in medians.items()
    ]
    print_table("Opening a report", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
