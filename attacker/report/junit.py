"""`junit.xml`: the gate as one test case, for CI systems."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from attacker.audit.rates import percent
from attacker.audit.summary import Summary
from shared.terminal import printable


def render_junit(summary: Summary) -> str:
    """An audit without a result is an error. Without a threshold, the gate is skipped."""
    gate, error = summary.gate, summary.status != "complete"
    failure, skipped = not error and gate.passed is False, gate.passed is None
    counts = {"tests": True, "errors": error, "failures": failure, "skipped": skipped}
    totals = {name: str(int(count)) for name, count in counts.items()}
    suites = Element("testsuites", totals)
    suite = SubElement(suites, "testsuite", totals, name="dancin audit")
    case = SubElement(suite, "testcase", classname="dancin.audit", name="flip rate")
    sentence = _xml_text(summary.sentence)
    if error:
        SubElement(case, "error", type=summary.status, message=sentence)
    elif gate.fail_above is None:
        SubElement(case, "skipped", message="No --fail-above was given.")
    elif failure:
        message = f"The flip rate is above {percent(gate.fail_above)}. {sentence}"
        SubElement(case, "failure", type="gate", message=message)
    SubElement(case, "system-out").text = "\n".join([sentence, *map(_xml_text, summary.warnings)])
    indent(suites)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(suites, encoding="unicode")}\n'


def _xml_text(text: str) -> str:
    """XML 1.0 has no way to write control characters, or these two non-characters."""
    return printable(text).replace("\ufffe", "").replace("\uffff", "")
