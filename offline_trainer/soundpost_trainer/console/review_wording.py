"""Changes and verdicts in an operator's words."""

import re
import time

from soundpost_trainer.console.rendering import Flash
from soundpost_trainer.console.wording import ATTENTION, CHANGE, Badge, capitalised, duration, sentence
from soundpost_trainer.fleet.changes.review import EVIDENCE_WITHIN_S
from soundpost_trainer.fleet.changes.verdicts import Case
from soundpost_trainer.fleet.registry.records import Change, Finding


def badge(case: Case) -> Badge:
    change = case.change
    if case.pending:
        return CHANGE["held"] if change.status == "held" else ATTENTION["awaiting review"]
    if case.word == "fault":
        return Badge("Called a fault", "alert", "bad")
    if case.word == "normal" and change.kind in ("merge", "limit"):
        return Badge("The new normal" if case.verdict else "Routine", "check", "good")
    if change.status == "collecting" and change.created < time.time() - EVIDENCE_WITHIN_S:
        return Badge("No evidence came", "dash")
    return Badge("Undecided", "dash") if change.status == "settled" else CHANGE[change.status]


def result(finding: Finding) -> Badge:
    if not finding.passed:
        return Badge("Failed", "cross", "bad")
    return Badge("Not tested", "dash") if finding.detail.startswith("not tested") else Badge("Passed", "check", "good")


def title(case: Case) -> str:
    change = case.change
    if change.kind == "enrolment":
        return "Its first model"
    text = re.sub(r"(?<=\d) (?=dB|k?Hz)", "\N{NO-BREAK SPACE}", change.summary or "a change of background")
    return f"{case.fault_name}: {text}" if case.fault_name else capitalised(text)


def outcome(change: Change) -> Flash:
    sensor = change.sensor
    match change.status, change.kind:
        case "applied", "fault":
            return Flash(f"Noted as a fault. {sensor} is offered a model that keeps this sound alerting.")
        case "settled", "fault" if change.consent:
            return Flash("Noted as a fault. The limit stays, so it alerts again the next time.")
        case "settled", "limit":
            return Flash(f"Accepted. The limit at {sensor} is now {duration(change.details['limits_s'][1], 1)}.")
        case "applied", "merge":
            return Flash(f"Accepted as the new normal at {sensor}.")
        case "applied", "teach":
            return Flash(f"Taught. {sensor} is offered the retrained model.")
        case "applied", "enrolment":
            return Flash(f"Accepted. {sensor} is offered this model.")
        case "applied", _:
            return Flash(f"Done. {sensor} is offered a model that will {change.summary}.")
        case "undone", _:
            return Flash(f"Undone. {sensor} is offered a model without it.")
        case "refused", "limit":
            return Flash("The limit is as it was.")
        case "refused", _:
            return Flash("Refused. It stays out of the model.")
        case (("collecting" | "queued"), _):
            return Flash("Noted. It takes effect once the sensor's evidence has arrived.")
        case "waiting", _:
            return Flash(f"Noted. It takes effect once {sensor} has a model here.")
    return Flash(sentence(f"it is not in the model: {change.reason}"), ok=False)
