"""The manual's examples run, on generated files with the names that they use."""

import re
import runpy
import shlex
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest

from cofitor import api

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
NEED_A_CLUSTER = {"cluster.md"}


@pytest.fixture(autouse=True)
def files(ratings, tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    table = ratings.to_arrow().append_column("timestamp", [np.arange(len(ratings))])
    pyarrow.csv.write_csv(table, "ratings.csv")
    write(
        "movieId,title\n" + "".join(f"{item},Film {item}\n" for item in ratings.items.as_list), "movies.csv"
    )
    write("user,item,rating\n1,2,4\n", "today.csv")
    for name, first in (("views.csv", 0), ("sales.csv", 5)):
        write("user,item\n" + "".join(f"{n},{(n + first) % 200 + 1}\n" for n in range(1, 300)), name)
    header = "Shopper;Product;Stars;Date\n"
    days = [date(2024, 1, 1) + timedelta(day) for day in range(365)]
    rows = (
        f"C{row['user_id']};P{row['item_id']};{row['rating']:.0f},0;{days[n * 101 % 365]:%d.%m.%Y}\n"
        for n, row in enumerate(table.to_pylist())
    )
    write(header + "".join(rows), "export.csv")
    write(
        header + "C9001;P2;5,0;02.01.2025\nC9001;P7;4,5;02.01.2025\nC9001;P9001;3,0;02.01.2025\n", "new.csv"
    )


@pytest.fixture(scope="module")
def make_api():
    return runpy.run_path(str(ROOT / "docs" / "make_api.py"))


@pytest.mark.parametrize(
    "page", [name for name, text in PAGES.items() if "```python" in text and name not in NEED_A_CLUSTER]
)
def test_the_python_examples_run(page):
    names = {"__name__": "example"}
    for example in re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL):
        exec(example, names)
    assert "cf" in names


def test_the_listed_commands_run(cli):
    commands = [
        shlex.split(line) for line in re.findall(r"^\| `cofitor (.*?)`", PAGES["cli.md"], re.MULTILINE)
    ]
    assert len(commands) > 10
    for command in commands:
        # The long ones have tests of their own; here their options must only exist.
        cli(*command, *["--help"] * (command[0] in ("demo", "reproduce", "bench")))


def test_the_commands_of_getting_started_run(cli):
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGES["getting-started.md"], re.DOTALL))
    commands = re.findall(r"^cofitor (.*)", script, re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        cli(*shlex.split(command, comments=True))
    assert "C9001" in Path("recs.csv").read_text()


def without_code(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)


def anchors(text):
    """The headings' anchors as GitHub makes them, which numbers repeats."""
    headings = re.findall(r"^#+ (.*)", without_code(text), re.MULTILINE)
    slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{slug}-{n}" if n else slug for slug in slugs for n in range(slugs.count(slug))}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"

    def exists(link):
        name, _, anchor = link.partition("#")
        target = folder / (name or page)
        return target.exists() and (not anchor or anchor in anchors(target.read_text(encoding="utf-8")))

    links = re.findall(r"\]\((?!http)([^)]+)", without_code(PAGES[page]))
    assert [link for link in links if not exists(link)] == []


def test_the_api_page_is_current(make_api):
    assert PAGES["api.md"] == make_api["page"](), "run: python docs/make_api.py"


def test_every_public_name_has_a_docstring(make_api):
    things = {name: thing for section in make_api["sections"]().values() for name, thing in section.items()}
    assert {name.partition(".")[0] for name in things} >= set(api.__all__) - {"__version__"}
    for name, thing in things.items():
        assert make_api["docstring"](name, thing)
        for short, member in make_api["members"](thing).items() if isinstance(thing, type) else ():
            assert make_api["docstring"](f"{name}.{short}", member)
