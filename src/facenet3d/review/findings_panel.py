"""A scan's status and measures, beside its view."""

from nicegui import ui

from facenet3d.cohort.records import Record
from facenet3d.report.pages import KEY_MEASURES, digits_of, figure, shown_status

_ROWS = {"severity": "Severity, 0 to 100"} | KEY_MEASURES


def _value(record: Record, name: str) -> str:
    return figure(record["severity"] if name == "severity" else record["measures"][name], digits_of(name))


class FindingsPanel:
    """It is built once, and only its texts change."""

    def __init__(self) -> None:
        with ui.row().classes("items-center gap-2"):
            self.name, self.status = ui.label().classes("heading"), ui.label()
        self.reason = ui.label()

    def build_measures(self) -> None:
        self.cells = {}
        with ui.element().classes("figures") as self.table:
            for heading in ("", "Value", "90% interval"):
                ui.label(heading).classes("quiet")
            for name, heading in _ROWS.items():
                ui.label(heading)
                self.cells[name] = ui.label().props(f"data-measure={name}"), ui.label().classes("quiet")
        self.note = ui.label().classes("quiet")

    def show(self, record: Record, automatic: Record, decision: str | None) -> None:
        self.name.text, self.reason.text = record["scan"], record["reason"][:1].upper() + record["reason"][1:]
        self.reason.visible, self.table.visible = bool(record["reason"]), record["status"] != "failed"
        status = shown_status(record | {"workspace_decision": decision})
        self.status.classes(replace=f"status {status}").text = status
        for name, (value, interval) in self.cells.items():
            value.text = _value(record, name)
            value.classes(replace="font-semibold text-blue-800" if value.text != _value(automatic, name) else "")
            interval.text = " to ".join(figure(end, digits_of(name)) for end in record["intervals"].get(name, ()))
        notes = ["Deviations are positive toward the subject's left."] * self.table.visible
        if corrections := record.get("workspace_corrections"):
            notes.append(f"Corrected: {corrections}. Values in blue differ from the automatic ones.")
            unplaced = [name for name in ("cpl_r", "cpl_l") if record["landmarks"][name]["state"] == "absent"]
            if unplaced and record["cleft_type"] in ("unilateral", "bilateral"):
                notes.append(
                    f"For the cleft's width, choose {' and '.join(unplaced)} under Landmark and click the face."
                )
        self.note.text = " ".join(notes)
