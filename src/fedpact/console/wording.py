"""The labels of the console's fields, and the library's messages in those words."""

import re

from fedpact.report.rewording import PYTHON_NAME, QUOTED

# By the argument of a public function, or by a scenario's key.
LABELS = {
    "address": "Address that owners call",
    "anyway": "Go on despite the doubts",
    "capacity": "Most rows to use",
    "code": "Code that you heard",
    "confirm": "Who read it out",
    "data": "Data file",
    "data_set": "Data set",
    "date_order": "Order of dates",
    "decimal": "Decimal mark",
    "encoding": "Encoding",
    "fixed_cost": "Cost of taking part",
    "free": "Contract that will not go on",
    "ignore_columns": "Columns to leave out",
    "invitation": "Invitation",
    "leak_price": "Price for each unit of ε",
    "limit": "Lifetime limit on ε",
    "listen": "Address to listen on",
    "no_noise": "Take part with no guarantee of privacy",
    "person_column": "Column with a person's ID",
    "pick": "Line",
    "refuses": "Tiers that you refuse",
    "rows": "About how many rows",
    "run_code": "Run this code and these weights",
    "sheet": "Sheet",
    "unit_cost": "Cost of a row",
    "currency": "Currency",
    "market.appraisal": "ε of the appraisal",
    "market.owners": "Owners",
    "privacy.aggregation": "Who adds the noise",
    "privacy.leak_price": "Price for each unit of ε",
    "privacy.tiers": "Tiers on offer",
    "publisher.max_spend": "Spend at most",
    "publisher.name": "Your name",
    "publisher.purpose": "Purpose",
    "publisher.value": "Value",
    "training.label_column": "Column to predict",
    "training.metric": "Score",
    "training.read_as": "Read as",
    "training.task": "It holds",
}
LABELS |= {f"training.{key}": LABELS[key] for key in ("date_order", "decimal", "encoding", "person_column", "sheet")}
LABELS["training.ignore_columns"] = "left out"
_PAGES = {"account": "Account", "hub": "Hub", "invite": "Hub", "jobs": "Jobs", "node": "Node", "peers": "Peers"}
_KEYS = "|".join(re.escape(key) for key in LABELS if "." in key)
_WORDS = re.compile(
    rf"{QUOTED}|“[^”]*”|(?P<verb>\b[Gg]ive )(?=`[a-z_]+=True`)|{PYTHON_NAME.pattern}|(?<![\w.])(?P<key>{_KEYS})\b"
)


def for_console(text: str) -> str:
    """What has no page or field is named as a command, or stays as it is. So does what a user wrote."""
    return _WORDS.sub(_reword, text)


def _reword(match: re.Match[str]) -> str:
    if verb := match["verb"]:
        return "Tick " if verb.istitle() else "tick "
    if function := match["function"]:
        return f"the page “{_PAGES[function]}”" if function in _PAGES else f"the command “fedpact {function}”"
    if name := match["argument"] or match["key"]:
        return f"“{LABELS.get(name, '--' + name.replace('_', '-'))}”"
    return match[0]
