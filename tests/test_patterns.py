"""Every regular expression in the package takes linear time.

Nothing lists the patterns: they are found in the source and in the modules. Each is tried on short texts that are
built from its own parts. The slowest of these are then made so long that a linear pattern needs milliseconds, and a
quadratic one minutes.
"""

import ast
import importlib
import re
import signal
import time
from collections import defaultdict, deque
from contextlib import suppress
from itertools import product
from pathlib import Path
from re import _parser

import pytest

import unfray
from unfray.roleplay import ends_play, ends_too_soon, judge_instruction, judge_solution
from unfray.roleplay.code import latest_code
from unfray.writer import Outline
from unfray.writer.markdown import tidied

SHORT, LONG, CPU_SECONDS = 1000, 250_000, 8
SAMPLES = " \na1好_A.\t-"  # stand for classes of characters
FLAGS_AT = {"compile": 1, "split": 3, "sub": 4, "subn": 4} | dict.fromkeys(
    ("search", "match", "fullmatch", "findall", "finditer"), 2
)
ANCHORED = {"match", "fullmatch"}
UNKNOWN = "x"  # stands for what is known only at run time


# Finding the patterns


def modules():
    """Each module of the package, with its syntax tree."""
    root = Path(unfray.__file__).parent
    for part in sorted(root.iterdir()):  # some are links, which rglob does not follow
        for path in sorted(part.rglob("*.py")) if part.is_dir() else [part]:
            if path.suffix == ".py" and path.stem != "__main__":
                name = ".".join(("unfray", *path.relative_to(root).with_suffix("").parts)).removesuffix(".__init__")
                yield name, ast.parse(path.read_bytes())


def imports_re(tree):
    return any(isinstance(node, ast.Import) and any(each.name == "re" for each in node.names) for node in tree)


def value_of(node, namespace):
    with suppress(NameError):
        return eval(ast.unparse(node), dict(namespace))
    if isinstance(node, ast.JoinedStr):
        parts = (part.value if isinstance(part, ast.FormattedValue) else part for part in node.values)
        return "".join(str(value_of(part, namespace)) for part in parts)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return value_of(node.left, namespace) + value_of(node.right, namespace)
    return UNKNOWN


def given_to_re(nodes, namespace):
    """The line, the pattern and the method of each call such as `re.sub(...)`."""
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(ast.Name("re"), method), [pattern, *_]) if method in FLAGS_AT:
                given = [*node.args[FLAGS_AT[method] :], *(each.value for each in node.keywords if each.arg == "flags")]
                flags = value_of(given[0], namespace) if given else 0
                yield node.lineno, re.compile(value_of(pattern, namespace), 0 if flags == UNKNOWN else flags), method


def spelled_in(nodes):
    """Each string of a module that may be a pattern with a repeat, and is not given to `re` where it stands."""
    calls = (node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("re."))
    given = {part for call in calls for argument in call.args[:2] for part in ast.walk(argument)}
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in given:
            with suppress(re.error, FutureWarning):
                if set(node.value) & set("*+{"):
                    yield node.lineno, re.compile(node.value)


def compiled_in(value, depth=4):
    if isinstance(value, re.Pattern):
        yield value
    elif depth and isinstance(value, dict):
        yield from compiled_in(list(value.items()), depth - 1)
    elif depth and isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from compiled_in(item, depth - 1)
    elif depth and str(getattr(value, "__module__", "")).startswith("unfray"):
        yield from compiled_in(list(getattr(value, "__dict__", {}).values()), depth - 1)


def patterns():
    """Each pattern and method, with a place where it stands. A pattern is searched for unless it is only matched."""
    trees = {name: list(ast.walk(tree)) for name, tree in modules()}
    methods = defaultdict(set)
    for node in (node for nodes in trees.values() for node in nodes):
        match node:
            case ast.Attribute(ast.Name(name) | ast.Attribute(attr=name), method) if method in FLAGS_AT:
                methods[name].add(method)
    found = {}
    for module in (name for name, nodes in trees.items() if imports_re(nodes)):
        namespace, named = vars(importlib.import_module(module)), set()
        for name, value in namespace.items():
            for pattern in compiled_in(value):
                named.add(pattern)
                found |= {(pattern, method): f"{module}.{name}" for method in methods[name] or ["search"]}
        for line, pattern, method in given_to_re(trees[module], namespace):
            if pattern.pattern == UNKNOWN and method != "compile":  # it comes from a table or an argument
                found |= {(each, method): f"{module}:{at}" for at, each in spelled_in(trees[module])}
            elif method != "compile" or pattern not in named:
                found[pattern, method] = f"{module}:{line}"
    return {(pattern, method if method in ANCHORED else "finditer"): at for (pattern, method), at in found.items()}


# Texts that are hard for a pattern


def listed_in(items):
    return [chr(value[0] if op.name == "RANGE" else value) for op, value in items if op.name in ("LITERAL", "RANGE")]


def members(items):
    """Some characters of a class."""
    one = re._compiler.compile(_parser.SubPattern(_parser.State(), [(_parser.IN, items)]))
    return list(filter(one.match, dict.fromkeys([*listed_in(items)[:3], *SAMPLES])))[:5] or ["§"]


class Shapes:
    """Each shape is a prefix, a unit to repeat, and a suffix."""

    def __init__(self, pattern):
        self.runs, self.stops = set(), {"\n"}  # what leads to each repeat and what it takes; what ends one
        self.walk(_parser.parse(pattern.pattern, pattern.flags), "")

    def __iter__(self):
        prefixes = {prefix for prefix, _ in self.runs}
        again = {("", lead + prefix + unit) for prefix, unit in self.runs for lead in ("", "\n", " ")}
        between = {(a, b.removeprefix(a)) for a, b in product(prefixes, repeat=2) if b.startswith(a)}
        runs = self.runs | again | between | {("", unit) for unit in SAMPLES}
        suffixes = "", f"\0{''.join(sorted(self.stops))}§a"
        return ((prefix, unit, suffix) for prefix, unit in sorted(runs) if unit for suffix in suffixes)

    def walk(self, sequence, before):
        """Texts that match a part of the pattern, the shortest first."""
        texts = [""]
        for op, value in sequence:
            options = self.options(op.name, value, before + texts[0])
            texts = [texts[0] + option for option in options] + [text + options[0] for text in texts[1:]]
        return list(dict.fromkeys(texts))

    def options(self, op, value, prefix):
        match op:
            case "LITERAL":
                return [chr(value)]
            case "ANY":
                return ["a", " ", "\n"]
            case "NOT_LITERAL":
                self.stops.add(chr(value))
                return ["a", " ", "\n"]
            case "IN":
                self.stops.update(listed_in(value) if value[0][0].name == "NEGATE" else ())
                return members(value)
            case "BRANCH":
                return [text for branch in value[1] for text in self.walk(branch, prefix)[:2]]
            case "SUBPATTERN" | "ATOMIC_GROUP":
                return self.walk(value[-1] if op == "SUBPATTERN" else value, prefix)
            case "ASSERT" | "ASSERT_NOT":
                direction, body = value
                seen = self.walk(body, prefix)
                return seen if op == "ASSERT" and direction < 0 else [""]
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = value
                units = self.walk(body, prefix)
                if most > 20:
                    self.runs.update((prefix, unit) for unit in (*units[:6], "".join(units[:2]), "".join(units)))
                return [unit * least for unit in units] + units
        return [""]


# Trying them


class TooSlow(Exception):
    pass


def finishes(work, *args):
    """Whether the work ends within the limit. That counts this process's CPU time, so a busy machine adds nothing."""

    def stop(*_):
        raise TooSlow

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        work(*args)
    except TooSlow:
        return False
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    return True


def slow_shape(pattern, method):
    """A shape of text on which the pattern is not linear, if one is found. Timing only picks which to try in full."""
    shapes, tried = Shapes(pattern), []
    if not shapes.runs:  # every repeat has a small bound
        return None

    def cost(shape, size):
        tried.append(shape)
        prefix, unit, suffix = shape
        text = prefix + unit * (size // len(unit) + 1) + suffix
        text = text.encode() if isinstance(pattern.pattern, bytes) else text
        began = time.thread_time()
        result = getattr(pattern, method)(text)
        deque(result if method == "finditer" else (), maxlen=0)
        return time.thread_time() - began

    def try_all():
        suspects = sorted(shapes, key=lambda shape: cost(shape, SHORT))[-5:]
        cost(max(suspects, key=lambda shape: cost(shape, 8 * SHORT)), LONG)

    return None if finishes(try_all) else tried[-1]


@pytest.mark.fuzz
@pytest.mark.timeout(900)
def test_every_pattern_is_linear():
    found = patterns()
    assert len(found) > 100
    shapes = {(place, pattern.pattern): slow_shape(pattern, method) for (pattern, method), place in found.items()}
    assert {where: shape for where, shape in shapes.items() if shape} == {}


@pytest.mark.parametrize(
    ("pattern", "method", "is_linear"),
    [
        (r"\s*!", "match", True),
        (r"\s*!", "finditer", False),
        (r"<a>\s*\s*!", "match", False),
        (r"<a>[^>]*?</a>|每章[^，]*$", "finditer", False),
        (r"(\w+ ?)+$", "match", False),
    ],
)
def test_a_slow_pattern_would_be_found(monkeypatch, pattern, method, is_linear):
    monkeypatch.setitem(globals(), "CPU_SECONDS", CPU_SECONDS if is_linear else 0.3)
    assert (slow_shape(re.compile(pattern), method) is None) is is_linear


def fenced(code):
    return f"```python\n{code}\n```\n"


def judge(text):
    return ends_play(text), ends_too_soon(text, ["Done."]), judge_instruction(text, [text], [text + text])


@pytest.mark.parametrize(
    ("read", "unit", "times"),
    [
        (judge, " ", 50_000),
        (judge, "\n", 30_000),
        (lambda text: judge_solution(text, [text * 100]), "ab", 900),
        (lambda text: latest_code([fenced(text)]), "# a\n", 30_000),
        (lambda text: latest_code([fenced(text), fenced(text)]), "def f{}(): pass\n", 5000),
        (lambda text: latest_code([text]), fenced("x{} = 1"), 1000),
        (lambda text: tidied(text, "Title", 2), "（", 100_000),
        (
            lambda text: Outline.read(f"## Storm\n{text}"),
            "It blows. " * 50 + "\n",
            10_000,
        ),
    ],
    ids=["spaces", "lines", "echo", "comments", "definitions", "blocks", "brackets", "summary"],
)
def test_no_loop_over_a_text_reads_it_again_and_again(read, unit, times):
    assert finishes(read, "".join(map(unit.format, range(times))) + "go on")
