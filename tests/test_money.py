import string
from itertools import product

from fedpact.money import decimals_of

PROMISED = {
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
    3: "BHD IQD JOD KWD LYD OMR TND",
    4: "CLF UYW",
}


def test_no_code_has_other_decimals_than_stored_plans_and_offers_had():
    """If a new edition of ISO 4217 fails this, keep the old figure in `decimals_of`, or tell users of the change."""
    promised = {code: decimals for decimals, codes in PROMISED.items() for code in codes.split()}
    codes = map("".join, product(string.ascii_uppercase, repeat=3))
    assert {code: decimals_of(code) for code in codes if decimals_of(code) != 2} == promised
