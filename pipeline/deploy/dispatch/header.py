"""Rules as a C++ header. Its arithmetic is the source of `clipping.py`, translated line by line."""

import ast
import inspect
import re
from importlib.resources import files

import jinja2

from pipeline.bmm.plans import BRANCHES
from pipeline.deploy.dispatch import clipping
from pipeline.deploy.dispatch.rules import Rules
from pipeline.deploy.dispatch.shapes import MOST_VOLUME, figures_of
from pipeline.deploy.dispatch.templates import FIELDS, summary
from pipeline.hardware.dtypes import DTYPES

_SIGNS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "/", ast.Mod: "%"}
_SIGNS |= {ast.BitAnd: "&&", ast.BitOr: "||"}
_SIGNS |= {ast.Eq: "==", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_RENAMED = {"template": "wish"}  # A keyword there.


def header_text(rules: Rules) -> str:
    source = inspect.getsource(clipping)
    functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    result = functions[-1].body[-1]
    assert isinstance(result, ast.Return) and isinstance(result.value, ast.Dict)
    kinds = sorted({region.kind for rule in rules.rules for region in rule.regions})
    template = (files(__package__) / "header.h.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string(template).render(
        chip=re.sub(r"[^A-Za-z0-9]+", "_", rules.device).strip("_"),
        rules=rules,
        kinds=kinds,
        dtypes=DTYPES,
        branches=BRANCHES,
        constants={name: value for name, value in vars(clipping).items() if name.isupper()},
        plan_fields=[ast.literal_eval(key) for key in result.value.keys if key],
        figures=[figures_of(kind, rules.limits) for kind in kinds],
        template_fields=FIELDS,
        summary=summary,
        most_volume=MOST_VOLUME,
        functions="\n\n".join(_function(node, source.splitlines()) for node in functions),
    )


def _function(node: ast.FunctionDef, source: list[str]) -> str:
    parameters = []
    for argument in node.args.args:
        kind = ast.unparse(argument.annotation or ast.Name("Number"))
        name = _RENAMED.get(argument.arg, argument.arg)
        parameters.append(f"int64_t {name}" if kind == "Number" else f"const {kind}& {name}")
    lines, returned, previous = [], "int64_t", node.lineno
    for statement in node.body:
        lines += [line.strip().replace("#", "//", 1) for line in source[previous : statement.lineno - 1]]
        previous = statement.end_lineno or statement.lineno
        match statement:
            case ast.Assign([ast.Name(name)], value):
                lines.append(f"const int64_t {name} = {_expression(value)};")
            case ast.Return(ast.Dict(keys, values)):
                fields = (ast.literal_eval(key) for key in keys if key)
                filled = [f"plan.{key} = {_expression(value)};" for key, value in zip(fields, values, strict=True)]
                lines, returned = [*lines, "", "Plan plan = {};", *filled, "return plan;"], "Plan"
            case ast.Return(ast.expr() as value):
                lines.append(f"return {_expression(value)};")
            case _:
                raise NotImplementedError(f"C++ for {ast.unparse(statement)}")
    body = "\n".join(f"  {line}".rstrip() for line in lines)
    return f"inline {returned} {node.name}({', '.join(parameters)}) {{\n{body}\n}}"


def _expression(node: ast.expr) -> str:
    match node:
        case ast.Constant(int(value)):
            return str(value)
        case ast.Name(name):
            return _RENAMED.get(name, name)
        case ast.Attribute(owner, name):
            return f"{_expression(owner)}.{name}"
        case ast.Call(function, arguments, []):
            return f"{_expression(function)}({', '.join(map(_expression, arguments))})"
        case ast.UnaryOp(ast.Invert(), flag):
            return f"!{_operand(flag)}"
        case ast.BinOp(ast.BinOp(_, inner) as left, sign, right) if type(inner) is type(sign):
            return f"{_expression(left)} {_SIGNS[type(sign)]} {_operand(right)}"
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            return f"{_operand(left)} {_SIGNS[type(sign)]} {_operand(right)}"
    raise NotImplementedError(f"C++ for {ast.unparse(node)}")


def _operand(node: ast.expr) -> str:
    """The two languages rank their operators differently."""
    return f"({_expression(node)})" if isinstance(node, ast.BinOp | ast.Compare) else _expression(node)
