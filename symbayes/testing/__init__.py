"""What other packages' test suites import. Plain functions, which work under pytest and without it."""

from symbayes.testing.accuracy import Measurement, assert_accurate
from symbayes.testing.domains import Range
from symbayes.testing.draws import DrawsReport, assert_draws, check_draws
from symbayes.testing.search import Audit, audit
from symbayes.testing.tables import Row, Table, make_table, read_table

__all__ = [
    "Audit",
    "DrawsReport",
    "Measurement",
    "Range",
    "Row",
    "Table",
    "assert_accurate",
    "assert_draws",
    "audit",
    "check_draws",
    "make_table",
    "read_table",
]
