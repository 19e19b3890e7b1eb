"""Marks the tests that take ten seconds or more and whose subject has quicker tests too. `pytest -m slow` runs them."""

from fnmatch import fnmatchcase

pytest_plugins = ["tests.generated_code"]

SLOW = (
    "test_a_page_is_right_and_fit_to_print?lectures.diagnosis?",
    "test_a_page_is_right_and_fit_to_print?lectures.correlation?",
    "test_a_page_is_right_and_fit_to_print?lectures.multiplicity?",
    "*berger-slides-diagnosis-n20-*",
    "*berger-slides-diagnosis-n80-40-*",
    "*berger-slides-correlation-right-haar?",
    "*berger-slides-multiplicity-ten-signals-ten-noise?",
    "*animal-counts-over-four-seasons?",
    "test_every_derivation_compiles_with_no_line_off_the_page",
    "test_all_the_markdown_renders_on_github_and_in_notebooks",
    "test_equivalent_questions_agree_or_are_both_refused?0?",
    "test_equivalent_questions_agree_or_are_both_refused?35?",
    "test_the_engines_agree_and_more_digits_only_refine",
    "test_a_part_that_may_be_empty_does_not_spoil_a_sum",
    "test_random_models_agree_with_brute_force?40?",
)


def pytest_itemcollected(item):
    if any(fnmatchcase(item.name, pattern) for pattern in SLOW):
        item.add_marker("slow")
