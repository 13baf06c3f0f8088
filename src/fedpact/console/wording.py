"""The labels of the console's fields, and the library's messages in those words."""

import re

from fedpact.report.rewording import PYTHON_NAME, QUOTED

# By the argument of a public function, or by a scenario's key.
LABELS = {
    "address": "Address that owners call",
    "anyway": "Go on despite the doubts",
    "code": "Code that you heard",
    "confirm": "Who read it out",
    "data": "Data file",
    "date_order": "Order of dates",
    "decimal": "Decimal mark",
    "encoding": "Encoding",
    "fixed_cost": "Cost of taking part",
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
PROPOSAL = "Read it as the check proposes"
_PAGES = {"account": "Account", "hub": "Hub", "invite": "Hub", "jobs": "Jobs", "node": "Node", "peers": "Peers"}
# Mends that a page offers in another way than by a field of that name.
_PHRASES = {
    r"""put \w+ = "[^\n]*" into the data set's description""": f"press “{PROPOSAL}”",
    r"give `decline=True`": "use “Decline”",
    r"`decline=True`": "“Decline”",
    r"Give `data_set=` one of": "Answer with one of",
    r"give `jobs\(\)` [0-9a-f]{8}[\w-]*": "read the job's page",
    r"the page that `jobs\(\)` [\w-]+ writes|`jobs\(\)` [0-9a-f]{8}[\w-]*": "the job's page",
    r"Give `node\(\)` the most ε .*?`no_limit=True`": "Set one on the page “Account”",
    r", or else give `no_limit=True`": "",
}
# A purpose is quoted at the end of its sentence, and may hold quotation marks of its own.
_PURPOSE = r"(?:purpose as|^Job \S+ is a .*?:) “(?s:.*)”"
_WORDS = re.compile(
    "|".join(
        [
            rf"{_PURPOSE}|{QUOTED}|“[^”]*”",
            *(f"(?P<phrase{place}>{phrase})" for place, phrase in enumerate(_PHRASES)),
            rf"(?P<verb>\b[Gg]ive )(?=`(?:{'|'.join(LABELS)})=True`)",
            rf"(?P<on>\bwith )(?=`(?:{'|'.join(_PAGES)})\(\)`)",
            PYTHON_NAME.pattern,
            r"(?<![\w./\\-])(?P<key>(?:training|publisher|market|privacy)\.(?!(?:csv|xlsx|crt|json|toml)\b)[a-z_]+)\b",
        ]
    )
)


def for_console(text: str) -> str:
    """What has no page or field is said to take a command, or the scenario's file. What a user wrote stays as it is."""
    return _WORDS.sub(_reword, text)


def _reword(match: re.Match[str]) -> str:
    for place, words in enumerate(_PHRASES.values()):
        if match[f"phrase{place}"]:
            return words
    if verb := match["verb"]:
        return "Tick " if verb.istitle() else "tick "
    if function := match["function"]:
        return f"the page “{_PAGES[function]}”" if function in _PAGES else f"the command “fedpact {function}”"
    if (name := match["argument"] or match["key"]) in LABELS:
        return f"“{LABELS[name]}”"
    if match["argument"]:
        return f"“--{name.replace('_', '-')}” on the command line"
    return f"the scenario file's “{name}”" if name else "on " if match["on"] else match[0]
