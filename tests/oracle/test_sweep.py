from collections import Counter

from benchmarks.sweep import sweep


def test_the_engines_agree_and_more_digits_only_refine():
    results = list(sweep(300))
    assert [description for verdict, description in results if verdict == "WRONG"] == []
    assert Counter(verdict for verdict, _ in results)["agreed"] > 280
