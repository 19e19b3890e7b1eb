"""Reads a Stan program by running it on symbols, and writing what it did as model text.

`syntax` parses. `expressions`, `statements` and `blocks` run the program, on the values of `tensors` and `terms`, with
the library in `functions`, `matrices` and `laws`; `variables` sums up each loop. `density` sorts the terms of the log
density into laws and factors, and `translation` writes them with `writing`.
"""

from symbayes.model.stan.program import Program
from symbayes.model.stan.translation import Translation
