"""Commands that use a saved model."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Literal

import click

import cofitor as cf
from cofitor.cli import options


@click.command()
@click.argument("model_file", type=options.PATH)
@click.option("-k", default=10, help="Items for each user.")
@click.option("--user", "users", multiple=True, metavar="ID", help="Only this user; repeatable.")
@click.option("--items", type=options.PATH, help="List only the items in this file, one id a line.")
@click.option("--exclude-items", type=options.PATH, help="Never list the items in this file.")
@click.option(
    "--unknown", type=click.Choice(["error", "popular"]), default="error", help="What an unknown user gets."
)
@click.option("--encoding", default="utf-8", help="The encoding of the item files.")
@click.option(
    "-o", "--output", type=options.PATH, help="A .csv, .parquet or .jsonl file.  [default: print CSV]"
)
@options.threads
def recommend(
    model_file: Path,
    k: int,
    users: tuple[str, ...],
    items: Path | None,
    exclude_items: Path | None,
    unknown: Literal["error", "popular"],
    encoding: str,
    output: Path | None,
    threads: int | None,
) -> None:
    """Write each user's best unrated items."""
    from cofitor.output import write_csv, writer_for
    from cofitor.reading.item_files import read_item_list
    from cofitor.writing import replacing

    write = write_csv if output is None else writer_for(output)
    if output is not None:
        options.check_output(output, model_file, items, exclude_items)
    model = cf.load(model_file)
    history = model.fitted.history
    allowed, denied = (
        None if path is None else read_item_list(path, history.items, encoding)
        for path in (items, exclude_items)
    )
    chosen = history.users.from_text(users) if users else None
    batches = model.recommend_batches(chosen, k, allowed, denied, unknown=unknown, num_threads=threads)
    if output is None:
        write(batches, sys.stdout.buffer)
        return
    with replacing(output) as stream:
        write(batches, stream)
    click.echo(f"Wrote lists for {len(users or history.users):,} users to {output}.", err=True)
