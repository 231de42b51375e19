"""Whether there are the means for a run: money, an agent that is not paused, and disk."""

import shutil

from caduceus.daemon import turns
from caduceus.daemon.case import Case
from caduceus.faults import OutsideFault
from caduceus.model import Role
from caduceus.state.record import Debt, Note, Record
from caduceus.system import clock


def budget(case: Case) -> float | None:
    per_issue, per_day = case.repository.max_cost_per_issue_usd, case.config.max_cost_per_day_usd
    left = [per_issue - case.record.cost_usd] if per_issue else []
    return min([*left, per_day - case.daemon.shared.spent_today()] if per_day else left, default=None)


def unaffordable(case: Case, left: float | None) -> Record | None:
    if left is None or left > 0:
        return None
    record, cap = case.record, case.repository.max_cost_per_issue_usd
    if cap and record.cost_usd >= cap:
        reason = f"This issue has cost ${record.cost_usd:.2f}, which reaches its spending cap of ${cap:.2f}."
        note, until = Note(reason, "It goes on if the operator raises the cap.", "Raise max_cost_per_issue_usd."), None
        occasion = record.marker(f"cap {cap}")
    else:
        reason = f"Today's spending cap of ${case.config.max_cost_per_day_usd:.2f} is reached."
        note = Note(reason, "It goes on by itself after midnight, UTC.", "Or raise max_cost_per_day_usd.")
        until = (clock.now() // clock.DAY + 1) * clock.DAY
        occasion = f"cap {until}"
    return turns.hold(record.owing(Debt("alert", occasion, f"{reason} {note.advice}")), "budget", note, until)


def paused(case: Case, role: Role) -> Record | None:
    pause = case.daemon.shared.pause(role.agent)
    if pause is None or pause.until <= clock.now():
        return None
    note = Note(pause.failure.reason, "It is tried again by itself.", pause.failure.advice)
    return turns.hold(case.record, "provider", note, pause.until)


def check_disk(case: Case) -> None:
    floor = case.config.min_free_disk_mb
    for folder in filter(None, (case.config.state_dir, case.repository.workspace_base_dir)):
        if folder.exists() and shutil.disk_usage(folder).free < floor << 20:
            raise OutsideFault(f"Less than {floor} MB of disk is free.", f"Make room on the disk that holds {folder}.")
