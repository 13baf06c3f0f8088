"""A hook of MkDocs. It adds the files at the repository's root to the site, so that their links are checked too."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
# MkDocs would take README.md for the index.
ON_SITE = {
    "README.md": "overview.md",
    "CHANGELOG.md": "changelog.md",
    "SECURITY.md": "security.md",
    "LICENSE": "LICENSE.txt",
    "CITATION.cff": "CITATION.txt",
}


def on_files(files, config):
    for name, place in ON_SITE.items():
        files.append(File.generated(config, place, abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown, page, **_):
    """Links are written for the repository. On the site, the root and docs/ are one folder."""
    if page.file.src_uri in ON_SITE.values():
        return re.sub(r"(?<=\]\()(?:docs/)?([^)#]+)", lambda link: ON_SITE.get(link[1], link[1]), markdown)
    return re.sub(r"(?<=\]\()((?:\.\./)*)\.\./([A-Z][\w.]+)", lambda link: link[1] + ON_SITE[link[2]], markdown)
