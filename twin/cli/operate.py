"""The commands that query or control a running daemon."""

import getpass
from typing import TYPE_CHECKING, Any

from graphtsc.twin.cli import options as o

if TYPE_CHECKING:
    from graphtsc.adapters.sql.commands import Action


def send_command(
    action: Action, plan_id: int | None, arguments: dict[str, Any], expected_plan_id: int | None = None
) -> None:
    """`arguments` is the command's `locals()`."""
    from graphtsc.adapters.exporters.tables import sanitize_text

    with o.open_history(arguments) as history:
        who = arguments["who"] or getpass.getuser()
        result = history.send_command(action, who, arguments["why"], plan_id, expected_plan_id)
        record, text = {"action": action, "result": result}, sanitize_text(result)
        if action == "rollback" and plan_id is None and (rollback := history.describe_last_rollback()):
            record["restores"] = rollback["restores"]
            text += f"\nThis undoes plan {rollback['plan_id']}, and restores {rollback['restores']}."
    o.print_result(record, text, arguments["json"])


def hold(who: o.Who = None, why: o.Why = "", site: o.Site = None, db: o.Db = None, json: o.Json = False) -> None:
    """Keep the running plan, and make no new ones."""
    send_command("hold", None, locals())


def resume(who: o.Who = None, why: o.Why = "", site: o.Site = None, db: o.Db = None, json: o.Json = False) -> None:
    """Resume planning after a hold or a rollback."""
    send_command("resume", None, locals())


def status(run: o.Run = None, site: o.Site = None, db: o.Db = None, json: o.Json = False) -> None:
    """Show the twin's fit, faulty detectors and controllers, and what the daemon is waiting for."""
    from graphtsc.twin.console.views.status import format_status

    with o.open_history(locals()) as history:
        record = history.get_status(run)
        labels = history.get_signal_labels(record["run"]) if record.get("controllers") else {}
    o.print_result(record, format_status(record, labels), json)
