"""Sums of products of tables."""

from typing import Any

from symbayes.oracle.compiler import Compiler, rule
from symbayes.oracle.engines import Engine
from symbayes.oracle.numbers import Number
from symbayes.special.tables import Axes, SumProduct, contracted


@rule(SumProduct)
def _compile_sum_product(compiler: Compiler, node: SumProduct) -> str:
    tables = [compiler.pack([*map(compiler.value, entries)]) for entries in node.tables]
    return compiler.call(_sum_product, compiler.constant(node.layout), compiler.pack(tables))


def _sum_product(engine: Engine, layout: tuple[Axes, ...], tables: list[list[Number]]) -> Any:
    def add(first: Number, *others: Number) -> Number:
        engine.check()
        return engine.tame(sum(others, first))

    return contracted(layout, tables, add)
