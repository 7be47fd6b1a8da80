"""condor_q's output for programs: -autoformat, -format, -long and -json."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from gridconsole.classad import ERROR, UNDEFINED, Expression, Value, literal
from gridconsole.client.shims.condor_ads import JobAd, cluster_of, expression
from gridconsole.client.shims.invocation import Refusal
from gridconsole.formats.text import inert

_CONVERSION = re.compile(r"%%|%([-+ 0#]*[0-9]{0,4}(?:\.[0-9]{1,3})?)l{0,2}([a-zA-Z])")


def _plain(value: Value) -> str:
    return inert(value) if isinstance(value, str) else literal(value)


def _written(value: Value | Expression) -> str:
    return inert(str(value) if isinstance(value, Expression) else literal(value))


def autoformat(ads: Iterable[JobAd], letters: str, texts: Sequence[str]) -> Iterator[str]:
    if unknown := set(letters) - set("jlhVr,tng"):
        raise Refusal(f"-autoformat has no option {min(unknown)}")
    wanted = [expression(text) for text in texts]
    between = "," * ("," in letters) + ("\n" if "n" in letters else "\t" if "t" in letters else " ")

    def cell(ad: JobAd, text: str, each: Expression) -> str:
        if "r" in letters:
            shown = _written(ad.get(text.lower(), each if not text.isidentifier() else UNDEFINED))
        else:
            shown = (_written if "V" in letters else _plain)(ad.value_of(each))
        return f"{text} = {shown}" if "l" in letters else shown

    def row(ad: JobAd) -> list[str]:
        job_id = f"{'ID = ' * ('l' in letters)}{cluster_of(ad.entry.job)}.{ad.entry.index}"
        return [job_id] * ("j" in letters) + [cell(ad, *pair) for pair in zip(texts, wanted, strict=True)]

    rows: Iterable[list[str]] = map(row, ads)
    if "h" in letters:
        rows = [["ID"] * ("j" in letters) + list(texts), *rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows = [[text.ljust(width) for text, width in zip(cells, widths, strict=True)] for cells in rows]
    return ("\n" * ("g" in letters) + between.join(cells) + "\n" for cells in rows)


def _printf(form: str, value: Value) -> str:
    def convert(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        if found[2] in "dixXfgeG" and isinstance(value, int | float):
            return str(f"%{found[1]}{found[2]}" % (int(value) if found[2] in "dixX" else value))
        return f"%{found[1]}s" % (_written(value) if found[2] == "V" else _plain(value))

    return _CONVERSION.sub(convert, form.replace("\\n", "\n").replace("\\t", "\t"))


def formatted(ads: Iterable[JobAd], pairs: Sequence[Sequence[str]]) -> Iterator[str]:
    wanted = [(form, expression(text)) for form, text in pairs]
    for ad in ads:
        values = ((form, ad.value_of(each)) for form, each in wanted)
        yield "".join(_printf(form, value) for form, value in values if value is not UNDEFINED and value is not ERROR)


def _items(ad: JobAd, only: Sequence[str]) -> dict[str, Value | Expression]:
    names = [name.lower() for name in only if name.lower() in ad] if only else list(ad)
    return {ad.spelling(name): ad[name] for name in names}


def in_full(ads: Iterable[JobAd], only: Sequence[str]) -> Iterator[str]:
    for ad in ads:
        yield "".join(f"{name} = {_written(value)}\n" for name, value in _items(ad, only).items()) + "\n"


def as_json(ads: Iterable[JobAd], only: Sequence[str]) -> Iterator[str]:
    """As in HTCondor, there is nothing at all for no jobs, rather than an empty list."""

    def simple(value: Value | Expression) -> object:
        if isinstance(value, Expression) and isinstance(constant := value.evaluate({}), str | int | float):
            value = constant if literal(constant).lower() == str(value).lower() else value
        return value if isinstance(value, str | int | float) else f"/Expr({_written(value)})/"

    if found := [{name: simple(value) for name, value in _items(ad, only).items()} for ad in ads]:
        yield json.dumps(found, indent=2) + "\n"
