"""Every command and option, from `--help`."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from harness import tools
from reference.markdown import prose, table

INTRODUCTION = """\
[The CLI](../cli.md) and [Measuring](../measuring.md) show these in use.
Options that several commands share are [at the end](#shared-options)."""

# clap indents a name by up to six spaces, and the further lines of its text by more.
ENTRY = re.compile(r"^ {2,6}(\S+(?: \S+)*)(.*(?:\n(?: {7,}.*)?$)*)", re.MULTILINE)
HEADING = re.compile(r"^(\S.*):\n(?= {2})", re.MULTILINE)
CLAPS_OWN = {"help", "-h, --help", "-V, --version"}


@dataclass(frozen=True)
class Group:
    """The commands or options under one heading, each with its text."""

    heading: str
    entries: tuple[tuple[str, str], ...]

    @property
    def title(self) -> str:
        return self.heading.partition(" (")[0]

    def table(self) -> str:
        rows = ([f"`{name}`", text] for name, text in self.entries)
        return table([prose(self.heading), "Meaning"], rows)


@dataclass(frozen=True)
class Help:
    about: str
    usage: str
    groups: list[Group]


def page() -> Iterator[str]:
    commands = next(group for group in _help().groups if group.heading == "Commands")
    helps = {name: _help(name) for name, _ in commands.entries}
    uses = Counter(group for each in helps.values() for group in each.groups)
    shared = [g for g in uses if uses[g] > 1 and g.heading not in ("Options", "Arguments")]
    yield from ("# Commands", INTRODUCTION)
    for name, each in helps.items():
        yield from (f"## corelane {name}", prose(each.about), f"```text\n{each.usage}\n```")
        yield from (group.table() for group in each.groups if group not in shared)
        if links := [_link(group.title) for group in each.groups if group in shared]:
            yield f"Shared options: {', '.join(links)}."
    yield "## Shared options"
    for group in shared:
        yield from (f"### {group.title}", group.table())


def _help(*command: str) -> Help:
    # With no environment, since the text shows the values of variables.
    words = [str(tools.binary("corelane")), *command, "--help"]
    about, rest = subprocess.check_output(words, env={}, text=True).split("Usage: ", 1)
    usage, *sections = HEADING.split(rest)
    groups = map(_group, sections[::2], sections[1::2])
    usage = "\n".join(line.strip() for line in usage.strip().splitlines())
    return Help(about, usage, [group for group in groups if group.entries])


def _group(heading: str, lines: str) -> Group:
    entries = ((name, _text(text)) for name, text in ENTRY.findall(lines) if name not in CLAPS_OWN)
    return Group(heading, tuple(entries))


def _text(lines: str) -> str:
    """A list goes on one line, and a variable is shown without its empty value."""
    return prose(re.sub(r"\n +- ", " • ", lines)).replace("=]", "]")


def _link(title: str) -> str:
    return f"[{title}](#{title.lower().replace(' ', '-')})"
