"""Times typical expressions beside HTCondor, and hostile ones: `.venv/bin/python benchmarks/expressions.py`."""

import timeit
from collections.abc import Callable
from functools import partial

from gridconsole.classad import Ad, Expression, Value, literal, parse

JOB: dict[str, Value] = {
    "Owner": "wren",
    "RequestCpus": 4,
    "RequestMemory": 8192,
    "RequestDisk": 100_000,
    "GPGPU": True,
}
NODE: dict[str, Value] = {
    "Machine": "node299.example.org",
    "Arch": "X86_64",
    "OpSys": "LINUX",
    "Cpus": 32,
    "Memory": 128_000,
    "Disk": 900_000_000,
    "SlotID": 2,
    "Features": "avx2, ssd, ib",
}
TYPICAL = {
    "Requirements": (
        'TARGET.Arch == "X86_64" && TARGET.OpSys == "LINUX" && TARGET.Cpus >= RequestCpus'
        " && TARGET.Memory >= RequestMemory && TARGET.Disk >= RequestDisk"
    ),
    "GPU slots": "((SlotID < 3) && (GPGPU =?= True)) || ((SlotID > 2) && (GPGPU =!= True))",
    "Rank": '(Owner == "wren") * 1000 + Memory / 1024 - Cpus',
    "stringListMember": 'stringListMember("ssd", Features)',
    "regexp": 'regexp("^node[0-9]+[.]", Machine)',
    "300 host names": " || ".join(f'Machine == "node{number:03}.example.org"' for number in range(300)),
}


def doubling(first: Value, shape: str) -> Ad:
    return {"a0": first} | {f"a{index + 1}": parse(shape.replace("_", f"a{index}")) for index in range(40)}


HOSTILE: dict[str, tuple[str, Ad]] = {
    "doubling sums": ("a40", doubling(1, "_ + _")),
    "doubling strings": ("a40", doubling("x", "strcat(_, _)")),
    "doubling lists": ("a40", doubling(1, "{_, _}")),
    "backtracking": ('regexp("(a|aa)+$", s)', {"s": "a" * 60 + "!"}),
    "nested repeats": ('regexp("((a{999}){999}){999}", "a")', {}),
}


def microseconds(run: Callable[[], object], number: int = 2000) -> float:
    return min(timeit.repeat(run, number=number, repeat=5)) / number * 1e6


def ours(expression: Expression) -> Callable[[], object]:
    job, node = ({name.lower(): value for name, value in ad.items()} for ad in (JOB, NODE))
    return partial(expression.evaluate, job, node)


def theirs(text: str) -> Callable[[], object] | None:
    try:
        import htcondor2  # noqa: F401, I001  Without it, classad2 does not look in the target.
        import classad2
    except ImportError:
        return None
    return partial(classad2.ExprTree(text).eval, classad2.ClassAd(JOB), classad2.ClassAd(NODE))


def main() -> None:
    print(f"{'microseconds':<20}{'gridconsole':>12}{'classad2':>12}")
    for name, text in TYPICAL.items():
        evaluate, reference = ours(parse(text)), theirs(text)
        if reference and reference() != evaluate():
            raise SystemExit(f"{name}: the two evaluators disagree")
        their_time = f"{microseconds(reference):.1f}" if reference else "absent"
        print(f"{name:<20}{microseconds(evaluate):>12.1f}{their_time:>12}")
    print(f"\n{'milliseconds':<20}{'gridconsole':>12}{'result':>12}")
    for name, (text, ad) in HOSTILE.items():
        hostile = partial(parse(text).evaluate, ad)
        print(f"{name:<20}{microseconds(hostile, number=3) / 1000:>12.1f}{literal(hostile()):>12}")


if __name__ == "__main__":
    main()
