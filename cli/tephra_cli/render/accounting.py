"""A bill as a table, as JSON or as CSV."""

from collections.abc import Iterator

from tephra_cli.output import Part, Table, note, print_answer, write_lines
from tephra_events.text import counted
from tephra_replay.accounting import Account, Bill, csv_lines


def print_bill(bill: Bill, output: str) -> None:
    if output == "csv":
        write_lines(csv_lines(bill))
    else:
        print_answer(output, bill, _table(bill))
    if pods := bill.unconfirmed_pods:
        note(f"this counts {counted(pods, 'pod')} whose bind is not confirmed yet; a refused bind is not billed")
    if any(not account.name for account in bill.accounts):
        note("some pods have no queue, because the history does not show their PodGroup")


def _table(bill: Bill) -> Iterator[Part]:
    period = f"from {bill.since} until {bill.until}"
    if not bill.accounts:
        yield f"Nothing was allocated {period}"
        return
    yield f"Resource-hours {period}"
    yield ""
    rows = [(bill.by.upper(), "RESOURCE", "ALLOCATED", "LOST")]
    for account in (*bill.accounts, Account("TOTAL", bill.total)):
        for usage in account.usage:
            resource = f"{usage.resource} ({usage.unit})" if usage.unit else usage.resource
            rows.append((account.name or "<none>", resource, f"{usage.held_hours:.2f}", f"{usage.lost_hours:.2f}"))
    used_width, lost_width = (max(len(row[column]) for row in rows) for column in (2, 3))
    yield Table([(*names, used.rjust(used_width), lost.rjust(lost_width)) for *names, used, lost in rows], indent="")
