"""The message of an Evict. Like those of waiting jobs, it is for people, and replay does not compare it."""

from tephra_events.model.decisions import Grounds
from tephra_events.model.quantity import format_amounts


def describe_eviction(rule: str, grounds: Grounds, for_job: str | None, *, whole_gang: bool) -> str:
    if for_job is None:
        pods = f"{grounds.pods_running} of the {grounds.pods_needed} pods that it needs"
        return (
            f"{'its gang' if whole_gang else 'its sub-group'} has run with only {pods} for longer than shortGangTimeout"
        )
    evicted = "evicted with its whole job" if whole_gang else "evicted"
    return f"{evicted} to free capacity for {for_job}: {_comparison(grounds)} ({rule})"


def _comparison(grounds: Grounds) -> str:
    if grounds.allocated:
        over = [name for name, amount in grounds.allocated.items() if amount > grounds.deserved[name]]
        allocated, deserved = (
            format_amounts({name: amounts[name] for name in over or amounts})
            for amounts in (grounds.allocated, grounds.deserved)
        )
        return f"the victim's queue uses {allocated} and deserves {deserved}"
    if grounds.share is not None and grounds.claimant_share is not None:
        theirs, ours = grounds.share, grounds.claimant_share
        return f"the victim's job has a share of {theirs:.3g}, and the preemptor will have {ours:.3g}"
    return f"the victim's job has priority {grounds.priority}, and the preemptor has {grounds.claimant_priority}"
