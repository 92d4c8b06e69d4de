"""`audit`."""

from typing import TYPE_CHECKING

from opt_prep.api.calls import library_call
from opt_prep.api.pairs_or_shards import PairsOrShardsRequest
from opt_prep.core.options import listed
from opt_prep.core.read_options import ReadOptions

if TYPE_CHECKING:
    from opt_prep.evaluation.audit.findings import Audit


@library_call(PairsOrShardsRequest)
def audit(request: PairsOrShardsRequest) -> "Audit":
    """Check pairs or shards for leaks between splits, conflicting labels, rare classes and shortcuts.

    The result is what `opt-prep audit --json` prints. A leak raises no error: see its `leak`.
    """
    from opt_prep.corpus.pool import document_pool
    from opt_prep.evaluation.audit.facts import facts_of_inputs, facts_of_shards
    from opt_prep.evaluation.audit.findings import audit_facts
    from opt_prep.execution.job import Job
    from opt_prep.pairing.discovery import open_inputs

    settings, notes = request.settings(), list[str]()
    with document_pool(settings, request.jobs) as pool:
        if folders := request.folders():
            return audit_facts(facts_of_shards(folders, pool, notes), notes)
        job = Job(open_inputs(listed(request.inputs), request.part(ReadOptions)), settings)
        return audit_facts(facts_of_inputs(job, pool, request.jobs), notes)
