"""A report's figures as its page shows them, and as docs/auditing/report.md says to count them
from an export. It uses nothing of fuseone."""

import html
import json
import re
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import groupby
from statistics import median_low

VERDICTS = ["allow", "ask", "block", "skip", "park"]
# For each table of totals: how many cells name a row, and what the others count.
TABLES = {
    "runs": (2, ["runs", "started", *VERDICTS]),
    "blocks": (4, ["blocked", "would"]),
    "requests": (1, ["asked", "approve", "covered", "refuse", "expire", "withdraw", "waiting"]),
    "approvers": (2, ["approve", "refuse", "own", "median", "longest"]),
    "openers": (1, ["opened"]),
    "erased": (2, ["runs", "items"]),
    "spend": (2, ["cost", "estimated", "estimates", "unpriced"]),
    "summary": (1, ["total"]),
}
SETTLING = ("tool_answered", "model_proposed", "provider_failed", "outcome_unknown")
CHANGES = ("loaded", "proposed", "approved", "rejected", "approval_set")
INTERVENTIONS = ("run_resumed", "root_granted", "outcome_recorded", "correction")
READINGS = ("subject_exported", "list_opened", "content_searched", "policy_replayed")


def table(page, id):
    """The words of each cell of each row."""
    found = re.search(rf'<table id="{id}">.*?<tbody>(.*?)</tbody>', page, re.S)
    return [
        [
            " ".join(html.unescape(re.sub("<[^>]*>", "", cell)).split())
            for cell in re.findall("<td[^>]*>(.*?)</td>", row, re.S)
        ]
        for row in re.findall("<tr.*?</tr>", found[1] if found else "", re.S)
    ]


def _number(cell):
    """Money in millionths, and a wait in seconds."""
    if ":" in cell:
        return sum(int(part) * 60**power for power, part in enumerate(cell.split(":")[::-1]))
    return int(re.sub(r"[^-\d]", "", cell))


def shown(page):
    figures = {}
    for id, (width, measures) in TABLES.items():
        rows = table(page, id)
        if rows and rows[-1][0] == "Total":
            columns = zip(*(map(_number, row[width:]) for row in rows[:-1]), strict=True)
            assert list(map(sum, columns)) == list(map(_number, rows.pop()[1:])), id
        for row in rows:
            if id in ("approvers", "openers"):
                row[0] = row[0].split()[-1]  # the id beside the name
            for measure, cell in zip(measures, row[width:], strict=True):
                figures[id, *row[:width], measure] = _number(cell)
    return {key: figure for key, figure in figures.items() if figure}


def counted(lines):
    header = json.loads(next(lines := iter(lines)))
    start, end = header.get("start", ""), header.get("end", "9999")
    figures, waits = Counter(), defaultdict(list)
    steps = (line["body"] for line in map(json.loads, lines) if line["type"] == "step")
    for run, chain in groupby(steps, lambda step: step["run"]):
        chain = [step for step in chain if step["at"] < end]
        if chain and not (run == "$installation" and header.get("agents")):
            _count_chain(chain, [step for step in chain if step["at"] >= start], figures, waits)
    for who, each in waits.items():
        figures["approvers", *who, "median"] = median_low(each)
        figures["approvers", *who, "longest"] = max(each)
    for title, id, measures in [
        ("Runs", "runs", ["runs"]),
        ("Decisions", "runs", VERDICTS),
        ("Blocked", "blocks", ["blocked"]),
        ("Requests for approval", "requests", ["asked"]),
        ("Answers by approvers", "approvers", ["approve", "refuse"]),
        ("Openings of content", "openers", ["opened"]),
        ("Runs erased", "erased", ["runs"]),
        ("Spend", "spend", ["cost"]),
        ("Of which estimated", "spend", ["estimated"]),
    ]:
        parts = [n for key, n in figures.items() if key[0] == id and key[-1] in measures]
        figures["summary", title, "total"] = sum(parts)
    return {key: figure for key, figure in figures.items() if figure}


def _about(data):
    if "model" in data:
        return f"{data['provider']}/{data['model']}"
    return data.get("tool", "(undeclared tool)")


def _count_chain(chain, within, figures, waits):
    first, kinds = chain[0]["data"], Counter(step["kind"] for step in chain)
    agent, version = first.get("agent", "(the installation)"), first.get("policy", "")[:12]
    decided = {step["data"]["approval"] for step in chain if step["kind"] == "approval_decided"}
    held = kinds["legal_hold_placed"] - kinds["legal_hold_released"]
    figures["summary", "Legal holds in force at the end", "total"] += held
    active = any(step["kind"] in ("run_started", "gate_decided") for step in within)
    figures["runs", agent, version, "runs"] += active
    for step in within:
        kind, data = step["kind"], step["data"]
        if kind == "run_started":
            figures["runs", agent, version, "started"] += 1
        elif kind == "gate_decided":
            figures["runs", agent, version, data["verdict"]] += 1
            for each, measure in [
                (data, "blocked"),
                *((w, "would") for w in data.get("would", [])),
            ]:
                key = "blocks", agent, _about(data), each["rule"], each["code"], measure
                figures[key] += each["verdict"] == "block"
        elif kind == "approval_requested":
            figures["requests", agent, "asked"] += 1
            figures["requests", agent, "waiting"] += step["seq"] not in decided
        elif kind in ("approval_answered", "approval_decided"):
            answer = "covered" if "covered_by" in data else data.get("decision", "approve")
            figures["requests", agent, answer] += kind == "approval_decided"
            if answer in ("approve", "refuse"):
                who = step["actor"], ", ".join(data.get("groups", []))
                figures["approvers", *who, answer] += 1
                figures["approvers", *who, "own"] += data.get("self_approved", 0)
                at, asked = map(
                    datetime.fromisoformat, (step["at"], chain[data["approval"] - 1]["at"])
                )
                waits[who].append(max((at - asked) // timedelta(seconds=1), 0))
        elif kind == "content_opened":
            figures["openers", step["actor"], "opened"] += 1
        elif kind == "content_erased":
            figures["erased", agent, data["ground"], "items" if "ref" in data else "runs"] += 1
        elif kind.removeprefix("policy_") in CHANGES:
            figures["summary", "Policy changes", "total"] += 1
        elif kind in (*INTERVENTIONS, "halt_set", "halt_lifted") or (
            kind == "run_cancelled" and data["code"] == "cancelled"
        ):
            figures["summary", "Other interventions", "total"] += 1
        elif kind in READINGS or (
            kind == "export_made" and (data.get("content") or data.get("form") == "report")
        ):
            figures["summary", "Other readings of content", "total"] += 1
    # What the run had cost by the period's end, less what it had cost by its start.
    _add_spend(chain, agent, figures, 1)
    _add_spend(chain[: len(chain) - len(within)], agent, figures, -1)


def _add_spend(chain, agent, figures, sign):
    asked = {s["data"]["id"]: _about(s["data"]) for s in chain if s["kind"] == "gate_decided"}
    settling = [step for step in chain if step["kind"] in SETTLING]
    last = {step["data"]["id"]: step for step in settling}
    for step in settling:
        kind, data = step["kind"], step["data"]
        if step is last[data["id"]] or kind == "provider_failed":
            name = asked[data["id"]]
            if kind == "model_proposed":
                name = f"{data['provider']}/{data['served_model']}"
            cost, is_estimate = (
                data.get("cost_micros", 0),
                kind == SETTLING[3] or "estimated" in data,
            )
            amounts = cost, cost * is_estimate, is_estimate, data.get("unpriced", 0)
            for measure, amount in zip(TABLES["spend"][1], amounts, strict=True):
                figures["spend", agent, name, measure] += sign * amount
