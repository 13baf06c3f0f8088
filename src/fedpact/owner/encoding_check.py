"""Tell an owner that its file is not in the encoding in which it is read. Nothing here changes how it is read."""

from collections.abc import Iterable

from fedpact.tables import Table, read_bytes

_COMMON = {
    "utf-8": "UTF-8",
    **{f"cp{page}": f"Windows-{page}" for page in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257)},
    **{
        "cp932": "Shift JIS",
        "gbk": "GBK",
        "cp949": "EUC-KR",
        "cp950": "Big5",
        "mac-roman": "Mac Roman",
        "cp850": "DOS",
    },
}


def encoding_advice(table: Table, names: Iterable[str]) -> str | None:
    """The cause and the mend, if its bytes show another encoding. `names` are the categories and the classes."""
    if not table.encoding or (content := read_bytes(table.path)).isascii():
        return None
    fits = _decodes(content, table.encoding)
    if fits and table.encoding.lower().startswith("utf"):
        return None
    if _decodes(content, "utf-8"):
        return (
            f"{table.path} is text in UTF-8, but is read as {table.encoding}, which garbles its letters. Give "
            "`encoding=` utf-8."
        )
    telling = [name for name in names if not name.isascii()]
    known = {encoding: _found(telling, content, encoding) for encoding in (table.encoding, *_COMMON)}
    likely = max(known, key=known.__getitem__)
    if fits and likely == table.encoding:
        return None
    if likely == table.encoding:  # no name tells
        likely, seems = "cp1252", "Excel saves CSV in another, such as Windows-1252"
    else:
        seems = f"It seems to be in {_COMMON[likely]}"
    return (
        f"{table.path} is read as {_COMMON.get(table.encoding, table.encoding)}, but is not all in that encoding. "
        f'{seems}. Save it as UTF-8 (in Excel, "CSV UTF-8") or as .xlsx. Or give `encoding=` {likely} to '
        "`check()` and `bid()`."
    )


def _decodes(content: bytes, encoding: str) -> bool:
    try:
        content.decode(encoding)
    except UnicodeError:
        return False
    return True


def _found(names: list[str], content: bytes, encoding: str) -> int:
    """How many of the names the file has, as that encoding writes them."""
    written = ((name, name.encode(encoding, "ignore")) for name in names)
    return sum(spelled in content for name, spelled in written if spelled.decode(encoding) == name)
