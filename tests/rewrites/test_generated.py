"""Generated kernels, under random combinations of rewrites, give exactly the output that they gave as written."""

import os
import random

import pytest

KERNELS = range(*map(int, os.environ.get("AUTOTUNE_TEST_KERNELS", "24").split(":")))
HELPERS = """
typedef struct { uint low, high; } Pair;
uint mixed(uint v, uint w) { return v * 2654435761u + (w >> 3); }
void bump(uint *v, uint by) { *v += by ^ 5; }
uint fetch(__global const uint *from, int at) { return from[at]; }
"""


class Generator:
    """Each work-item writes only its own row of `c`, so there is no race. Unsigned sums are exact in any order."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.pick = rng.choice
        self.size = self.pick([(64,), (96,), (37,), (250,), (16, 16), (32, 8), (12, 20), (8, 4, 6)])
        self.local = self.pick([None, [next(n for n in (8, 4, 2, 1) if extent % n == 0) for extent in self.size]])
        self.n, self.m = self.size[0] - self.pick([0, 0, 3]), self.pick([16, 32, 21, 40, 0, 1])
        self.names = iter(f"v{count}" for count in range(1000))
        self.is_tidy = rng.random() < 0.5  # as most real kernels are, so that loops are split and staged

    def index(self, counters):
        k = self.pick(counters or ["0", "3"])
        return self.pick(
            [f"i * m + {k}", f"{k} * n + i", f"j * m + {k}", f"{k} * 32 + j", k, "at", "at + 1", f"at + {k}"]
        )

    def value(self, known, counters, depth=0):
        load = f"{self.pick('ab')}[{self.index(counters)}]"
        if depth > 1 or self.random.random() < 0.3:
            return self.pick([load, load, load, *known, "(uint)i", "7u", *(f"(uint){k}" for k in counters)])
        x, y, z = (self.value(known, counters, depth + 1) for _ in range(3))
        tidy = [f"{x} + {y}", f"{x} * {y}", f"{load} * {x}", f"{x} - ({y} - {z})", f"({x} ^ {y} << 2)"]
        rough = [
            f"({self.test(known)} ? {x} : {y})",
            f"mixed({x}, {y})",
            f"b[({x}) % 64]",
            f"fetch(a, {self.index(counters)})",
        ]
        rough += [f"({x}) / (({y}) % 5 + 1)", f"((uint2)({x}, {y})).y", "(uint)get_global_size(0)", f"-~({x})"]
        return self.pick(tidy if self.is_tidy else tidy + rough)

    def test(self, known):
        return self.pick(
            [
                "i > 2",
                "j < 5",
                "i + j < 19",
                "(uint)i - 4 < 9",
                "m > 8",
                "a[at] & 1",
                f"{self.pick(known or ['at'])} % 3",
            ]
        )

    def block(self, known, counters, depth):
        known = list(known)
        return "\n".join(self.statement(known, counters, depth) for _ in range(self.random.randint(1, 3)))

    def loop(self, known, counters, depth):
        k, start, stop = (
            next(self.names),
            self.pick(["0", "0", "1", "i % 4"]),
            self.pick(["m", "m", "17", "half_m", "i % 9 + j"]),
        )
        header = (
            f"{k} = {start}; {k} {self.pick(['<', '<', '<='])} {stop}; {self.pick([f'{k}++', f'++{k}', f'{k} += 2'])}"
        )
        counters, term = [*counters, k], self.value([], [*counters, k])
        sums = [f"s += {term};", f"c[at] += {term};", f"t = t + {term};", f"c[1024 + at * 44 + {k}] -= {term};"]
        body = self.pick(sums) if self.is_tidy or depth else self.block(known, counters, depth + 1)
        jump = self.pick(["", "", "", f"if ({self.test(known)}) {self.pick(['break', 'continue'])};"])
        body = f"{{ {'' if self.is_tidy else jump} {body} }}"
        return self.pick([f"for (int {header}) {body}", f"int {k}; for ({header}) {body}"])

    def statement(self, known, counters, depth):
        name, value, test = next(self.names), self.value(known, counters), self.test(known)
        kinds = {
            "declare": lambda: known.append(name) or f"uint {name} = {value};",
            "later": lambda: known.append(name) or f"uint {name}; {name} = {value};",
            "assign": lambda: f"{self.pick(known)} {self.pick(['=', '+=', '^='])} {value};",
            "store": lambda: f"c[at] {self.pick(['=', '+=', '*='])} {value};",
            "loop": lambda: self.loop(known, counters, depth),
            "if": lambda: f"if ({test}) {{ {self.block(known, counters, depth + 1)} }}",
            "count": lambda: f"uint {name} = 0; if ({test}) {{ {name}++; c[at] += a[at]; }} t += {name};",
            "else": lambda: f"if ({test}) {{ {self.block(known, counters, depth + 1)} }} else s++;",
            "array": lambda: f"uint {name}[3] = {{s, {value}}}; {name}[i % 3] += t; s = {name}[j % 3];",
            "address": lambda: f"bump(&{self.pick(known)}, {value});",
            "struct": lambda: f"Pair {name} = {{t, {value}}}; {name}.low += 3; t = {name}.low * {name}.high;",
            "pointer": lambda: f"__global const uint *{name} = a + i * m; s += {name}[2] + *{name};",
            "switch": lambda: f"switch (s % 3) {{ case 0: t += {value}; case 1: s ^= 9; break; default: t--; }}",
            "while": lambda: f"int {name} = i % 3; do {{ s += {value}; }} while ({name}-- > 0);",
            "atomic": lambda: f"atomic_add(c + 16000 + i % 5, {value});",
            "return": lambda: f"if ({test}) {{ c[at] += s; return; }}",
            "shadow": lambda: f"{{ uint s = t + 1; t = s * ({value}); }}",
        }
        names = ["declare", "assign", "store", "loop", "loop", "loop"] if self.is_tidy else [*kinds, "loop"]
        return kinds[self.pick(names if depth < 2 else ["assign", "store"])]()

    def body(self):
        ids = ["get_global_id(0)", "get_group_id(0) * get_local_size(0) + get_local_id(0)"]
        ids += [f"get_local_id(0) + {self.local[0]} * get_group_id(0)"] if self.local else []
        first, second = self.pick(ids), "get_global_id(1) + get_global_id(2) * get_global_size(1)"
        second = self.pick([second, "get_global_id(1)"] if len(self.size) < 3 else [second])
        head = f"const {self.pick(['int', 'int', 'uint', 'size_t'])} i = {first}; int j = {second};"
        head += f" int at = j * {self.pick(['n', self.size[0]])} + i; uint s = 0, t = 1;"
        work = f"const int half_m = m / (n / n + 1);\n{self.block(['s', 't'], [], 0)}\nc[at] += s + t;"
        bounds = self.pick(["i < n", "i < n && j < 15", "i >= 1 && i < n - 1 && j > 0 - (n < 30)"])
        return self.pick([f"{head}\nif ({bounds}) {{\n{work}\n}}", f"{head}\nif (!({bounds})) return;\n{work}"])


@pytest.mark.parametrize("seed", KERNELS)
def test_any_combination_keeps_the_output(plain, verified, seed):
    made = Generator(seed)
    body, kind = made.body(), made.pick(["cpu", "gpu"])  # for which the vectors are written
    _combine(plain(body, made.size, made.local, made.n, made.m, "uint32", HELPERS, kind=kind), made.random, verified)


@pytest.mark.parametrize("seed", KERNELS[::3])
def test_so_does_any_combination_in_cuda(plain, verified, cuda_device, seed):
    made = Generator(seed)
    made.local = made.local or [1] * len(made.size)
    problem = plain(made.body(), made.size, made.local, made.n, made.m, "uint32", HELPERS, on=cuda_device)
    _combine(problem, made.random, verified)


def _combine(problem, rng, verified):
    candidates = problem.candidates
    configs = [candidates.config(candidates.rows[rng.randrange(len(candidates.rows))]) for _ in range(400)]
    # Small ones build quickly. The rarer rewrites come first, or few kernels would meet them.
    small = [c for c in configs if c.get("unroll", 0) <= 4 and _copies(c) <= 8]
    chosen = [next((c for c in small if c.get(name, idle) != idle), small[0]) for name, idle in RARE.items()]
    plans = verified(
        problem, *{tuple(c.items()): c for c in (*chosen, next(c for c in small if c != problem.default))}.values()
    )
    assert any(plan.rewritten for plan in plans)


RARE = {"split": 1, "stage": 0, "vector": 1}


def _copies(config):
    return config.get("coarsen_x", 1) * config.get("coarsen_y", 1) * config.get("coarsen_z", 1)
