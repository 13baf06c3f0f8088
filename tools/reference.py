"""Write the generated pages of docs/reference/ from the code: python tools/reference.py"""

import dataclasses
import inspect
import json
import re
import textwrap
import typing
from pathlib import Path

import typer

import fedpact
from fedpact import events, evolution, market, mechanisms, privacy, workers
from fedpact.cli.commands import app
from fedpact.scenario.schema import json_schema

REFERENCE = Path(__file__).parent.parent / "docs/reference"
MADE = "`python tools/reference.py` makes this page from the code."
SECTIONS = {
    "PublisherSection": "[publisher]",
    "Accuracy": "[accuracy]",
    "Market": "[market]",
    "Owner": "[[market.owners]]",
    "EachMember": "[market.members]",
    "OwnerBid": "[[market.bids]]",
    "Workers": "[workers]",
    "Privacy": "[privacy]",
    "Tier": "[[privacy.tiers]]",
    "Bound": "[privacy.bound]",
    "Training": "[training]",
    "StudySection": "[study]",
    "Calibrating": "[calibration]",
    "Payments": "[payments]",
}


def table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join(
        "| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in line) + " |\n" for line in lines
    )


def keys(section):
    def default(key, about):
        return (
            "required"
            if key in section.get("required", ())
            else ""
            if about.get("default") is None
            else f"`{json.dumps(about['default'])}`"
        )

    described = ((key, about) for key, about in section["properties"].items() if "description" in about)
    return table(
        ["key", "default", "meaning"],
        [[f"`{key}`", default(key, about), about["description"]] for key, about in described],
    )


def commands():
    for name, command in sorted(typer.main.get_command(app).commands.items()):
        arguments = [p.metavar for p in command.params if p.param_type_name == "argument"]
        options = [
            [
                f"`{' '.join(filter(None, [p.opts[0], p.metavar]))}`".replace("|", "` or `"),
                "required" if p.required else f"`{p.default}`" if p.default else "",
                p.help,
            ]
            for p in command.params
            if p.param_type_name == "option" and not p.hidden and p.name not in ("as_json", "settings")
        ]
        yield f"## `{' '.join(['fedpact', name, *arguments])}`\n\n{command.help}\n" + (
            "\n" + table(["option", "default", "meaning"], options) if options else ""
        )


def sections_of(docstring):
    """Its text by the title of each section. That before the first has an empty title."""
    text, *rest = re.split(r"^(Args|Returns|Raises|Example):\n", docstring, flags=re.MULTILINE)
    return {"": text.strip()} | {
        t: textwrap.dedent(body).strip() for t, body in zip(rest[::2], rest[1::2], strict=True)
    }


def described(function, module):
    """A function's heading, what it does, its arguments, what it returns, and its example."""
    found, signature = sections_of(inspect.getdoc(function)), inspect.signature(function)
    meanings = dict(re.findall(r"^(\w+): (.*(?:\n .*)*)", found.get("Args", ""), re.MULTILINE))
    rows = [
        [
            f"`{name}{'=' * (p.kind is p.KEYWORD_ONLY)}`",
            "required" if p.default is p.empty else "" if p.default in (None, ()) else f"`{p.default!r}`",
            meanings.get(name, ""),
        ]
        for name, p in signature.parameters.items()
        if name != "progress"
    ]
    parts = [f"### `{module.__name__}.{function.__name__}`\n", f"{found['']}\n"]
    parts += [table(["argument", "default", "meaning"], rows)]
    if "Returns" in found:
        parts += [f"**Returns:** {found['Returns']}\n"]
    elif hasattr(signature.return_annotation, "model_fields"):
        parts += [f"**Returns:** `{signature.return_annotation.__name__}`.\n"]
    if "Raises" in found:
        parts += [f"**Raises:** {found['Raises']}\n"]
    # Indented, since the tests run the manual's fenced examples, and these need the reader's files.
    return "\n".join([*parts, textwrap.indent(found.get("Example", ""), "    ") + "\n"])


def functions(module):
    public = (getattr(module, name) for name in module.__all__)
    return [described(f, module) for f in public if inspect.isfunction(inspect.unwrap(f))]


def summary(kind):
    return inspect.getdoc(kind).partition("\n\n")[0]


def scenario_page(schema):
    parts = [
        "# Scenario keys\n",
        f"Every key of a [scenario](scenarios.md), by its section. {MADE}\n",
        "## At the top\n",
        keys(schema),
    ]
    # Sorted by SECTIONS, so that a section which it lacks is an error and is not left out.
    for name in sorted(schema["$defs"], key=list(SECTIONS).index):
        parts += [f"## `{SECTIONS[name]}`\n", keys(schema["$defs"][name])]
    return parts


def commands_page():
    return [
        "# Commands\n",
        f"A command with a result takes `--json`, and one with a scenario takes `--set KEY=VALUE`. {MADE}\n",
        *commands(),
    ]


def python_page():
    public = [getattr(fedpact, name) for name in fedpact.__all__]
    parts = [
        "# Python\n",
        f"Every public function, event and result. {MADE}\n",
        "## Functions\n",
        "An argument with `=` must be given by name. Long ones also take `progress=`, a function of the task's\n"
        "name, the steps done and all steps. Bad input raises an `InputError`, and other failures a `FedpactError`.\n",
        *functions(fedpact),
        "## Events\n",
        "A function that is given to [`listening`](#fedpactlistening) gets these, from `fedpact.events`.\n",
        table(
            ["event", "fields", "meaning"],
            [
                [f"`{kind.__name__}`", ", ".join(f"`{f.name}`" for f in dataclasses.fields(kind)), summary(kind)]
                for kind in typing.get_args(events.Event)
            ],
        ),
        "## Results\n",
        "They are frozen. The JSON of a command has the same names. Each also has `warnings`: the text of each\n"
        "`Warned` of the call that made it. Warnings may tell of private rows, so no stored result has them.\n\n"
        "A message names a function as `join()` and an argument as `data=`. The terminal shows those as\n"
        "`fedpact join` and `--data`, and JSON keeps Python's words.\n",
    ]
    results = [kind for kind in public if hasattr(kind, "model_fields") and kind is not fedpact.Scenario]
    parts += [
        table(
            ["result", "fields"],
            [
                [f"`{kind.__name__}`", ", ".join(f"`{key}`" for key in kind.model_fields if key != "warnings")]
                for kind in results
            ],
        )
    ]
    parts += [
        "## Mechanisms, and the models on arrays\n\n"
        "Names that this page does not list are not public, and may change, but for\n"
        "`fedpact.flower.Paid`, `fedpact.workers.environment` and `fedpact.workers.deviation`.\n"
    ]
    modules = (mechanisms, market, evolution, privacy, workers)
    names = [[f"`{m.__name__}`", ", ".join(f"`{name}`" for name in m.__all__)] for m in modules]
    parts += [table(["module", "names"], names), *(text for module in modules for text in functions(module))]
    return parts


def pages():
    schema = json_schema()
    made = {"scenario-keys.md": scenario_page(schema), "commands.md": commands_page(), "python.md": python_page()}
    texts = {name: "\n".join(parts) for name, parts in made.items()}
    texts["scenario.schema.json"] = json.dumps(schema, indent=1) + "\n"
    return {REFERENCE / name: text for name, text in texts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
