import openpyxl
import pydantic
import pytest
from helpers import EXAMPLES, cli, cli_json

import fedpact
from fedpact.tables import read_text

MARKET = EXAMPLES / "market.toml"
CLEAN = "name,unit_cost,fixed_cost,capacity\nGenève,0.25,1200.5,2500\n007,0.3,,\nNA,1.5,40,12000\n"
OWNERS = [("Genève", 0.25, 1200.5, 2500), ("007", 0.3, 0, None), ("NA", 1.5, 40, 12000)]


def owners_in(path, currency="USD"):
    scenario = fedpact.load(MARKET, {"market.roster": str(path), "currency": currency})
    return [(o.name, o.unit_cost, o.fixed_cost, o.capacity) for o in scenario.market.owners]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Owners, 2026\n\n;Name;Unit Cost (€);FIXED COST;capacity;notes\n0;Genève;0,25 €;1.200,50 €;2.500;x\n"
        ";;;;;\n1;007;0,30 €;;;\n2;NA;1,50 €;40;12 000;\n",
        'name, unit_cost, fixed_cost, capacity\nGenève, $0.25, "$1,200.50", "2,500"\n007, $0.30\nNA,1.5,40,"12,000"',
    ],
)
def test_rosters_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "r.csv").write_bytes(text.encode(encoding))
    assert owners_in(tmp_path / "r.csv", "EUR" if "€" in text else "USD") == OWNERS


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in [["Owners"], [], ["Name", "Unit cost", "Fixed cost", "Capacity"], *OWNERS]:
        sheet.append(row)
    book.save(tmp_path / "r.xlsx")
    assert owners_in(tmp_path / "r.xlsx") == OWNERS


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('name,unit_cost\nA,"1,234"\nB,2', ["row 2, column unit_cost", "1.234 or 1234"]),
        ("name;unit_cost\nA;2\nB;1.234", ["row 3, column unit_cost", "1.234 or 1234"]),
        ("name,unit_cost\nA,1\nTotal,1", ["row 3", "Remove that row"]),
        ("name,unit_cost\nA,1\nA,2", ["row 3", "also in row 2"]),
        ("name,unit_cost\nA,1\nB,-2", ["row 3", "unit_cost", "above 0"]),
        ("name,unit_cost,capacity\nA,1,nan", ["row 2", "capacity", "finite"]),
        ("name,unit_cost,capacity\nA,1,inf", ["row 2", "capacity", "finite"]),
        ("name,unit_cost\nA,1\nB,", ["row 3", "unit_cost"]),
        ("name,unit_cost\nA,0,25", ["row 2", "more cells"]),
        ("name,unit_cost,capacty\nA,1,5", ["'capacty'", "'capacity'"]),
        ("who,unit_cost\nA,1", ["no column 'name'"]),
        ("name,unit_cost\n", ["no rows"]),
    ],
)
def test_bad_rosters_name_the_cell(tmp_path, text, words):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(fedpact.InputError) as error:
        owners_in(tmp_path / "r.csv")
    assert all(word in str(error.value) for word in ["r.csv", *words])


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("publisher.value=-1", ["publisher.value", "above 0"]),
        ("publisher.value=nan", ["publisher.value", "finite"]),
        ("publisher.max_budget=inf", ["publisher.max_budget", "finite"]),
        ("publisher.value=true", ["publisher.value", "Give a number"]),
        ("accuracy.exponent=0", ["accuracy.exponent", "above 0"]),
        ("accuracy.beta=1", ["Remove beta"]),
        ("publisher.valeu=3", ["publisher.valeu", "'value'"]),
        ("trainig.rounds=3", ["trainig", "'training'"]),
        ("market.rooster=x", ["'roster'"]),
        ("privacy.tiers.open.sgima=3", ["privacy.tiers.open.sgima", "'sigma'"]),
        ("privacy.tiers.open.sigma=1", ["privacy.tiers.open", "exactly one"]),
        ("privacy.tiers.1.name=open", ["'open' 2 times"]),
        ("privacy.tiers.opne.cost=1", ["'open'"]),
        ("privacy.unit=records", ["'record'"]),
        ("market.owners.Lakeside Labs.unit_cost=0", ["market.owners.Lakeside Labs.unit_cost", "above 0"]),
        ('market.owners.0.name="a\\u001b[2J"', ["control character"]),
        ("market.roster=gone.csv", ["gone.csv", "Check the path"]),
        ("training.rounds=2.5", ["whole number"]),
        ("currency=dollars", ["three-letter"]),
        ("format=3", ["Upgrade"]),
    ],
)
def test_bad_keys_exit_2_with_the_file_the_key_and_the_mend(setting, words):
    result = cli("plan", EXAMPLES / "consortium.toml", "--set", setting)
    assert (result.exit_code, result.stdout) == (2, "")
    assert all(word in result.stderr for word in ["consortium.toml", *words]), result.stderr
    assert "\x1b" not in result.stderr


def test_broken_and_missing_files(tmp_path):
    (tmp_path / "s.toml").write_text("[publisher]\nvalue = = 3")
    for name, word in [("s.toml", "line 2"), ("gone.toml", "Check the path")]:
        result = cli("plan", tmp_path / name)
        assert result.exit_code == 2
        assert name in result.stderr
        assert word in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_scenario_saved_by_notepad(tmp_path, encoding):
    text = MARKET.read_text().replace("North", "Genève").replace("\n", "\r\n")
    (tmp_path / "s.toml").write_bytes(text.encode(encoding))
    assert fedpact.load(tmp_path / "s.toml").market.owners[0].name == "Genève"


def test_set_reaches_an_owner_in_a_roster():
    plan = cli_json("plan", EXAMPLES / "consortium.toml", "--set", "market.owners.Hôpital Nord.capacity=100",
                    "--set", "market.owners.0.fixed_cost=0", "--set", "privacy=")  # fmt: skip
    assert plan["market"]["owners"][0]["samples"] == 100
    assert plan["privacy"] is None


def test_a_scenario_built_in_python_is_validated_and_frozen():
    sections = fedpact.load(MARKET).model_dump(exclude_unset=True)
    scenario = fedpact.Scenario(**sections)
    assert fedpact.plan(scenario) == fedpact.plan(MARKET)
    with pytest.raises(pydantic.ValidationError):
        scenario.publisher.value = 1
    with pytest.raises(fedpact.InputError, match="Did you mean 'seed'"):
        fedpact.Scenario(**sections, sead=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["Acme™", "€ Bank", "½§¶©®", "name\nHospital™ North\n" * 400, ""])
def test_unusual_signs_do_not_sway_the_encoding(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file") == text
