"""Every small wrong edit of a package's functions, and how to make one in a running process."""

import ast
import copy
import importlib
import inspect
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import payonce_model

SWAPS = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.FloorDiv,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
}
OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}


def edits(node):
    """What could wrongly stand in the place of `node`."""

    def but(**fields):
        return type(node)(**{**dict(ast.iter_fields(node)), **fields})

    match node:
        case ast.Compare(ops=ops, comparators=among):
            for index, op in enumerate(ops):
                yield but(ops=[*ops[:index], SWAPS[type(op)](), *ops[index + 1 :]])
            if isinstance(ops[0], ast.In | ast.NotIn) and isinstance(among[0], ast.Tuple):
                for rest in _each_left_out(among[0].elts):
                    yield but(comparators=[ast.Tuple(rest, ast.Load())])
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in SWAPS:
            yield but(op=SWAPS[type(op)]())
        case ast.BoolOp(op=op):
            yield but(op=SWAPS[type(op)]())
            for rest in _each_left_out(node.values):
                yield but(values=rest) if len(rest) > 1 else rest[0]
        case ast.UnaryOp(op=ast.Not() | ast.USub(), operand=operand):
            yield operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield ast.Constant(value + 1)
        case ast.Name(id=name) if name in OPPOSITES:
            yield but(id=OPPOSITES[name])
        case ast.If(test=test) | ast.IfExp(test=test):
            yield but(test=ast.UnaryOp(ast.Not(), test))
        case ast.Expr(value=ast.Call()) | ast.Raise() | ast.Return(value=None) | ast.Continue():
            yield ast.Pass()
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]) | ast.Expr(value=ast.Await()):
            yield ast.Pass()
        case ast.Call():
            yield from (
                but(keywords=[other for other in node.keywords if other is not keyword])
                for keyword in node.keywords
                if not _is_left_alone(keyword)
            )


def _each_left_out(values):
    return [[other for other in values if other is not value] for value in values]


def replaced(tree, node, edit):
    return copy.deepcopy(tree, {id(node): edit})


def in_words(parent, node, edit):
    """It quotes no line number and little else, so that a name outlasts edits around it."""
    if isinstance(node, ast.Call):
        (dropped,) = (keyword for keyword in node.keywords if keyword not in edit.keywords)
        return f"{ast.unparse(node.func)} without {ast.unparse(dropped)}"
    if isinstance(node, ast.BoolOp) and getattr(edit, "values", None) is not node.values:
        kept = [edit] if edit in node.values else edit.values
        (dropped,) = (value for value in node.values if value not in kept)
        return f"drop {ast.unparse(dropped)}"
    if isinstance(node, ast.Constant | ast.Name):
        node, edit = parent, replaced(parent, node, edit)
    return " -> ".join(ast.unparse(each).partition("\n")[0] for each in (node, edit))


def _is_left_alone(node):
    match node:
        case ast.JoinedStr() | ast.Assert():
            return True
        case ast.Expr(ast.Call(ast.Name(name))) | ast.Raise(ast.Call(ast.Name(name))):
            return name in ("assert_never", "AssertionError")
        case ast.keyword(arg="strict"):
            return True
    return False


def places(node, line):
    """Each node below `node`, with its parent and its statement's line, but for messages,
    annotations and assertions."""
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns", "decorator_list", "pattern") or (
            field == "args" and isinstance(value, ast.arguments)
        ):
            continue
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and not _is_left_alone(child):
                child_line = child.lineno if isinstance(child, ast.stmt) else line
                yield node, child, child_line
                yield from places(child, child_line)


class Function:
    def __init__(self, module, path, tree):
        self.name = f"{module.__name__.partition('.')[2]}:{'.'.join(path)}"
        self.tree = tree
        found = reduce(inspect.getattr_static, path, module)
        for wrapped in ("fget", "func", "__func__"):
            found = getattr(found, wrapped, found)
        self._cache = found if hasattr(found, "cache_clear") else None
        self.live = inspect.unwrap(found)

    def become(self, tree):
        """Swapping the code reaches every name under which the function was imported."""
        # A method that calls `super()` has a cell, which even its mutants must keep.
        tree.body += [ast.parse(name).body[0] for name in self.live.__code__.co_freevars]
        holder = ast.parse("class Holder: pass")
        holder.body[0].body = [ast.fix_missing_locations(tree)]
        code = compile(holder, self.live.__code__.co_filename, "exec")
        for name in ("Holder", tree.name):
            code = next(c for c in code.co_consts if inspect.iscode(c) and c.co_name == name)
        self.live.__code__ = code
        self.forget_results()

    def forget_results(self):
        if self._cache:
            self._cache.cache_clear()

    def mutants(self):
        seen = Counter()
        for parent, node, line in places(self.tree, self.tree.lineno):
            for edit in edits(node):
                words = in_words(parent, node, edit)
                seen[words] += 1
                words += f" ({seen[words]})" if seen[words] > 1 else ""
                yield Mutant(self, words, line, node, edit)


@dataclass(frozen=True)
class Mutant:
    function: Function
    words: str
    line: int
    node: ast.AST
    edit: ast.AST

    @property
    def name(self):
        return self.function.name, self.words

    @property
    def statement(self):
        return self.function.name, self.line

    def apply(self):
        self.function.become(replaced(self.function.tree, self.node, self.edit))

    def __str__(self):
        return f"{self.function.name}:{self.line}  {self.words}"


def functions(package=payonce_model):
    folder = Path(package.__file__).parent
    for file in sorted(folder.rglob("[!_]*.py")):
        parts = file.relative_to(folder).with_suffix("").parts
        module = importlib.import_module(".".join([package.__name__, *parts]))
        for path, tree in _definitions(ast.parse(file.read_text()), ()):
            yield Function(module, path, tree)


def _definitions(scope, path):
    for node in scope.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield (*path, node.name), node
        elif isinstance(node, ast.ClassDef):
            yield from _definitions(node, (*path, node.name))
