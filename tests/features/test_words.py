"""Text in any script is seen as text, and its words are features."""

from itertools import product

import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import RidgeClassifier

from fedpact.data.column_kinds import is_prose
from fedpact.data.extractors import FeatureKeys
from fedpact.features.extracting import extract
from fedpact.features.extractor import Extractor
from fedpact.features.words import words_in

# What stands between words, when, what, and two opinions.
LANGUAGES = {
    "Hindi": (" ", "आज कल रात", "दाल खीर रोटी", "मीठी फीकी"),
    "Tamil": (" ", "இன்று நேற்று காலை", "சோறு தோசை டீ", "சுவை மோசம்"),
    "Chinese": ("", "今天的 昨天的 中午的", "蛋糕 包子 烤鸭", "好吃 难吃"),
    "Japanese": ("", "今日の 昨日の 朝の", "ラーメンは 寿司は パンは", "おいしい まずい"),
    "Thai": ("", "วันนี้ เมื่อวาน ตอนเช้า", "ข้าวผัด ต้มยำ ส้มตำ", "อร่อยมาก แย่มาก"),
    "Korean": (" ", "오늘 어제 아침", "밥이 국이 김치가", "맛있어요 맛없어요"),
    "Arabic": (" ", "اليوم أمس صباحا", "الخبز الأرز الشاي", "لَذِيذ سَيِّئ"),
}


@pytest.mark.parametrize(("space", "when", "what", "opinions"), LANGUAGES.values(), ids=LANGUAGES)
def test_an_opinion_is_learned_and_found_in_new_sentences(space, when, what, opinions):
    texts = [space.join(words) for words in product(when.split(), what.split(), opinions.split())]
    assert is_prose(texts)
    assert not is_prose(what.split())
    features, labels = extract(FeatureKeys().for_text(), texts), np.arange(len(texts)) % 2
    assert RidgeClassifier().fit(features[:12], labels[:12]).score(features[12:], labels[12:]) == 1


@pytest.mark.parametrize(
    ("one", "other"), [("لَذِيـــذ", "لذيذ"), ("ﾗｰﾒﾝ", "ラーメン"), ("Cafe\u0301", "café"), ("می\u200cشود", "میشود")]
)
def test_a_word_is_the_same_however_it_is_encoded(one, other):
    assert words_in(one) == words_in(other) != []


def test_marks_stay_in_their_words():
    assert words_in("दाल, फीकी! 很好 ok👍") == ["दाल", "फीकी", "很", "好", "很好", "ok", "👍"]


def test_a_stored_model_keeps_its_features_and_english_has_the_same():
    texts = ["It's a top_10 café, No. 7!", "दाल बिल्कुल फीकी", "蛋糕好吃"]
    former = HashingVectorizer(n_features=1024, binary=True, dtype=np.float32).transform(texts).toarray()
    assert np.array_equal(extract(Extractor.model_validate_json('{"kind": "words"}'), texts), former)
    assert np.array_equal(extract(FeatureKeys().for_text(), texts[:1]), former[:1])
