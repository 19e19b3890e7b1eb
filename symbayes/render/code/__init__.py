"""An answer as a standalone function in Python or C.

`lowering` and `logs` turn it into `operations`, `writers` turn those into statements with the help of `functions` and
`helpers`, `source` puts the function together, and `loading` makes it callable. SymPy's code printers write one
expression: they have no statements for conditions, recursions or roots, and their products overflow.
"""
