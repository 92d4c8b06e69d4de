"""The request of a command that reads either pairs or shards."""

from dataclasses import dataclass, replace

from opt_prep.core.errors import UsageError
from opt_prep.core.options import listed, same_as
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import Settings
from opt_prep.execution.run_options import RunOptions
from opt_prep.frontend.calls import Request, WithInputs


@dataclass(frozen=True, kw_only=True)
class PairsOrShardsRequest(Request, ReadOptions, Settings, WithInputs):
    jobs: int | None = same_as(RunOptions, "jobs")

    def folders(self) -> list[str]:
        """The inputs, if they are shards."""
        from opt_prep.evaluation.stored import holds_shards

        inputs = listed(self.inputs)
        if 0 < len(folders := list(filter(holds_shards, inputs))) < len(inputs):
            raise UsageError(f"{folders[0]} holds shards, which cannot be read together with other inputs")
        return folders

    def settings(self) -> Settings:
        """For shards, their own with the given ones on top."""
        from opt_prep.matching.presets import with_files_read
        from opt_prep.shards.reading import open_shards

        own = with_files_read(self.part(Settings))
        if not (folders := self.folders()):
            return own
        stored = open_shards(folders[0]).settings
        given = {name: getattr(own, name) for name in self.given & Settings.declared().keys()}
        given["ignore_text"] = (*stored.ignore_text, *own.ignore_text)
        return replace(stored, **given)
