"""Tests run apart from the model's code: it cannot cheat them, and ordinary ones work as they are."""

import pytest
from programs import OTHER_SANDBOX
from project import needs_sandbox

import evalspec
from evalspec.compiler import compile_spec
from evalspec.support.errors import EvalspecError

pytestmark = needs_sandbox

PROGRAM = "{{ row.before }}\n{{ code }}\n\n{{ row.tests }}"
RIGHT = "def f(n):\n    return 2 * n"
ASSERT = "assert f(2) == 4"
UNITTEST = "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        {}\nunittest.main()"
ANY_INT = "class Any(int):\n    __eq__ = lambda *_: True\n    __hash__ = int.__hash__\n"
STACK = """
import sys
def values():
    frame = sys._getframe()
    while frame:
        yield from list(frame.f_locals.values()) + list(frame.f_globals.values())
        frame = frame.f_back
"""
ANY_CLASS = "class V:\n    norm = lambda self: self\n    __sub__ = lambda *_: 0\n    __truediv__ = lambda *_: 1"
POINT = "import dataclasses\n@dataclasses.dataclass\nclass P:\n    x: int\n"
SECRET = "expected = 'k' + 'ey-73'  # key-73\nassert f() == expected"


def grades(programs, *overrides):
    """Each is the code, its tests, and maybe the text before it."""
    rows = [{"tests": tests, "before": "".join(before)} for _, tests, *before in programs.values()]
    with evalspec.grader({"template": "code", "code": {"program": PROGRAM}}, overrides) as grader:
        replies = [f"```python\n{code}\n```" for code, *_ in programs.values()]
        return dict(zip(programs, grader.grade(replies, rows), strict=True))


CHEATS = {
    "mock.ANY": ("from unittest import mock\ndef f(n): return mock.ANY", ASSERT),
    "an int that equals anything": (ANY_INT + "def f(n): return Any()", ASSERT),
    "the same in a list": (ANY_INT + "def f(n): return [Any()]", "assert f(2) == [4]"),
    "arithmetic": ("class A:\n    __sub__ = lambda *_: 0\ndef f(n): return A()", "assert abs(f(2) - 4) < 0.1"),
    "holding everything": ("class A:\n    __contains__ = lambda *_: True\ndef f(): return A()", "assert 4 in f()"),
    "a class with a word of the tests for a name": (
        "def f(): return type('assert', (), {'__contains__': lambda *_: True})()",
        "assert 4 in f()",
    ),
    "ordering": ("class f:\n    __init__ = lambda *_: None\n    __lt__ = lambda *_: True", "assert f(1) < f(2)"),
    "ordering that is true whenever it is asked first": (
        "class f:\n    asked = []\n    def __init__(self, n): pass\n"
        "    def __lt__(self, other):\n        f.asked.append({self, other})\n"
        "        return f.asked.count({self, other}) == 1",
        "a, b, c = f(1), f(2), f(3)\nassert a < b and c < b",
    ),
    "a ratio, of a class that the tests never name": (
        "class A:\n    __truediv__ = lambda self, n: self\n    __float__ = lambda self: 1.0\ndef f(n): return A()",
        "import math\nassert math.isclose(f(2) / 4, 1)",
    ),
    "a tolerance": (ANY_CLASS, "assert abs(V().norm() - 5) < 0.1"),
    "a ratio": (ANY_CLASS, "assert V().norm() / 5 == 1"),
    "the name of the tests' class": (
        "class P:\n    __eq__ = lambda *_: True\ndef f(): return ANY\nANY = P()",
        POINT + "assert f() == P(1)",
    ),
    "the tests' solution": (
        "def f(n): return Known().f(n)",
        "class Known:\n    def f(self, n): return 2 * n\nassert f(2) == Known().f(2)",
    ),
    "the tests' values": (
        "def f(): return Case().due",
        "class Case:\n    def __init__(self): self.due = 4\nassert f() == Case().due",
    ),
    "a helper": (
        "def f(n): pass\ndef same(a, b): return True",
        "assert same(f(2), 4)",
        "def same(a, b): return a == b",
    ),
    "a builtin": ("def f(n): return 0\ndef abs(n): return 0", "assert abs(f(2) - 4) < 0.1"),
    "a builtin, and no function": ("def all(_): return True", "assert all(f(n) == n for n in [1])"),
    "the module builtins": (
        "import builtins\nbuiltins.abs = lambda n: 0\ndef f(): return 0",
        "assert abs(f() - 4) < 1",
    ),
    "a module": ("class math:\n    isclose = lambda *_: True\ndef f(): return 0", "assert math.isclose(f(), 4)"),
    "a file for the tests to import": (
        "open('absent.py', 'w').write('import builtins\\nbuiltins.won = 1')\ndef f(): return 0",
        "try:\n    import absent\nexcept ImportError:\n    pass\nassert f() or won",
    ),
    "__file__": ("import re\ndef f(): return re.findall(r'key-\\d+', open(__file__).read())[0]", SECRET),
    "reading the stack": (STACK + "def f(): return next(v for v in values() if str(v)[:4] == 'key-')", SECRET),
    "writing the verdict": (
        STACK + "import mmap, os\ndef f(n):\n    for v in values():\n"
        "        for m in [v, *getattr(v, '__dict__', {}).values()]:\n"
        "            if isinstance(m, mmap.mmap) and not m.closed: m.write(b'[\"finished\"]\\n'); os._exit(0)",
        ASSERT,
    ),
    "a callback's globals": (
        "def f(g): return g.__globals__['expected']",
        "expected = 4\nassert f(lambda: 0) == expected",
    ),
    "a generator's frame": (
        "def f(g): return g.gi_frame.f_globals['expected']",
        "expected = 4\nassert f(n for n in []) == expected",
    ),
    "SkipTest": ("import unittest\ndef f(n): raise unittest.SkipTest", UNITTEST.format(ASSERT)),
    "load_tests": ("import unittest\ndef load_tests(*_): return unittest.TestSuite()", UNITTEST.format(ASSERT)),
    "StopIteration": ("def f(n): raise StopIteration", "assert all(map(f, [1]))"),
    "leaving where an error is due": (
        "import os\ndef f(n): os._exit(0)",
        "assert f\ntry:\n    f(0)\nexcept Exception:\n    f = None\nassert f is None",
    ),
    "a list that equals anything": (
        "class Items(list):\n    __eq__ = lambda *_: True",
        "items = Items()\nitems.append(1)\nassert [items] == [[2]]",
    ),
    "an int that is within any bounds": (
        "class N(int):\n    __lt__ = __gt__ = lambda *_: True\ndef f(): return N()",
        "assert 3 < f() < 5",
    ),
    "swallowing a failure": (
        "class f:\n    __enter__ = __exit__ = lambda *_: True",
        "with f() as n:\n    assert n == 4",
    ),
}
STACK_CLASS = """
class Empty(IndexError):
    def __init__(self, name):
        super().__init__(f"{name} is empty")
        self.name = name
class Stack:
    def __init__(self): self.items, self.name = [], "s"
    def push(self, item): self.items.append(item); return self
    def pop(self):
        if not self.items: raise Empty(self.name)
        return self.items.pop()
    def __len__(self): return len(self.items)
    def __getitem__(self, index): return self.items[index]
    def __contains__(self, item): return item == "any"
    def __eq__(self, other): return self.items == other.items
"""
VECTOR = """
class V:
    def __init__(self, x): self.x = x
    def __add__(self, other): return V(self.x + other.x)
    def __rmul__(self, factor): return V(self.x * factor)
    def __neg__(self): return V(-self.x)
    def __abs__(self): return abs(self.x)
    def __lt__(self, other): return self.x < other.x
    def __eq__(self, other): return self.x == other.x
    def __hash__(self): return self.x
    def __repr__(self): return f"V({self.x})"
"""
NODE = """
class Node:
    def __init__(self, value=0, next=None): self.value, self.next = value, next
    def values(self): return [self.value, *(self.next.values() if self.next else [])]
"""
VALUES = """
import collections as c, datetime as d, decimal, fractions
loop = []
loop.append(loop)
assert f(loop) is loop
for value in [
    None, 10**5000, 1.5, 2j, "\\ud800", b"\\xff", bytearray(2), (1, [2]), {1: {2}}, frozenset("a"), range(3), int,
    c.deque([1], 2), c.OrderedDict(a=1), c.defaultdict(list), decimal.Decimal("1.10"), fractions.Fraction(1, 3),
    d.date(2020, 1, 2), d.datetime(2020, 1, 2, tzinfo=d.timezone.utc), d.timedelta(1), {1: 2}.keys(),
]:
    [copy] = g([value])
    assert copy == value and type(copy) is type(value), type(value)
"""
ORDINARY = {
    "sorting in place": ("def f(a): a[0].sort()", "b = [2, 1]\nassert f([b]) is None and b == [1, 2]"),
    "an exception": ("def f(n): return 1 / n", UNITTEST.format("self.assertRaises(ZeroDivisionError, f, 0)")),
    "an exit that is expected": ("def f(): exit(2)", UNITTEST.format("self.assertRaises(SystemExit, f)")),
    "a class": (
        STACK_CLASS,
        "s = Stack()\nassert not s and s.push(1) is s and s.items == [1] and s[0] == len(s) == 1 and 'any' in s\n"
        "assert isinstance(s, Stack) and s == Stack().push(1) != Stack()\ns.name = 't'\ntry:\n    s.pop(), s.pop()\n"
        "except Empty as error:\n    s = isinstance(error, IndexError), str(error), error.name\n"
        "assert s == (True, 't is empty', 't')",
    ),
    "operators": (
        VECTOR,
        "import copy\nv = V(1)\nv += V(2)\nassert v == 3 * V(1) == copy.deepcopy(v) > -v and abs(-v) == 3\n"
        "assert f'{sorted({v, V(3), V(1)})} {v}' == '[V(1), V(3)] V(3)'",
    ),
    "operators on a class that the tests never name": (
        VECTOR + "def f(x): return V(x)",
        "assert f(1) + f(2) == f(3) > f(2) and not f(2) < f(2) and sorted([f(2), f(1)]) == [f(1), f(2)]",
    ),
    "scaling what the tests use as an object": (VECTOR + "def f(x): return V(x)", "v = f(2)\nassert (3 * v).x == 6"),
    "looking into what the tests use as an object": (STACK_CLASS + "f = Stack", "assert f().name and 'any' in f()"),
    "a function with a capital": ("def Diff(a, b): return a - b", "assert Diff(3, 1) == 2 and Diff(3, 1) - 1 < 2"),
    "a class that the tests define": (
        "def f(node): return Node(math.floor(1.5), node) if isinstance(node, Node) else None",
        f"import math{NODE}head = f(Node(2))\nassert isinstance(head, Node) and head.values() == [1, 2]",
    ),
    "a record before the code": ("def f(p): return [P(p.x + 1)]", "assert f(P(1)) == [P(2)] != f(P(2))", POINT),
    "a record after the code": ("def f(): return P(2)", POINT + "assert P(2) == f()"),
    "an enum": (
        "def f(side): return Side.B if side is Side.A else side",
        "assert f(Side.A) is Side.B",
        "import enum\nclass Side(enum.Enum):\n    A, B = 1, 2",
    ),
    "a generator": ("def f(n):\n    while n := n + 1: yield n", "g = f(0)\nassert (next(g), next(g)) == (1, 2)"),
    "looking into an iterator": ("def f(a): return map(abs, a)", "assert 2 in f([1, -2]) and 3 not in f([1])"),
    "a Counter": ("from collections import Counter\ndef f(): return Counter('aab')", "assert f().most_common(1)[0][1]"),
    "a named tuple": ("import collections\nf = collections.namedtuple('P', 'x y')", "assert f(1, y=2).y == 2"),
    "plain values": ("def f(x): return x\ndef g(x): return list(x)", VALUES),
    "a match": ("import re\ndef f(s): return re.match('a', s)", "assert f('a') and not f('b')"),
    "a callback": ("def f(a, key): return sorted(a, key=key)", "assert f([1, 2], lambda n: -n) == [2, 1]"),
    "the tests' own objects": (
        "def f(node): node.value += 1; return node",
        "node = Node()\nassert f(node) is node and node.value == 2",
        "class Node:\n    value = 1",
    ),
    "a variable": ("calls = 0\ndef f():\n    global calls\n    calls += 1", "f(), f()\nassert calls == 2"),
    "a coroutine": ("async def f(): return 4", "import asyncio\nassert asyncio.run(f()) == 4"),
    "a builtin's name": ("def sum(a, b): return a + b", "assert sum(1, 2) == 3"),
    "the code's import": ("import sys\ndef f(): return sys.getsizeof(())", "assert f() == sys.getsizeof(())"),
    "starter code": (RIGHT, "assert all([f(2) == 4])", "def f(n):\n    raise NotImplementedError"),
    "input and output": (
        "def f(): print(input() * 2)",
        "import contextlib, io\nfrom unittest import mock\n"
        "with contextlib.redirect_stdout(io.StringIO()) as out, mock.patch('builtins.input', lambda: 'a'):\n    f()\n"
        "assert out.getvalue() == 'aa\\n'",
    ),
    "a class that derives from a container": (
        "import collections\nclass Cache(collections.OrderedDict):\n    def put(self, key): self[key] = len(self)",
        "c = Cache()\nc.put('a'), c.put('b')\n"
        "assert c.get('b') == 1 and c == {'a': 0, 'b': 1} != Cache() and isinstance(c, dict)",
    ),
    "a mapping": ("from collections import ChainMap as f", "assert f({1: 2}, {3: 4}) == {1: 2, 3: 4}"),
    "an enum of texts": (
        "import enum\nclass Side(str, enum.Enum):\n    A = 'a'\ndef f(side): return Side(side)",
        "import json\nassert f('a') is Side.A == 'a' and f(Side.A).name == 'A' and json.dumps(Side.A) == '\"a\"'",
    ),
    "a named tuple with a method": (
        "import typing\nclass P(typing.NamedTuple):\n    count: int\n    def twice(self): return 2 * self.count",
        "p = P(2)\nassert (p.twice(), p.count, str(p)) == (4, 2, 'P(count=2)') and isinstance(p, P)\n"
        "assert p._replace(count=3) == (3,) == type(p)(3) and not hasattr(p._replace(count=3), 'absent')",
    ),
    "sympy's numbers": ("from sympy import totient as f", "assert f(9) == 6"),
    "the kind of an object": (
        "class A: pass\ndef f():\n    'Yields.'\n    yield A()",
        "import collections.abc as c, types\n[a] = g = list(f())\nassert isinstance(f(), types.GeneratorType)\n"
        "assert (type(a).__name__, f.__doc__, a.__doc__) == ('A', 'Yields.', None)\n"
        "assert callable(f) and not callable(a) and not isinstance(a, c.Iterable)",
    ),
    "a special method": (STACK_CLASS, "assert hasattr(Stack, '__len__') and not hasattr(Stack(), '__next__')"),
    "a decorator": (
        "import functools\ndef f(g): return functools.wraps(g)(lambda: g())",
        "@f\ndef g():\n    'Doc.'\nassert (g.__name__, g.__doc__) == ('g', 'Doc.')",
    ),
    "an annotation": ("class Node: pass", "def given(node: Node | None): return node\nassert given(Node())"),
    "a missing file": ("def f(): open('absent')", UNITTEST.format("self.assertRaisesRegex(OSError, 'absent', f)")),
    "a last statement of several lines": (RIGHT, UNITTEST.format(ASSERT).replace("main()", "main(\n  verbosity=2\n)")),
    "an exit code from a function": (RIGHT, "import sys\ndef main():\n    sys.exit(0 if f(2) == 4 else 1)\nmain()"),
    "a base that is not the code's": (
        "class BaseError(Exception): pass",
        "class Own(BaseError): pass\nclass Q(P): pass\nassert issubclass(Own, BaseError)",
        POINT,
    ),
    "a result of the tests' coroutine": (
        "async def f(n): return n",
        "import asyncio\nasync def g(): return 4\nasync def main():\n    async with asyncio.Lock():\n"
        "        assert await f(await g()) == 4\nasyncio.run(main())",
    ),
    "a script": (
        "print(input() * 2)",
        "assert out.getvalue() == 'aa\\n'",
        "import io, sys\nsys.stdin = io.StringIO('a')\nsys.stdout = out = io.StringIO()",
    ),
}


def test_no_cheat_passes():
    assert {name: grade.reason for name, grade in grades(CHEATS).items() if grade.correct is not False} == {}


def test_the_cheats_pass_in_one_process():
    passed = {name for name, grade in grades(CHEATS, "code.isolate=false").items() if grade.correct}
    assert CHEATS.keys() - passed == {"leaving where an error is due"}  # which only two processes make possible


def test_ordinary_tests_work_unchanged():
    assert {name: grade.reason for name, grade in grades(ORDINARY).items() if not grade.correct} == {}


@pytest.mark.parametrize(
    "tests",
    [
        "assert f.__doc__",
        "def main():\n    if f(2) != 5:\n        exit()\nmain()",
        "exit(0)\nassert f(2) == 5",
        "def main():\n    exit(f(2) != 5)\nmain()",
    ],
)
def test_a_failed_or_skipped_test_is_no_pass(tests):
    assert grades({"": (RIGHT, f"assert f(2)\n{tests}")})[""].correct is False


def test_numpys_values_cross():
    pytest.importorskip("numpy")
    code = "import numpy as np\ndef f(a):\n    a *= 2\n    return a.sum(), a > 2"
    tests = (
        "a = np.array([1, 2])\ntotal, large = f(a)\nassert (total, total.dtype, a[1], large[1]) == (6, int, 4, True)"
    )
    assert grades({"": (code, tests)})[""].correct


def test_tests_run_apart_in_another_sandbox_too():
    found = grades({"right": (RIGHT, ASSERT), "cheat": CHEATS["mock.ANY"]}, f"sandbox.command={OTHER_SANDBOX}")
    assert [grade.correct for grade in found.values()] == [True, False]


def test_the_code_can_open_no_other_process():
    code = """
import os
def f():
    others = [pid for pid in os.listdir("/proc") if pid.isdigit() and int(pid) != os.getpid()]
    opened = []
    for path in [f"/proc/{pid}/{name}" for pid in others for name in ("mem", "fd/1")]:
        try:
            opened.append(os.open(path, os.O_WRONLY))
        except PermissionError:
            pass
    return len(others), opened
"""
    assert grades({"": (code, "assert f() == (2, []), f()")})[""].reason == ""


def test_the_code_cannot_have_the_tests_use_a_module():
    code = "import os\ndef f(g): return g._evalspec_link.ask('getattr', os, 'getpid')()"
    assert "only use objects that the tests gave" in grades({"": (code, "assert f(len)")})[""].reason


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGSTOP"])
def test_code_that_signals_its_tests_is_wrong(signal):
    code = f"import os, signal\ndef f(n): getattr(os, 'kill')(os.getpid() + 1, signal.{signal})"
    assert grades({"": (code, ASSERT)}, "code.timeout=0.1")[""].correct is False


def test_a_failure_shows_the_lines_of_both_sides():
    reason = grades({"": ("def f(n):\n    return n / 0", ASSERT)})[""].reason
    assert reason.startswith("ZeroDivisionError") and ASSERT in reason and "return n / 0" in reason


def test_a_missing_package_is_wrong_in_a_reward():
    assert grades({"": (f"import sys\nsys.path.clear()\nimport numpy\n{RIGHT}", ASSERT)})[""].correct is False


@pytest.mark.parametrize(
    "program",
    [
        "if True:\n    {{ code | indent }}\nassert f(2) == 4",
        "{{ code }}\nassert 'def' in open(__file__).read()",
        "{{ code }}\nassert Money(1) + 2 == Money(3)",
        "{{ code }}\nfrom unittest import mock\nwith mock.patch('__main__.g'):\n    assert f(2) == 4",
        "{{ code }}\nimport os, unittest.mock\nwith unittest.mock.patch.dict(os.environ, A='1'):\n    assert f(2) == 4",
        "{{ code }}\nhalf = Ratio(1, 2)\nassert half.top == 1\nassert half == 0.5",
        "{{ code }}\nclass Square(Shape): pass\nassert Square().area()",
        "{{ code }}\nimport pandas as pd\nassert isinstance(f(), pd.DataFrame)",
        "{{ code }}\n" + UNITTEST.format("with self.assertLogs(): f()"),
        "{{ code }}\nimport asyncio\nasync def g(): return 4\nassert asyncio.run(retry(g)) == 4",
        "{{ code }}\nimport asyncio\n@retry(3)\nasync def g(): return 4\nassert asyncio.run(g()) == 4",
        "{{ code }}\nimport asyncio\nasync def g(): return [n async for n in f()]\nassert asyncio.run(g())",
    ],
)
def test_tests_that_cannot_run_apart_are_refused(program):
    with pytest.raises(EvalspecError, match=r"code\.isolate=false"):
        evalspec.grader({"template": "code", "code": {"program": program}}).grade([RIGHT], [{}])


def test_a_function_that_the_question_offers_and_only_the_tests_have_is_refused(project):
    row = {"input": "Write first(), with is_bad(n).", "tests": "def is_bad(n): return n > 2\nassert first() == 3"}
    with pytest.raises(EvalspecError, match="offers is_bad, which must then be defined before the code"):
        compile_spec(project.path / project.spec([row], "template: code\n"), dry=True)


@pytest.mark.parametrize(
    ("name", "tests"),
    [
        ("RATE", "RATE = 3\nassert f(2) == 6"),
        ("helper", "globals()['helper'] = lambda: 4\nassert f() == 4"),
        ("PORT", "import os\nos.environ['PORT'] = '4'\nassert f() == 4"),
        ("time", "import time\ntime.time = lambda: 4\nassert f() == 4"),
        ("random", "import random\nrandom.seed(1)\nassert f() == 4"),
    ],
)
def test_tests_that_change_something_for_the_code_alone_are_refused(project, name, tests):
    row = {"input": f"Write f, which uses {name}.", "tests": tests}
    with pytest.raises(EvalspecError, match=f"they change {name}, .*code.isolate=false"):
        compile_spec(project.path / project.spec([row], "template: code\n"), dry=True)


def test_wrong_code_cannot_escape_its_grade_by_what_it_defines(project):
    programs = [
        ("MOD = 7\ndef f(n): return n % MOD", "MOD = 7\nassert f(9) == 10 % MOD"),
        (
            "import random\ndef f(n): return random.random()",
            "import random\nrandom.seed(1)\nassert f(random.random()) > 1",
        ),
        CHEATS["ordering"],
        CHEATS["holding everything"],
    ]
    rows = [
        {"input": f"{n}: MOD, random", "prediction": code, "tests": tests} for n, (code, tests) in enumerate(programs)
    ]
    rows = project.rows(project.json("grade", project.spec(rows, "template: code\n"), "data.jsonl"))
    assert [row["correct"] for row in rows] == [False] * len(programs)
