"""The request of a command that reads either pairs or shards."""

import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from opt_prep.core.options import listed, same_as
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import Settings
from opt_prep.execution.run_options import RunOptions
from opt_prep.frontend.calls import Request, WithInputs

if TYPE_CHECKING:
    from opt_prep.results.results import Results


@dataclass(frozen=True, kw_only=True)
class PairsOrShardsRequest(Request, ReadOptions, Settings, WithInputs):
    jobs: int | None = same_as(RunOptions, "jobs")

    @functools.cached_property
    def runs(self) -> "list[Results]":
        """The inputs, if they are shards."""
        from opt_prep.results.results import results_among

        return results_among(listed(self.inputs))

    def settings(self) -> Settings:
        """For shards, their own with the given ones on top."""
        from opt_prep.matching.presets import with_files_read

        own = with_files_read(self.part(Settings))
        if not self.runs:
            return own
        stored = self.runs[0].shards.settings
        given = {name: getattr(own, name) for name in self.given & Settings.declared().keys()}
        given["ignore_text"] = (*stored.ignore_text, *own.ignore_text)
        return replace(stored, **given)
