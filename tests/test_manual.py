"""What the manual links to and names exists: pages, headings, commands, routes and settings."""

import re
import shlex
from contextlib import suppress
from functools import cache
from itertools import pairwise, takewhile
from pathlib import Path

import click
from markdown_it import MarkdownIt

from gridagent.cli import main as grid_agent
from gridconsole.accounts.sign_on import config as sign_on
from gridconsole.api import api
from gridconsole.client.cli import main as grid
from gridconsole.launcher.cli import main as gridconsole

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]
PROGRAMS = {"grid": grid, "gridconsole": gridconsole, "grid-agent": grid_agent}
METHOD = "GET|POST|PUT|PATCH|DELETE"


@cache
def tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def texts(page, *kinds):
    return [token.content for token in tokens(page) if token.type in kinds]


def in_all_pages(find):
    return [(str(page.relative_to(ROOT)), found) for page in PAGES for found in find(page)]


def links(page):
    """Each as the file that it leads to, and the heading there."""
    for token in tokens(page):
        target = token.attrGet("href") or token.attrGet("src")
        if target and "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = (text for opening, text in pairwise(tokens(page)) if opening.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    assert not [
        (page, str(target), anchor)
        for page, (target, anchor) in in_all_pages(links)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert set(ROOT.glob("docs/*.md")) - {target for target, _ in links(ROOT / "README.md")} == set()
    assert {*PAGES[1:], *ROOT.glob("docs/*")} - {target for _, (target, _) in in_all_pages(links)} == set()


def calls(lines):
    """The words of each call of one of our programs, in which a shell variable stands for a job's id."""
    for line in lines:
        if call := re.fullmatch(rf"\s*(?:\$ |\w+=\$\(|\w+=\S+ )?(?:\S*/bin/)?((?:{'|'.join(PROGRAMS)}) [a-z].*)", line):
            words = shlex.shlex(re.sub(r"\$[a-z]+", "1", call[1]), posix=True, punctuation_chars=True)
            words.whitespace_split = True
            yield list(takewhile(lambda word: word not in {"|", "<", ">", "&", "&&", ";", ")"}, words))


def parse(command, words, *, is_whole):
    """Runs nothing. Of a call that is not whole, only the names of commands and options count."""
    context = command.context_class(command, **command.context_settings)
    if isinstance(command, click.Group):
        if rest := command.make_parser(context).parse_args(words[1:])[1]:
            parse(command.resolve_command(context, rest)[1], rest, is_whole=is_whole)
    elif is_whole:
        command.make_context(words[0], words[1:])
    else:
        with suppress(click.BadOptionUsage, click.BadArgumentUsage):
            command.make_parser(context).parse_args(words[1:])


def refusals(found, *, is_whole):
    for page, words in found:
        try:
            parse(PROGRAMS[words[0]], words, is_whole=is_whole)
        except click.ClickException as error:
            yield f"{page}: {shlex.join(words)}: {error.format_message()}"


def test_every_command_in_a_code_block_parses(monkeypatch, tmp_path):
    for kind in (click.Path, click.File):
        monkeypatch.setattr(kind, "convert", lambda self, value, *_: value)  # The reader has the files.
    monkeypatch.chdir(tmp_path)
    found = in_all_pages(lambda page: calls("\n".join(texts(page, "fence", "code_block")).splitlines()))
    for _, words in found:
        for option, value in pairwise(words):
            if option == "--input":
                Path(value).touch()
    assert list(refusals(found, is_whole=True)) == []
    assert {words[0] for _, words in found} == set(PROGRAMS) and len(found) > 100


def test_every_command_and_option_in_a_sentence_exists():
    found = in_all_pages(lambda page: calls(texts(page, "code_inline")))
    # The agent has `service` only on Windows.
    assert list(refusals([each for each in found if each[1][:2] != ["grid-agent", "service"]], is_whole=False)) == []
    assert len(found) > 100


def routes(page):
    """As a method and a path: all under `/api/v1`, and each that follows methods, as in "`GET`, `PUT /pools`"."""
    for methods, path in re.findall(rf"((?:`(?:{METHOD})`(?:,| and) )*`(?:{METHOD})) (/[^`? ]+)", page.read_text()):
        for method in re.findall(METHOD, methods):
            yield method.lower(), path.removeprefix("/api/v1")
    for path in re.findall(r"/api/v1(/[\w/{}.-]*[\w}])", page.read_text()):
        yield None, path


def test_every_route_exists():
    operations = api.get_openapi_schema(path_prefix="")["paths"] | {
        path: ["get"] for path in (api.docs_url, api.openapi_url, "/healthz", "/metrics")
    }

    def exists(method, path):
        return any(
            re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", route), path) and method in {None, *methods}
            for route, methods in operations.items()
        )

    named = in_all_pages(routes)
    assert [(page, route) for page, route in named if not exists(*route)] == []
    assert len(named) > 100


def settings(page):
    """Whole names, and those in a table's column whose heading gives the start that they share."""
    text = page.read_text()
    yield from re.findall(r"\bGRIDCONSOLE_\w*[A-Z]\b", text)
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        for heading, *cells in zip(*(re.split(r"(?<!\\)\|", row) for row in table.splitlines()), strict=True):
            if start := re.search(r"`(GRIDCONSOLE_(?:\w+_)?)`", heading):
                yield from (start[1] + name for name in re.findall(r"`([A-Z][A-Z\d_]+)`", " ".join(cells)))


def test_every_setting_is_read():
    source = (ROOT / "gridconsole/settings.py").read_text()
    read = {f"GRIDCONSOLE_{name}" for name in re.findall(r'\benv\.\w+\("(\w+)"', source)}
    read |= {f"GRIDCONSOLE_S3_{name}" for name in re.findall(r'"([A-Z_]+)"', re.search("_s3_names = .*", source)[0])}
    read |= {sign_on.PREFIX + name for name in sign_on._VARIABLES}
    for folder in ("gridconsole", "tests", "benchmarks"):
        for file in (ROOT / folder).rglob("*.py"):
            read.update(re.findall(r'(?:environ\.get\(|^\w+ = )"(GRIDCONSOLE_\w+)"', file.read_text(), re.MULTILINE))
    named = in_all_pages(settings)
    assert not [(page, name) for page, name in named if name not in read]
    assert len({name for _, name in named}) > 30
