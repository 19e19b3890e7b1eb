"""An answer as a standalone function in Python or C.

`translation`, `gammas` and `logs` turn the nodes of `symbayes.lowering` into `operations`, in forms that neither cancel
nor overflow where that can be helped. `bounds` adds a bound on the error of each, from `rounding` and `accuracy`.
`bodies` and `writers` turn those into statements with the help of `functions`, `source` puts the functions together,
and `loading` makes them callable. At run time the drivers in `helpers` keep a result only where its bound is small.

SymPy's code printers write one expression: they have no statements for conditions, recursions or roots, and their
products overflow.
"""
