"""Every small wrong edit of the model's functions, and how to make one in a running process."""

import ast
import copy
import hashlib
import importlib
import inspect
from dataclasses import dataclass
from functools import reduce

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


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def edits(node):
    """What could wrongly stand in the place of `node`."""

    def but(**fields):
        return type(node)(**{**dict(ast.iter_fields(node)), **fields})

    def without(field):
        values = getattr(node, field)
        return [but(**{field: [v for v in values if v is not value]}) for value in values]

    match node:
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                yield but(ops=[*ops[:index], SWAPS[type(op)](), *ops[index + 1 :]])
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in SWAPS:
            yield but(op=SWAPS[type(op)]())
        case ast.BoolOp(op=op):
            yield but(op=SWAPS[type(op)]())
            yield from (b if len(b.values) > 1 else b.values[0] for b in without("values"))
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
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]):
            yield ast.Pass()
        case ast.Call():
            yield from without("keywords")


def places(node, line):
    """Each node below `node` and its statement's line, but for messages and annotations."""
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns", "decorator_list", "pattern") or (
            field == "args" and isinstance(value, ast.arguments)
        ):
            continue
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and not isinstance(child, ast.JoinedStr | ast.Assert):
                child_line = child.lineno if isinstance(child, ast.stmt) else line
                yield child, child_line
                yield from places(child, child_line)


class Function:
    def __init__(self, module, path, tree):
        self.name = f"{module.__name__.partition('.')[2]}:{'.'.join(path)}"
        self.tree = tree
        self.digest = digest(ast.dump(tree))
        found = reduce(inspect.getattr_static, path, module)
        for wrapped in ("fget", "func", "__func__"):
            found = getattr(found, wrapped, found)
        self.live = found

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

    def mutants(self):
        for place, (node, line) in enumerate(places(self.tree, self.tree.lineno)):
            for number, edit in enumerate(edits(node)):
                name = f"{self.name}@{self.digest}#{place}.{number}"
                yield Mutant(name, self, line, node, edit)


@dataclass
class Mutant:
    id: str
    function: Function
    line: int
    node: ast.AST
    edit: ast.AST

    def apply(self):
        self.function.become(copy.deepcopy(self.function.tree, {id(self.node): self.edit}))

    def __str__(self):
        old, new = (ast.unparse(node).partition("\n")[0] for node in (self.node, self.edit))
        return f"{self.function.name}:{self.line}  {old}  ->  {new}"


def functions(package):
    for file in sorted(package.rglob("[!_]*.py")):
        parts = file.relative_to(package.parent).with_suffix("").parts
        module = importlib.import_module(".".join(parts))
        for path, tree in _definitions(ast.parse(file.read_text()), ()):
            yield Function(module, path, tree)


def _definitions(scope, path):
    for node in scope.body:
        if isinstance(node, ast.FunctionDef):
            yield (*path, node.name), node
        elif isinstance(node, ast.ClassDef):
            yield from _definitions(node, (*path, node.name))
