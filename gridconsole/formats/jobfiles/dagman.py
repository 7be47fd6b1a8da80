"""DAGMan files: a graph whose nodes are HTCondor submit descriptions."""

import contextlib
import dataclasses
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gridconsole.formats.jobfiles import graph
from gridconsole.formats.jobfiles.batch import MAX_NAME_LENGTH, MAX_PRIORITY, grouped, whole_number
from gridconsole.formats.jobfiles.htcondor.budget import MAX_INCLUDE_DEPTH, Budget
from gridconsole.formats.jobfiles.htcondor.dag_nodes import Node, NodeReader
from gridconsole.formats.jobfiles.htcondor.lines import Line, block, lines_of, text_of
from gridconsole.formats.jobfiles.htcondor.policy import MAX_RETRIES
from gridconsole.formats.jobfiles.htcondor.submission import in_order
from gridconsole.formats.jobfiles.reading import JobFileError, Reading, Remark, Step, Surroundings
from gridconsole.formats.text import one_line, shown

_IGNORED = grouped(
    {
        "CATEGORY MAXJOBS": "nodes run as soon as there is room. A queue's limits can hold them back",
        "DOT NODE_STATUS_FILE JOBSTATE_LOG": "that file is not written. The workflow's page draws the graph",
        "SAVE_POINT_FILE": "a rerun repeats only what failed",
        "CONFIG SET_JOB_ATTR ENV": "it is for DAGMan's own job, and there is none here",
    }
)
_REFUSED = grouped(
    {
        "SCRIPT PRE_SKIP": "nothing is run on the submitting machine. Make the script a node of its own",
        "SUBDAG SPLICE CONNECT PIN_IN PIN_OUT": "graphs are not nested. Use INCLUDE, with other names for its nodes",
        "FINAL": "use a workflow file, where a step can wait for others to end in any way",
        "SERVICE PROVISIONER": "there are no such nodes here. Submit it as a job of its own",
        "ABORT-DAG-ON": "a node cannot stop the others. Those that wait for it do not run if it fails",
        "REJECT": "the file asks not to be run",
    }
)
_ALL = "ALL_NODES"
# In lower case, `node a b` is more likely to be a line of a shell script.
_DECLARES = re.compile(
    r"(?:JOB|(?-i:NODE)|FINAL|SERVICE|PROVISIONER|SPLICE|SUBDAG|SUBMIT[-_]DESCRIPTION)"
    r"\s+[^\s=]+\s+[^\s=].*|INCLUDE\s+[^\s:=]+|PARENT\s.*\sCHILD\s.*",
    re.IGNORECASE,
)
_JOINS = re.compile(r"PARENT\s[^=]*\sCHILD\s", re.IGNORECASE)
_VARIABLE = re.compile(r"""\s*(\+?[\w.]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\s"']+))""")
_WORD = re.compile(r'"([^"]+)"|(\S+)')


def looks_like(text: str) -> bool:
    """By a node or an edge that comes before anything that DAGMan would not know."""
    for line in lines_of(text):
        word, *rest = line.text.split(None, 2)
        if word == "service":  # A shell script may start with that program.
            continue
        if _DECLARES.fullmatch(line.text) or _JOINS.match(line.text):
            return True
        if _command(word) not in (*_IGNORED, *_REFUSED, *_Dag.COMMANDS) or "".join(rest).startswith(("=", ":")):
            return False
    return False


def read(text: str, surroundings: Surroundings) -> Reading:
    dag = _Dag(surroundings, Budget(surroundings.allowance))
    dag.read(lines_of(text))
    steps = dag.steps()
    name = one_line(posixpath.basename(surroundings.file_name))[:MAX_NAME_LENGTH]
    if name and surroundings.files.kind_of(f"{surroundings.file_name}.rescue001"):
        dag.warnings.append(Remark("its rescue files are ignored, so nodes that DAGMan has finished run again"))
    return Reading("dagman", steps, in_order(dag.warnings), name)


def _words(line: Line) -> list[str]:
    return [quoted or plain for quoted, plain in _WORD.findall(line.text)]


def _command(word: str) -> str:
    spelt = word.upper().replace("-", "_")
    return "ABORT-DAG-ON" if spelt == "ABORT_DAG_ON" else spelt


@contextlib.contextmanager
def _blaming(line: Line) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if isinstance(error, JobFileError) and (error.remark.line or error.remark.file):
            raise
        raise line.refusal(f"{line.text.split()[0].upper()}: {error}") from None


@dataclass
class _Dag:
    COMMANDS = ("JOB", "NODE", "SUBMIT_DESCRIPTION", "INCLUDE", "PARENT", "VARS", "RETRY", "PRIORITY", "DONE")

    surroundings: Surroundings
    _budget: Budget
    warnings: list[Remark] = field(default_factory=list)
    _nodes: dict[str, Node] = field(default_factory=dict)
    _descriptions: dict[str, list[Line]] = field(default_factory=dict)
    _about_nodes: list[Line] = field(default_factory=list)  # These may come before the nodes that they name.
    _edges: int = 0

    def read(self, lines: Iterator[Line], depth: int = 0) -> None:
        for line in lines:
            word, *words = _words(line)
            with _blaming(line):
                self._budget.spend(1 + len(words), len(line.text))
                match command := _command(word):
                    case "JOB" | "NODE":
                        self._declare(words, line, lines)
                    case "SUBMIT_DESCRIPTION" if len(words) == 2 and (end := _end_of(words[1])):
                        self._descriptions[words[0]] = block(lines, end, line)
                    case "SUBMIT_DESCRIPTION":
                        raise ValueError("write it as SUBMIT-DESCRIPTION NAME {")
                    case "INCLUDE":
                        self._include(" ".join(words), line, depth)
                    case _ if command in self.COMMANDS:
                        self._about_nodes.append(line)
                    case _ if command in _IGNORED:
                        self.warnings.append(line.remark(f"{command} is ignored: {_IGNORED[command]}"))
                    case _:
                        raise ValueError(_REFUSED.get(command, "DAGMan has no such command"))

    def _include(self, path: str, line: Line, depth: int) -> None:
        if depth >= MAX_INCLUDE_DEPTH:
            raise ValueError(f"includes may be nested at most {MAX_INCLUDE_DEPTH} deep")
        text = text_of(self.surroundings.files, path, line)
        self._budget.spend(100 + text.count("\n"), len(text))
        self.read(lines_of(text, path), depth + 1)

    def _declare(self, words: list[str], line: Line, following: Iterator[Line]) -> None:
        if len(words) < 2:
            raise ValueError("write it as JOB NAME FILE")
        name, source, *options = words
        if name in self._nodes:
            raise ValueError(f"a node is already named {name}")
        if name.upper() in ("PARENT", "CHILD", _ALL) or name != one_line(name)[:MAX_NAME_LENGTH]:
            raise ValueError(f"{shown(name)} cannot be a node's name")
        node = self._nodes[name] = Node(name, line, source)
        self._check_size(len(self._nodes))
        if end := _end_of(source):
            node.inline, after = _inline(following, end, line)
            options += after
        rest = iter(options)
        for option in rest:
            if option.upper() == "DIR" and (folder := next(rest, "")):
                node.folder = folder
            elif option.upper() in ("NOOP", "DONE"):
                node.is_noop |= option.upper() == "NOOP"
                node.is_done |= option.upper() == "DONE"
            else:
                raise ValueError(f"only DIR FOLDER, NOOP and DONE may follow the file, not {shown(option)}")

    def _check_size(self, steps: int, edges: int = 0) -> None:
        self.surroundings.allowance.check_graph(steps, edges)
        graph.check_size(steps, edges)

    def _named(self, name: str) -> Node:
        if name not in self._nodes:
            raise ValueError(f"no node is named {shown(name)}")
        return self._nodes[name]

    def _apply(self, line: Line) -> None:
        word, name, rest = [*line.text.split(None, 2), "", ""][:3]
        if word.upper() == "PARENT":
            self._link([name, *rest.split()])
            return
        nodes = list(self._nodes.values()) if name.upper() == _ALL else [self._named(name)]
        self._budget.spend(len(nodes) * (1 + len(rest) // 10))
        for node in nodes:
            match word.upper():
                case "VARS":
                    is_appended, variables = _variables(rest, line)
                    (node.appended if is_appended else node.prepended).extend(variables)
                case "RETRY":
                    node.retries = self._retries(rest.split(), line)
                case "PRIORITY":
                    node.priority = max(-MAX_PRIORITY, min(whole_number(rest, -(2**31)), MAX_PRIORITY))
                case _:
                    node.is_done = True

    def _retries(self, words: list[str], line: Line) -> int:
        if len(words) == 3 and words[1].upper() == "UNLESS-EXIT":
            self.warnings.append(line.remark("UNLESS-EXIT is ignored: a node is tried again whatever its exit code"))
        elif len(words) != 1:
            raise ValueError("write it as RETRY NAME COUNT")
        if (retries := whole_number(words[0])) > MAX_RETRIES:
            self.warnings.append(line.remark(f"RETRY: a node is tried again at most {MAX_RETRIES} times"))
        return min(retries, MAX_RETRIES)

    def _link(self, words: list[str]) -> None:
        at = next((at for at, word in enumerate(words) if word.upper() == "CHILD"), 0)
        if not 0 < at < len(words) - 1:
            raise ValueError("write it as PARENT NAME... CHILD NAME...")
        parents = dict.fromkeys(self._named(name).name for name in words[:at])
        self._edges += len(parents) * len(words[at + 1 :])
        self._check_size(len(self._nodes), self._edges)
        for name in words[at + 1 :]:
            self._named(name).parents |= parents

    def steps(self) -> list[Step]:
        for line in self._about_nodes:
            with _blaming(line):
                self._apply(line)
        nodes = list(self._nodes.values())
        order = graph.order_of(list(self._nodes), [node.parents for node in nodes])
        reader = NodeReader(self.surroundings, self._budget, self._descriptions)
        steps: list[Step] = []
        names: dict[str, list[str]] = {}  # Of each node's steps.
        edges = 0
        for node in (nodes[position] for position in order if not nodes[position].is_done):
            awaited = [name for parent in node.parents for name in names.get(parent, ())]
            with _blaming(node.line):
                own = reader.steps(node)
                self._check_size(len(steps) + len(own), edges := edges + len(own) * len(awaited))
            names[node.name] = [step.name for step in own]
            steps += [dataclasses.replace(step, after=[{"step": name} for name in awaited]) for step in own]
        if not steps:
            raise JobFileError("every node is DONE, so nothing would run" if nodes else "it has no JOB line")
        taken = {name for node, is_taken in reader.makers.is_stdout_taken().items() if is_taken for name in names[node]}
        for step in steps:
            step.job |= {"keep_stdout": True} if step.name in taken else {}
        self.warnings += reader.warnings()
        return steps


def _end_of(opening: str) -> str:
    """What closes a description that is written in the DAG file. Empty if `opening` starts none."""
    return "}" if opening == "{" else f"@{opening[2:]}" if opening.startswith("@=") else ""


def _inline(lines: Iterator[Line], end: str, opened_at: Line) -> tuple[list[Line], list[str]]:
    """The description, and the words after its end."""
    inside: list[Line] = []
    for line in lines:
        if (words := _words(line))[0] == end:
            return inside, words[1:]
        inside.append(line)
    raise opened_at.refusal(f"this description is never closed. End it with a line that has {end}")


def _variables(text: str, line: Line) -> tuple[bool, list[Line]]:
    """Whether they come after the submit file's own settings, and each as a line of that file."""
    place = re.match(r"(PREPEND|APPEND)\s+(?![\s=])", text, re.IGNORECASE)
    position, variables = place.end() if place else 0, []
    while found := _VARIABLE.match(text, position):
        if found[1].lower().startswith("queue"):
            raise ValueError("a variable's name cannot start with queue")
        value = found[3] or found[4] or re.sub(r'\\(["\\])', r"\1", found[2] or "")
        variables.append(line._replace(text=f"{found[1]} = {value}".strip()))
        position = found.end()
    if not variables or position < len(text):
        raise ValueError(f'write each as NAME="VALUE", in double quotes, not {shown(text[position:].strip())}')
    return bool(place) and text[0].upper() == "A", variables
