"""The manual's examples run, on generated files with the names that they use."""

import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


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


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if "```python" in text])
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


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    assert [
        target
        for target in re.findall(r"\]\((?!http)([^)#]+)", PAGES[page])
        if not (folder / target).exists()
    ] == []
