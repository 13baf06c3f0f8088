"""Write docs/reference.md and docs/scenario.schema.json from the code: python tools/reference.py"""

import inspect
import json
from pathlib import Path

import typer

import fedpact
from fedpact import evolution, market, mechanisms, privacy, workers
from fedpact.cli.commands import app
from fedpact.scenario.schema import json_schema

DOCS = Path(__file__).parent.parent / "docs"
SECTIONS = {
    "PublisherSection": "[publisher]",
    "Accuracy": "[accuracy]",
    "Market": "[market]",
    "Owner": "[[market.owners]]",
    "OwnerBid": "[[market.bids]]",
    "Workers": "[workers]",
    "Privacy": "[privacy]",
    "Tier": "[[privacy.tiers]]",
    "Bound": "[privacy.bound]",
    "Training": "[training]",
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
                f"`{' '.join(filter(None, [p.opts[0], p.metavar]))}`",
                "required" if p.required else f"`{p.default}`" if p.default else "",
                p.help,
            ]
            for p in command.params
            if p.param_type_name == "option" and p.name not in ("as_json", "settings")
        ]
        yield f"### `{' '.join(['fedpact', name, *arguments])}`\n\n{command.help}\n" + (
            "\n" + table(["option", "default", "meaning"], options) if options else ""
        )


def call(function):
    signature = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "progress"]
    return f"`{function.__name__}{signature.replace(parameters=plain, return_annotation=signature.empty)}`"


def pages():
    schema, public = json_schema(), [getattr(fedpact, name) for name in fedpact.__all__]
    parts = [
        "# Reference\n\n`python tools/reference.py` makes this page from the code.\n",
        "## Scenario keys\n",
        keys(schema),
    ]
    for name, title in SECTIONS.items():
        parts += [f"### `{title}`\n", keys(schema["$defs"][name])]
    parts += [
        "## Commands\n\nA command with a result takes `--json`, and one with a scenario takes `--set KEY=VALUE`.\n",
        *commands(),
    ]
    parts += ["## Functions\n\nLong ones also take `progress`, a function of the task, the steps done and all steps.\n"]
    parts += [table(["function", "does"], [[call(f), inspect.getdoc(f)] for f in public if inspect.isfunction(f)])]
    parts += ["## Results\n\nThey are frozen. The JSON of a command has the same names.\n"]
    results = [kind for kind in public if hasattr(kind, "model_fields") and kind is not fedpact.Scenario]
    parts += [
        table(
            ["result", "fields"],
            [[f"`{kind.__name__}`", ", ".join(f"`{key}`" for key in kind.model_fields)] for kind in results],
        )
    ]
    parts += [
        "## Mechanisms, and the models on arrays\n\n"
        "Names that this page does not list are not public, and may change, but for\n"
        "`fedpact.flower.Paid`, `fedpact.workers.environment` and `fedpact.workers.deviation`.\n"
    ]
    modules = [
        [f"`{m.__name__}`", ", ".join(f"`{name}`" for name in m.__all__)]
        for m in (mechanisms, market, evolution, privacy, workers)
    ]
    parts += [table(["module", "names"], modules)]
    return {DOCS / "reference.md": "\n".join(parts), DOCS / "scenario.schema.json": json.dumps(schema, indent=1) + "\n"}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
