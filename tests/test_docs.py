import re
import shlex
import shutil

import pytest
from helpers import EXAMPLES, ROOT, blocks, cli, manual_pages, needs_a_shell, page_id

PAGES = [ROOT / "README.md", ROOT / "SECURITY.md", *sorted((ROOT / "docs").rglob("*.md"))]


# test_flower.py follows the pages that need several processes.
@pytest.mark.parametrize("page", [p for p in manual_pages() if not needs_a_shell(p)], ids=page_id)
@pytest.mark.slow
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {}
    for mark, name, language, code in blocks(page):
        if mark == "file":
            (tmp_path / name).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, names)
        elif language == "sh":
            for words in (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines()):
                if words[:1] == ["fedpact"]:
                    result = cli(*words[1:])
                    assert result.exit_code == 0, f"{words}: {result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
