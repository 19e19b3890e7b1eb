"""The statements of a formula: it checks its conditions, then returns each value with a bound on its error."""

from collections.abc import Hashable, Iterator

from symbayes.render.code.bounds import Bounds
from symbayes.render.code.c_writer import CWriter
from symbayes.render.code.operations import ZERO, Op, plus
from symbayes.render.code.rounding import Bounded
from symbayes.render.code.writers import ArrayWriter, MpmathWriter, NumpyWriter, Writer, grouped

_NOTE = "A bound on the rounding error, in roundoffs."


class Body:
    """For mpmath, which takes one point. Each case of a lone result returns on its own."""

    def __init__(
        self, bounds: Bounds, checks: dict[Bounded, str], results: list[Op], names: dict[Hashable, str]
    ) -> None:
        self.bounds, self.checks, self.results = bounds, checks, results
        parts = [*checks, *(part for result in results for part in self._parts(result))]
        roots = [*(part.value for part in parts), *(self.error(part) for part in parts[len(checks) :])]
        self.writer = self.writer_class()([*roots, *(part.doubt for part in parts)], names)

    def writer_class(self) -> type[Writer]:
        return MpmathWriter

    def _splits(self, result: Op) -> bool:
        return result.kind == "if" and len(self.results) == 1 and self.bounds.language != "numpy"

    def _parts(self, result: Op) -> Iterator[Bounded]:
        if self._splits(result):
            for part in result.args:
                yield from self._parts(part)
        else:
            yield self.bounds(result)

    def error(self, result: Bounded) -> Op:
        return self.bounds.error(result)

    def lines(self) -> list[str]:
        for check, message in self.checks.items():
            self.require(check, message)
        self._finish(self.results)
        return self.writer.lines

    def _finish(self, results: list[Op]) -> None:
        while results and self._splits(results[0]):
            test, chosen, *results = results[0].args
            with self.writer.block(self.writer.testing(self.decided(self.bounds(test)))):
                self._finish([chosen])
        self.give(list(map(self.bounds, results)))

    def decided(self, test: Bounded) -> str:
        return self.writer.value(test.value)

    def require(self, check: Bounded, message: str) -> None:
        self.writer.write(f"mp_require({self.decided(check)}, {message!r})")

    def give(self, results: list[Bounded]) -> None:
        values = self.values(results)
        self.writer.write(f"return {values}, {self.errors(results)}")

    def values(self, results: list[Bounded]) -> str:
        return f"[{', '.join(self.writer.value(result.value, named=True) for result in results)}]"

    def errors(self, results: list[Bounded]) -> str:
        if any(self.error(result).args for result in results):
            self.writer.write(f"# {_NOTE}")
        self.writer.is_bounding = True
        return f"[{', '.join(self.writer.value(self.error(result)) for result in results)}]"


class NumpyBody(Body):
    """It also returns which points may be legal. Where a test is in doubt the bound is infinite."""

    def writer_class(self) -> type[Writer]:
        return NumpyWriter if self.bounds.holds_matrices else ArrayWriter

    def error(self, result: Bounded) -> Op:
        return plus(self.bounds.error(result), *dict.fromkeys(part.doubt for part in (result, *self.checks)))

    def require(self, check: Bounded, message: str) -> None:
        test = self.decided(check)
        if check.doubt is not ZERO:
            test = f"{grouped(test)} | ({grouped(self.writer.value(check.doubt, named=True))} != 0)"
        self.writer.assign("legal", test if check is next(iter(self.checks)) else f"legal & {grouped(test)}")

    def give(self, results: list[Bounded]) -> None:
        legal = "legal" if self.checks else "True"
        if self.checks:
            with self.writer.block("if not np.any(legal)"):
                self.writer.write("return False, None, None")
        values = self.values(results)
        with self.writer.block("if not bounded"):
            self.writer.write(f"return {legal}, {values}, None")
        self.writer.write(f"return {legal}, {values}, {self.errors(results)}")


class CBody(Body):
    def writer_class(self) -> type[Writer]:
        return CWriter

    def error(self, result: Bounded) -> Op:
        return self.bounds.error(result) if result.absolute is ZERO else self.bounds.sharp_error(result)

    def decided(self, test: Bounded) -> str:
        if test.doubt is not ZERO:
            self.writer.write(f"if ({grouped(self.writer.value(test.doubt))} != 0) return SB_DOUBTFUL;")
        return self.writer.value(test.value)

    def require(self, check: Bounded, message: str) -> None:
        self.writer.write(f"if (!{grouped(self.decided(check))}) return SB_ILLEGAL;")

    def give(self, results: list[Bounded]) -> None:
        (result,) = results
        value, error = self.writer.value(result.value, named=True), plus(self.error(result), result.doubt)
        if error.args:
            self.writer.write(f"/* {_NOTE} */")
        if result.value.kind != "undefined":
            self.writer.write(f"return (sb_bounded){{{value}, {self.writer.value(error)}}};")


BODIES: dict[str, type[Body]] = {"numpy": NumpyBody, "mpmath": Body, "c": CBody}
