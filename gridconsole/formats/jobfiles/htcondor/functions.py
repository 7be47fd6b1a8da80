"""The function macros, such as `$INT(n,%04d)` and `$Fn(file)`."""

import math
import posixpath
import random
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from gridconsole import classad
from gridconsole.formats.jobfiles.htcondor import expressions, late

if TYPE_CHECKING:
    from gridconsole.formats.jobfiles.htcondor.macros import Macros

_FORMAT = re.compile(r"([^%]*)%([-+ #0]{0,5}[0-9]{0,2}(?:\.[0-9]{1,2})?)l{0,2}([a-zA-Z])([^%]*)")
_ZERO_PADDED = re.compile(r"(?:[0.]([0-9]{1,2}))?")
_EVALUATION_COST = 10  # As many plain macros take about as long.


def call(macros: "Macros", name: str, body: str) -> str:
    try:
        if name == "$":
            return _at_match_time(macros, body)
        return _FUNCTIONS[name](macros, body) if name in _FUNCTIONS else _file_parts(macros, name[1:], body)
    except ValueError as error:
        raise ValueError(f"{late.shown(f'${name}({body})')}: {error}") from None


def _value(macros: "Macros", word: str) -> str:
    """An argument is a macro's name, or else stands for itself."""
    value = macros.value_of(word.strip().lower())
    return word.strip() if value is None else value


def _evaluated(macros: "Macros", text: str) -> classad.Value:
    macros.budget.spend(_EVALUATION_COST + len(text))
    return expressions.evaluated(late.known_now(text))


def _number(macros: "Macros", word: str) -> float:
    value = _evaluated(macros, text := _value(macros, word))
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{late.shown(text)} is not a number")
    return value


def _format(text: str, letters: str) -> re.Match[str]:
    if not (found := _FORMAT.fullmatch(text.strip())) or found[3] not in letters:
        raise ValueError(f"{late.shown(text)} is not a format such as %{letters[0]}")
    return found


def _formatted(form: re.Match[str], value: object) -> str:
    return form[1] + f"%{form[2]}{form[3]}" % value + form[4]


def _int(macros: "Macros", body: str) -> str:
    word, _, text = body.partition(",")
    form, value = _format(text or "%d", "diuxXo"), _value(macros, word)
    if value in (late.CLUSTER, late.PROCESS) and form[3] in "diu" and (padding := _ZERO_PADDED.fullmatch(form[2])):
        return form[1] + late.mark(value.strip("\0"), int(padding[1] or 0)) + form[4]
    return _formatted(form, int(_number(macros, word)))


def _real(macros: "Macros", body: str) -> str:
    word, _, text = body.partition(",")
    return _formatted(_format(text or "%.16G", "feEgGd"), float(_number(macros, word)))


def _string(macros: "Macros", body: str) -> str:
    word, _, text = body.partition(",")
    value = late.known_now(_value(macros, word))
    try:
        result = _evaluated(macros, value)
    except classad.ExpressionError:
        result = value
    return _formatted(_format(text or "%s", "s"), result if isinstance(result, str) else value)


def _eval(macros: "Macros", body: str) -> str:
    value = _evaluated(macros, _value(macros, body))
    return value if isinstance(value, str) else classad.literal(value)


def _substr(macros: "Macros", body: str) -> str:
    name, *words = body.split(",")
    if len(words) not in (1, 2):
        raise ValueError("takes a macro's name, a start, and perhaps a length")
    start, *length = (int(_number(macros, word)) for word in words)
    return late.known_now(macros.value_of(name.strip().lower()) or "")[start:][: length[0] if length else None]


def _choices(macros: "Macros", text: str) -> list[str]:
    return [each.strip() for each in (text if "," in text else _value(macros, text)).split(",")]


def _choice(macros: "Macros", body: str) -> str:
    word, _, rest = body.partition(",")
    index, choices = int(_number(macros, word)), _choices(macros, rest)
    if not rest or not 0 <= index < len(choices):
        raise ValueError(f"there is no item {index}")
    return choices[index]


def _random_choice(macros: "Macros", body: str) -> str:
    macros.need_own_task()
    return random.choice(_choices(macros, body))


def _random_integer(macros: "Macros", body: str) -> str:
    macros.need_own_task()
    least, most, step = [*(int(_number(macros, word)) for word in body.split(",")), 1, 1][:3]
    if body.count(",") not in (1, 2) or least > most or step < 1:
        raise ValueError("takes the least, the most, and perhaps a step")
    return str(random.randrange(least, most + 1, step))


def _env(macros: "Macros", body: str) -> str:
    name, has_default, default = late.known_now(body).partition(":")
    around = macros.surroundings
    described = {"PWD": around.folder, "USER": around.user, "HOSTNAME": around.host}
    if (value := around.env.get(name, around.login.get(name) or described.get(name) or None)) is not None:
        return value
    if not has_default:
        macros.unset_variables.add(name)
    return default if has_default else "UNDEFINED"


def _basename(macros: "Macros", body: str) -> str:
    word, _, suffix = body.partition(",")
    return _file_parts(macros, "nx", word).removesuffix(suffix.strip())


def _file_parts(macros: "Macros", letters: str, body: str) -> str:
    path = _value(macros, body)
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in letters:
        path = posixpath.join(macros.surroundings.folder, path)
    if "u" in letters:
        path = path.replace("\\", "/")
    if set(letters) & set("pdnx"):
        path = _chosen_parts(path, letters)
    if "w" in letters:
        path = path.replace("/", "\\")
    quote = "" if "q" not in letters else "'" if "a" in letters else '"'
    return quote + path + quote


def _chosen_parts(path: str, letters: str) -> str:
    *folders, name = path.split("/")
    stem, extension = posixpath.splitext(name)
    folders = folders[-letters.count("d") :] if "d" in letters else folders if "p" in letters else []
    folder = "".join(f"{each}/" for each in folders)
    has_stem = "n" in letters or ("x" in letters and bool(folder))
    name = stem * has_stem + extension * ("x" in letters)
    if "b" not in letters or has_stem:
        return folder + name
    return name.removeprefix(".") if "x" in letters else folder.removesuffix("/")


def _at_match_time(macros: "Macros", body: str) -> str:
    """HTCondor fills in `$$()` from the machine. Only what needs no machine, or has a placeholder, can be given."""
    if body.startswith("[") and body.endswith("]"):
        expression = expressions.parsed(body[1:-1])
        if expression.reads <= {"procid"}:
            index = int(late.known_now(macros.value_of("process") or "0")) if expression.reads else 0
            macros.budget.spend(_EVALUATION_COST + len(body))
            value = expressions.evaluated(expression.text, {"procid": index})
            return value if isinstance(value, str) else classad.literal(value)
    known = {"condorscratchdir": late.SCRATCH, "machine": late.MACHINE, "dollardollar": "$$"}
    if (name := body.partition(":")[0].lower()) not in known:
        raise ValueError("a machine's attributes cannot be filled in. Read them from the file $_CONDOR_MACHINE_AD")
    return known[name]


_FUNCTIONS: dict[str, Callable[["Macros", str], str]] = {
    "BASENAME": _basename,
    "CHOICE": _choice,
    "DIRNAME": lambda macros, body: _file_parts(macros, "p", body),
    "ENV": _env,
    "EVAL": _eval,
    "INT": _int,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "REAL": _real,
    "STRING": _string,
    "SUBSTR": _substr,
}
NAMES = "|".join([*_FUNCTIONS, "F[fpduwnxbqa]{0,20}"])
