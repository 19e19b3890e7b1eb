from collections import Counter

from benchmarks.sweep import AT_POINT, sweep


def test_the_engines_agree_and_more_digits_only_refine():
    results = list(sweep(80, seed=1, timeout=0.5, methods=(*AT_POINT, "quantile", "mean", "variance")))
    assert [description for verdict, description in results if verdict == "WRONG"] == []
    assert Counter(verdict for verdict, _ in results)["agreed"] > 50
