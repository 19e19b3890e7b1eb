"""A contract for `lint-imports`. Its own `acyclic_siblings` does not see a circle through a package's `__init__`."""

from graphlib import CycleError, TopologicalSorter

from importlinter import Contract, ContractCheck, fields, output
from importlinter.application import contract_utils


class AcyclicModules(Contract):
    ignored_imports = fields.SetField(subfield=fields.ImportExpressionField())

    def check(self, graph, verbose):
        contract_utils.remove_ignored_imports(graph, self.ignored_imports, contract_utils.AlertLevel.ERROR)
        try:
            TopologicalSorter({name: graph.find_modules_that_directly_import(name) for name in graph.modules}).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"circle": error.args[1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" -> ".join(check.metadata["circle"]))
