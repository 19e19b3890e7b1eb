"""From statements to a checked `Graph`: the one way in, for text and for Python objects."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace as updated

from sympy import Basic, Expr, Ge, Identity, S, Tuple, ZeroMatrix

from symbayes.families.ordinal import Ordinal
from symbayes.model.arrangements import Arrangement, Ragged
from symbayes.model.coefficients import with_vector_coefficients
from symbayes.model.computed import data_reader
from symbayes.model.conditions import Conditions
from symbayes.model.gaps import read_statements
from symbayes.model.outline import Outline, nearest
from symbayes.model.reads import Part, divisor_rules, domain_rules, expressions_of, extreme, index_rules, parts
from symbayes.model.scales import squared_scales
from symbayes.model.scope import Need, at, node_indices
from symbayes.model.statements import ModelReader, kernels_of
from symbayes.model.structure import Definition, Draw, Event, Graph, Layout
from symbayes.model.syntax import Statement
from symbayes.model.tokens import IllegalValue, Place
from symbayes.model.traits import Retyper, find_traits
from symbayes.model.values import known_names
from symbayes.special import Element, Length, Plate, Requirement, free, replace
from symbayes.special.array_nodes import Tabulated

Item = Draw | Definition | Event


def check(statements: tuple[Statement, ...], *, is_typed: bool = True) -> Graph:
    """Text that a person has typed is searched for slips in names."""
    return with_vector_coefficients(as_written(statements, is_typed=is_typed))


def as_written(statements: tuple[Statement, ...], *, is_typed: bool = True) -> Graph:
    """With no plate read as a vector."""
    outline = Outline(tuple(statement for statement in statements if statement.kind != "data"))
    model = read_statements(outline)
    symbols = model.scope.symbols
    weighted = [factor.item for factor in model.factors if isinstance(factor.item, Draw)]
    model.draws += weighted
    observed = frozenset((*(symbols[name] for name in outline.observed), *(draw.symbols[0] for draw in weighted)))
    conditions = Conditions(model.draws, observed)
    conditions.restricting = model.restricting
    regions = [factor.item for factor in model.factors if isinstance(factor.item, Event)]
    written: list[tuple[Item, list[Basic]]] = [
        *((draw, expressions_of(draw.law)) for draw in model.draws),
        *((definition, [definition.value]) for definition in model.definitions),
        *((event, [event.condition]) for event in (*model.events, *regions, *model.assumed)),
    ]
    # A derived quantity that is neither observed nor used by a law restricts nothing but indices.
    binding = [
        (item, expressions)
        for item, expressions in written
        if not isinstance(item, Definition) or item.symbol in conditions.observed
    ]
    _check_roles(model, conditions, written)
    if is_typed:
        _check_slips(model, conditions, binding)
    reads = [
        (item, part) for item, expressions in written for part in parts([*expressions, *_indexing(item)], item.plates)
    ]
    bound = {id(item) for item, _ in binding}
    needs = [*_size_needs(model, conditions, [part for _, part in reads]), *model.scope.needs]
    lenient, divisors = [], []
    for item, part in reads:
        place = model.places[id(item)]
        needs += [
            Need(rule, place, *part[1:]) for rule in index_rules(part, model.scope.layouts, model.scope.arrangements)
        ]
        needs += [Need(rule, place, *part[1:]) for rule in _dimension_rules(part.node)]
        if id(item) in bound and part.node.args[0] not in model.bases:
            needs += [Need(rule, place, *part[1:]) for rule in _real_rules(part.node, conditions, needs)]
            divisors += [Need(rule, place, *part[1:]) for rule in divisor_rules(part.node)]
    kept = {part.node for item, part in reads if id(item) in bound}
    positive = {need.rule.left for need in needs if need.rule.relation == ">" and need.rule.right == 0}
    for part, place in model.scope.restricted.items():
        if part.node not in kept and part.node.args[0] not in positive and part.guard is not S.false:
            needs += [Need(rule, place, *part[1:]) for rule in _real_rules(part.node, conditions, needs)]
            divisors += [Need(rule, place, *part[1:]) for rule in divisor_rules(part.node)]
    for draw in model.draws:
        for law in kernels_of(draw.law):
            rule = Requirement(law.kernel, ">=", 0, f"the kernel of {law.family} must not be negative")
            lenient.append(Need(rule, model.places[id(draw)], draw.plates))
    uses = Counter(
        symbol
        for item, expressions in binding
        for expression in expressions
        for symbol in free(expression)
        if not any(item is assumed for assumed in model.assumed)
        and (symbol not in conditions.parents.draws or conditions.parents.is_free(symbol))
    )
    needs = [*squared_scales(model.scope.needs, uses), *needs]
    model.restricting |= _ordered_by_factors(model, regions, needs, conditions.unknowns)
    conditions.settle(needs, lenient)
    for draw in model.draws:
        conditions.add_support(draw)
    _restrict(model, conditions)
    for need in divisors:
        conditions.add_unless_known(need)
    with at(statements[0].place):
        graph = _typed(model, conditions, Retyper(find_traits(conditions, needs, model.definitions)), statements)
    _check_possible(model, graph)
    return _with_computed(graph, statements)


def _indexing(item: Item) -> list[Basic]:
    """The ends of its plates, and the indices on its left."""
    left = item.nodes if isinstance(item, Draw) else (item.node,) if isinstance(item, Definition) else ()
    return [*(Tuple(*plate[1:]) for plate in item.plates), *(index for node in left for index in node_indices(node))]


def _ordered_by_factors(
    model: ModelReader, regions: list[Event], needs: list[Need], unknowns: frozenset[Basic]
) -> set[Place]:
    """Where an ordinal law's unknown cuts stand in `factor` conditions, which keep them in order."""
    bounded = set().union(*(free(event.condition) for event in regions))
    orders = {rule for draw in model.draws if isinstance(draw.law, Ordinal) for rule in draw.law.requirements()}
    return {need.place for need in needs if need.rule in orders and free(need.rule) & unknowns & bounded}


def _restrict(model: ModelReader, conditions: Conditions) -> None:
    """The density is 0 where a factor is negative, false or undefined, unless that is shown never to be so."""
    for item, signs in model.factors:
        if not conditions.shown(signs, at_once=isinstance(item, Event)):
            condition = (
                item.condition if isinstance(item, Event) else Ge(*item.law.parameters.values(), 0, evaluate=False)
            )
            conditions.restrictions.append(Event(condition, item.plates, item.line))
    for event in dict.fromkeys(conditions.restrictions):
        model.events.append(event)
        model.places[id(event)] = Place(event.line)
        model.restricting.add(Place(event.line))


def _with_computed(graph: Graph, statements: tuple[Statement, ...]) -> Graph:
    """`data` statements are read apart. To the model their names are constants, or observed variables."""
    if (reader := data_reader(statements)) is None:
        return graph
    known = known_names(graph)
    for name, place in reader.outline.places.items():
        if name in graph.symbols and name not in known:
            raise place.error(f"a `data` statement holds only names that take values, and {name} takes none")
    symbols, layouts = reader.scope.symbols, reader.scope.layouts
    return updated(
        graph,
        symbols=graph.symbols | {name: symbol for name, symbol in symbols.items() if name not in graph.symbols},
        layouts=graph.layouts | {name: layout for name, layout in layouts.items() if name not in graph.symbols},
    )


def _check_possible(model: ModelReader, graph: Graph) -> None:
    """Refuses an event or an assumption that the signs of its names rule out."""
    typed = {symbol: graph.symbols[name] for name, symbol in model.scope.symbols.items() if symbol.is_Symbol}
    for item in (*model.events, *model.assumed):
        is_checked = model.places[id(item)] not in model.restricting and all(p.size.is_positive for p in item.plates)
        if is_checked and replace(item.condition, typed) is S.false:
            raise model.places[id(item)].error(f"{item.condition} cannot hold in this model", IllegalValue)


def _real_rules(node: Basic, conditions: Conditions, needs: list[Need]) -> Iterable[Requirement]:
    """A power with a whole exponent is real for any base."""
    if node.is_Pow and not node.exp.is_Rational:
        whole = {need.rule.left for need in needs if need.rule.relation == "integer"}
        whole |= {s for s, draws in conditions.parents.draws.items() if all(draw.law.on_integers for draw in draws)}
        if Retyper({symbol.name: {"integer"} for symbol in whole if symbol.is_Symbol})(node.exp).is_integer:
            return ()
    return domain_rules(node)


def _dimension_rules(node: Basic) -> Iterator[Requirement]:
    if isinstance(node, (Identity, ZeroMatrix, Tabulated)):
        yield from _dimensions(node.shape)


def _dimensions(shape: Iterable[Expr]) -> Iterator[Requirement]:
    for size in shape:
        if not size.is_Number:
            message = f"the dimension {size} must be a positive whole number"
            yield from (Requirement(size, "integer", 0, message), Requirement(size, ">=", 1, message))


def _size_needs(model: ModelReader, conditions: Conditions, reads: list[Part]) -> Iterator[Need]:
    """The length of each sequence and the shape of each matrix. Fixes the extents of the constant sequences."""
    scope = model.scope
    tops: dict[tuple[Basic, int], dict[Expr, bool]] = defaultdict(dict)
    for node, plates, guard in reads:
        if isinstance(node, Element) and guard is S.true:
            for axis, index in enumerate(node.indices, start=1):
                top = extreme(index, plates, top=True)
                if free(top).isdisjoint(scope.indices) and free(top).isdisjoint(conditions.variables):
                    tops[node.base, axis][top] = tops[node.base, axis].get(top) or top != index
    for name, layout in scope.layouts.items():
        symbol, place = scope.symbols[name], model.outline.places.get(name, Place())
        yield from (Need(rule, place) for rule in _dimensions(layout.shape))
        if name in scope.definitions:
            continue
        if model.outline.is_constant(name) and symbol not in conditions.variables:
            scope.arrangements |= _ragged_constant(symbol, reads, scope.arrangements)
            axes = range(1, len(layout.extents) + 1)
            layout = Layout(tuple(_extent(tops[symbol, axis], Length(symbol, axis)) for axis in axes), layout.shape)
            scope.layouts[name] = layout
        if isinstance(ragged := scope.arrangements.get(name), Ragged):
            for rule in ragged.requirements(symbol):
                conditions.add(rule, symbol if symbol in conditions.variables else None)
            continue
        sizes = layout.sizes
        wanted = "{} must be {}×{}".format(name, *sizes) if len(sizes) == 2 else ""
        for axis, size in enumerate(sizes, start=1):
            if size != Length(symbol, axis):
                message = wanted or f"{name} must have {size} values" + f" along axis {axis}" * (len(sizes) > 1)
                rule = Requirement(Length(symbol, axis), "==", size, message)
                conditions.add(rule, symbol if symbol in conditions.variables else None)


def _extent(tops: dict[Expr, bool], otherwise: Expr) -> Expr:
    """The highest index that is read, where one plate fixes it."""
    highest = [top for top in tops if not any(other != top and (other - top).is_nonnegative for other in tops)]
    plated = [top for top in highest if any(tops[other] and (top - other).is_Integer for other in tops)]
    return plated[0] if len(plated) == 1 else otherwise


def _ragged_constant(symbol: Basic, reads: list[Part], known: dict[str, Arrangement]) -> dict[str, Arrangement]:
    """A constant that is indexed as a ragged plate is may be ragged too, or a table whose other entries go unread."""
    used = {node.indices for node, _, _ in reads if isinstance(node, Element) and node.base == symbol}
    for ragged in known.values():
        if isinstance(ragged, Ragged) and (indices := tuple(axis.variable for axis in ragged.axes)) in used:
            rows = (Length(Element(symbol, *indices[:depth])) for depth in range(1, len(indices)))
            axes = ragged.axes[0], *(axis._replace(upper=row) for axis, row in zip(ragged.axes[1:], rows, strict=True))
            return {symbol.name: Ragged(axes, (S.Zero,) * len(axes))}
    return {}


def _check_roles(model: ModelReader, conditions: Conditions, written: list[tuple[Item, list[Basic]]]) -> None:
    for item, expressions in written:
        place = model.places[id(item)]
        mentioned = frozenset().union(*map(free, expressions))
        ends = frozenset().union(*(free(Tuple(*plate[1:])) for plate in item.plates))
        if sizes := ends & conditions.unknowns:
            raise place.error(f"the size of a plate must be known, but {min(map(str, sizes))} is not observed")
        if any(item is assumed for assumed in model.assumed):
            if random := mentioned & conditions.unknowns:
                raise place.error(
                    f"`assume` states a fact about constants, but {min(map(str, random))} is random; "
                    "condition on the event with `observe`, or truncate its law with lower= or upper="
                )
        elif not any(symbol in conditions.variables for symbol in mentioned) and (
            any(item is event for event in model.events)
            or (isinstance(item, Definition) and item.symbol in conditions.observed)
        ):
            raise place.error("what is observed here is not random; state a fact about constants with `assume`")


def _check_slips(model: ModelReader, conditions: Conditions, binding: list[tuple[Item, list[Basic]]]) -> None:
    """Refuses an unknown that nothing touches, where the data depend on a constant of nearly its name."""
    random = conditions.unknowns | conditions.observed
    linked: set[Basic] = set()
    constants: dict[str, Place] = {}
    for item, expressions in binding:
        own = set(item.symbols) if isinstance(item, Draw) else set()
        mentioned = frozenset().union(*map(free, expressions)) - own
        if parents := mentioned & random:
            linked |= parents | own
        if not own or own & conditions.observed:
            names = sorted(symbol.name for symbol in mentioned - random)
            constants |= {name: model.outline.places[name] for name in names if name in model.outline.places}
    for symbol in sorted(conditions.unknowns - linked, key=str):
        if slip := nearest(symbol.name, constants):
            raise constants[slip].error(
                f"{slip} is never defined, and nothing depends on {symbol}; did you mean {symbol}? "
                f"If {slip} is a constant, give it a more distinct name"
            )


def _typed(model: ModelReader, conditions: Conditions, typed: Retyper, statements: tuple[Statement, ...]) -> Graph:
    def plates(found: Iterable[Plate]) -> tuple[Plate, ...]:
        return tuple(Plate(plate.variable, typed(plate.lower), typed(plate.upper)) for plate in found)

    def rules(about: Basic | None) -> tuple[Requirement, ...]:
        return tuple(dict.fromkeys(map(typed, conditions.on[about].values())))

    def partial(definition: Definition) -> tuple[Part, ...]:
        found = scope.restricted_in[definition.symbol.name]
        return tuple(Part(typed(node), plates(inside), typed(guard)) for node, inside, guard in found)

    scope = model.scope
    names = [*(name for name in model.outline.places if name in scope.symbols), *scope.symbols]
    return Graph(
        symbols={name: typed(scope.symbols[name]) for name in names},
        draws=tuple(
            Draw(tuple(map(typed, d.symbols)), tuple(map(typed, d.nodes)), d.law.map(typed), plates(d.plates), d.line)
            for d in model.draws
        ),
        definitions=tuple(
            Definition(typed(d.symbol), typed(d.node), typed(d.value), plates(d.plates), d.line, partial(d))
            for d in model.definitions
        ),
        observed=frozenset(map(typed, conditions.observed)),
        events=tuple(
            Event(typed(e.condition), plates(e.plates), e.line)
            for e in model.events
            if typed(e.condition) is not S.true
        ),
        requirements=rules(None),
        data_requirements={typed(symbol): rules(symbol) for symbol in conditions.variables},
        layouts={name: typed.layout(name, layout) for name, layout in scope.layouts.items()},
        plates=plates(scope.indices.values()),
        statements=statements,
        arrangements={name: each.map(typed) for name, each in scope.arrangements.items()},
    )
