"""`junit.xml`: the gate as one test case, in the schema of Ant's JUnit task."""

from datetime import datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from attacker.audit.record import DATE_FORMAT
from attacker.audit.report.text import summary_lines
from attacker.audit.summary import Summary
from shared.terminal import printable

_TAGS = {"no_result": "error", "inconclusive": "error", "failed": "failure", None: "skipped"}


def render_junit(summary: Summary, seconds: float) -> str:
    """A missing or inconclusive result is an error. Without a threshold, the gate is skipped."""
    gate, name, time = summary.gate, f"dancin {summary.kind}", f"{seconds:.3f}"
    tag = _TAGS.get(gate.decision)
    counts = {"errors": tag == "error", "failures": tag == "failure", "skipped": tag == "skipped"}
    totals = {"tests": "1", **{key: str(int(count)) for key, count in counts.items()}, "time": time}
    details = "\n".join(map(_xml_text, summary_lines(summary)))
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", totals, name=name, package="dancin", id="0")
    suite.set("timestamp", datetime.strptime(summary.date, DATE_FORMAT).isoformat())
    suite.set("hostname", "localhost")  # What the schema asks for where the host is not told.
    SubElement(suite, "properties")
    measure = "flip rate" if summary.settings["audit"]["gate"] == "generator" else "gets through"
    case = SubElement(
        suite, "testcase", classname=f"dancin.{summary.kind}", name=measure, time=time
    )
    if tag == "skipped":
        SubElement(case, tag, message="No threshold was given.")
    elif tag:
        kind = "gate" if tag == "failure" else summary.status.replace("complete", "unconfirmed")
        SubElement(case, tag, type=kind, message=_xml_text(gate.sentence)).text = details
    SubElement(suite, "system-out").text = details
    SubElement(suite, "system-err")
    indent(suites)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(suites, encoding="unicode")}\n'


def _xml_text(text: str) -> str:
    """XML 1.0 has no way to write control characters, or these two non-characters."""
    return printable(text).replace("\ufffe", "").replace("\uffff", "")
