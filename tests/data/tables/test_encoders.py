import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from hetlab.data.tables.encoders import ENCODERS


def encoded(kind, seen, new=None):
    fit, apply = ENCODERS[kind]
    result = apply(np.array(seen if new is None else new), fit(np.array(seen)))
    return result if isinstance(result, np.ndarray) else result.toarray()


def test_an_outlier_does_not_flatten_the_other_numbers():
    x = encoded("numeric", [*range(100), 1e12])[:, 0]
    assert (np.diff(x) > 0).all()
    assert 0.5 < x[:100].std() < 1.5
    assert x[-1] <= 10


def test_a_mostly_zero_column_keeps_its_signal():
    x = encoded("numeric", [0.0] * 99 + [5000.0])[:, 0]
    assert x[0] == 0
    assert 0.5 < x[-1] < 2


def test_missing_numbers_are_marked_only_if_training_had_some():
    assert encoded("numeric", [1, np.nan, 3], [2, np.nan]).tolist() == [[0, 0], [0, 1]]
    assert encoded("numeric", [1.0, 3.0], [np.nan]).tolist() == [[0]]
    assert encoded("numeric", [np.nan], [4.0]).tolist() == [[0, 0]]


def test_dates_a_week_apart_share_their_weekday():
    x = encoded("datetime", np.arange(400.0) * 86400)
    assert x.shape[1] == 5
    np.testing.assert_allclose(x[0, [2, 4]], x[7, [2, 4]], atol=1e-9)
    assert not np.allclose(x[0, [2, 4]], x[3, [2, 4]])


def test_unseen_categories_use_only_a_column_that_training_used():
    common = ["a", "b"] * 50
    assert encoded("categorical", common, ["A", "new"]).tolist() == [[1, 0], [0, 0]]
    assert encoded("categorical", [*common, "rare"], ["new", "rare"]).tolist() == [[0, 0, 1]] * 2


def test_category_spellings():
    x = encoded("categorical", ["1", "1.0", "New York", "new\u00a0york", "01"])
    assert x.argmax(1).tolist() == [1, 1, 2, 2, 0]


def test_text_is_tfidf():
    texts = ["red red apple", "Green apple pie", "", "red pie"]
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(texts).toarray()
    np.testing.assert_allclose(encoded("text", texts), expected)


def test_text_without_spaces_or_without_words():
    x = encoded("text", ["红苹果", "绿苹果", "汽车"])
    assert x[0] @ x[1] > 0 == x[0] @ x[2]
    assert encoded("text", ["", "!"]).tolist() == [[0], [0]]
