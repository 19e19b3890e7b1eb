"""The one lowering: from an answer to the few nodes that a back end has rules for.

It has three passes, each from SymPy nodes to SymPy nodes. A back end applies them as it walks the expression, so a
node that it can compute whole stays whole.

| Pass | Rewrites | For |
|---|---|---|
| `definitions` | A node as plainer nodes | Every back end |
| `entries` | A matrix as its general entry | Arrays, which broadcast scalars |
| `logs` | A product as factor × exp(exponent) | Floats, which overflow |

`nodes` holds the nodes that only these passes make.
"""
