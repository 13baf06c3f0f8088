"""The words with which people and spreadsheets head a total or an average."""

import re

import numpy as np

from fedpact.arrays import Ints
from fedpact.tables.arrow import to_arrow, to_numpy
from fedpact.tables.stored import StoredColumn

_NEVER_A_NAME = (
    "(?:grand|sub|running)[ -]?totals?|sous-total|total général|total general|total geral|totale complessivo|subtotale"
    "|eindtotaal|subtotaal|gesamtsumme|gesamtergebnis|zwischensumme|teilergebnis|insgesamt|общий итог|итого|小計|小计"
    "|総計|总计|總計|合計|合计|소계|합계|총계"
)
_SUMS = (
    "totals?|totale|totali|totaal|totalt|totaux|totales|sum|suma|summa|summe|somme|somma|soma|gesamt|ergebnis|razem"
    "|ogółem|celkem|spolu|ukupno|összesen|yhteensä|i alt|toplam|jumlah|tổng|tổng cộng|всего|итог|сумма|всього|разом"
    "|σύνολο|المجموع|الإجمالي|مجموع|סה.כ|कुल|योग|รวม|計|overall|all|count|Σ"
)
_AVERAGES = (
    "averages?|avg|mean|median|mittelwert|durchschnitt|moyenne|médiane|media|média|mediana|promedio|gemiddelde"
    "|medel|gennemsnit|keskiarvo|średnia|průměr|átlag|ortalama|среднее|المتوسط|औसत|平均|平均值|平均値|평균|Ø"
    "|min|max|minimum|maximum|std|stdev|std. dev|standard deviation"
)
_LONGEST = 50  # characters: a sentence may begin with such a word
_LETTER = "[^ -@]"  # or anything else but digits and the signs around them
_ANY = f"{_NEVER_A_NAME}|{_SUMS}|{_AVERAGES}"
_AFTER = r"\.?\s*(?:$|[:：(\[=*\d]|(?:of|all|for|over|across)\s)"
# `North Total` is how a spreadsheet heads a group's subtotal. Both Python and Arrow read this pattern.
_SUMMARY = rf"^[*= -]*(?:{_ANY}){_AFTER}|^.{{1,40}} (?:{_NEVER_A_NAME}|totals?|average|ergebnis|summe)$|^totals? \S+$"


def summary_cells(column: StoredColumn) -> Ints:
    """The places of the cells that could head a total or an average. An ordinary row may have such a word too."""
    import pyarrow.compute as compute

    # Arrow compiles the long pattern anew for each call, which takes longer than reading a column of numbers.
    if column.texts is None or not compute.any(compute.match_substring_regex(column.texts, _LETTER)).as_py():
        return np.zeros(0, dtype=np.int64)
    rows = np.flatnonzero(to_numpy(compute.match_substring_regex(column.texts, _SUMMARY, ignore_case=True)))
    return rows[to_numpy(compute.utf8_length(column.texts.take(to_arrow(rows)))) <= _LONGEST]


def is_never_a_name(text: str) -> bool:
    """`Subtotal` is no firm and no category, as `Total` and `Average` can be."""
    return bool(re.match(f"(?:{_NEVER_A_NAME}){_AFTER}", text, re.IGNORECASE))


def is_average(text: str) -> bool:
    """Whether its row would be as large as an ordinary one."""
    return bool(re.search(rf"(?:^|\W)(?:{_AVERAGES})(?:$|\W)", text, re.IGNORECASE))
