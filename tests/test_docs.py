import shlex
import shutil

import pytest
from helpers import EXAMPLES, blocks, cli, manual_pages, needs_a_shell, page_id


# flower/test_deployments.py follows the pages that need several processes.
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
