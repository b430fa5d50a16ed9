"""Shared GPUs as rows of a table."""

from collections.abc import Sequence

from tephra_events.model.describe import short_card
from tephra_replay.devices.cards import CardView
from tephra_replay.formatting import some

_FEW_PODS = 2


def card_rows(cards: Sequence[CardView], *, in_full: bool) -> list[tuple[str, ...]]:
    """The headings come first. The GPUs are of one cluster, and so have the same columns."""
    mig = any(card.mig for card in cards)
    rows = [
        (
            card.name if in_full else short_card(card.name),
            card.state,
            *card.cells().values(),
            *[card.mig_text] * mig,
            some(card.pods, len(card.pods) if in_full else _FEW_PODS),
        )
        for card in cards
    ]
    return [("GPU", "STATE", *cards[0].cells(), *["MIG"] * mig, "PODS"), *rows]
