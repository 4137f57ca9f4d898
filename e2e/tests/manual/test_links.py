"""What the manual points to exists."""

import re

from harness.tools import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def text(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / (path or page.name)).resolve(), anchor


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_leads_to_every_page():
    unreached, to_read = set(PAGES), [ROOT / "README.md"]
    while to_read:
        page = to_read.pop()
        if page in unreached:
            unreached.remove(page)
            to_read += [target for target, _ in links(page)]
    assert not unreached


def test_every_make_target_that_is_named_exists():
    named = {
        target
        for page in PAGES
        for target in re.findall(r"(?:`|^)make ([a-z0-9-]+)", page.read_text(), re.MULTILINE)
    }
    assert "test" in named
    assert named <= set(
        re.findall(r"^([a-z0-9-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    )


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([\w/-]+(?:\.rs|/))`", (ROOT / "docs/architecture.md").read_text())
    roots = [ROOT, ROOT / "node-agent/src"]
    assert paths
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
