"""Commands that use a saved model."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

import cofitor as cf
from cofitor.cli import options
from cofitor.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from cofitor.ids import Id

model_argument = click.argument("model_file", type=options.PATH)
titles_option = click.option(
    "--titles", type=options.PATH, help="A table of items with a title or name column."
)
encoding_option = click.option("--encoding", default="utf-8", help="The encoding of the item files.")
list_options = options.together(
    click.option("-k", default=10, help="Items for each user."),
    click.option("--items", type=options.PATH, help="List only the items in this file, one id a line."),
    click.option("--exclude-items", type=options.PATH, help="Never list the items in this file."),
    titles_option,
)


class Titles:
    """Items' titles, if a file of them was given."""

    def __init__(self, model: cf.Model, path: Path | None, encoding: str) -> None:
        from cofitor.reading.item_files import read_titles

        self.items = model.fitted.history.items
        self.titles = None if path is None else read_titles(path, self.items, encoding)

    def joined(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if self.titles is None:
            return batch
        return batch.append_column("title", self.titles.take(self.items.match(batch["item_id"])))

    def label(self, item: Id) -> str:
        title = None if self.titles is None else self.titles[self.items.index(item)].as_py()
        return f"item {item}" if title is None else f"{title} (item {item})"

    def echo(self, rank: int, item: Id, score: float) -> None:
        click.echo(f"{rank:>3}. {score:7.3f}  {self.label(item)}")


@click.command()
@model_argument
@list_options
@click.option("--user", "users", multiple=True, metavar="ID", help="Only this user; repeatable.")
@click.option(
    "--unknown", type=click.Choice(["error", "popular"]), default="error", help="What an unknown user gets."
)
@encoding_option
@click.option(
    "-o", "--output", type=options.PATH, help="A .csv, .parquet or .jsonl file; with --ray, a folder."
)
@options.ray
@options.threads
def recommend(
    model_file: Path,
    k: int,
    users: tuple[str, ...],
    items: Path | None,
    exclude_items: Path | None,
    unknown: Literal["error", "popular"],
    titles: Path | None,
    encoding: str,
    output: Path | None,
    ray: str | None,
    threads: int | None,
) -> None:
    """Write each user's best unrated items. Without -o, print CSV, or readable lists for --user."""
    from cofitor.cpu import Cpu
    from cofitor.recommending import Request

    if ray is not None and output is None:
        raise InputError("--ray writes a folder of Parquet files; name it with -o")
    write = _writer(output if ray is None else None, model_file, items, exclude_items, titles)
    model = cf.load(model_file, mmap=ray is not None)
    history, names = model.fitted.history, Titles(model, titles, encoding)
    allowed, denied = (_item_list(path, model, encoding) for path in (items, exclude_items))
    chosen = history.users.from_text(users) if users else None
    if chosen is not None and output is None:
        for user in chosen.to_pylist():
            found = model.recommend_one(user, k, allowed, denied, unknown=unknown)
            note = (
                " is unknown, so these are popular items" * isinstance(found, cf.Fallback)
                if found
                else " has nothing left to list"
            )
            click.echo(f"User {user}{note}:")
            for rank, (item, score) in enumerate(found, 1):
                names.echo(rank, item, score)
        return
    request = Request(chosen, k, allowed, denied, unknown=unknown)
    if ray is not None and output is not None:
        from cofitor.cluster.lists import write_lists

        write_lists(ray, model_file, output, request, threads, None, names.joined)
    else:
        write(map(names.joined, model.fitted.batches(request, Cpu.choose(threads), None)))
    if output is not None:
        click.echo(f"Wrote lists for {len(users or history.users):,} users to {output}.", err=True)


@click.command()
@model_argument
@list_options
@click.option("-o", "--output", type=options.PATH, help="A .csv, .parquet or .jsonl file.")
@options.reading
def recommend_for(
    model_file: Path,
    k: int,
    items: Path | None,
    exclude_items: Path | None,
    titles: Path | None,
    output: Path | None,
    **given: Any,
) -> None:
    """Write lists for people who are not in the model, from their RATINGS. Without -o, print CSV."""
    write = _writer(output, model_file, items, exclude_items, titles, *options.sources(given))
    model, encoding = cf.load(model_file), given["encoding"]
    names, ratings = Titles(model, titles, encoding), options.read_later_ratings(given, model)
    allowed, denied = (_item_list(path, model, encoding) for path in (items, exclude_items))
    table = model.recommend_for_many(ratings, k, allowed, denied, num_threads=given["threads"])
    write(map(names.joined, table.to_batches()))
    if output is not None:
        click.echo(f"Wrote lists for {len(table['user_id'].unique()):,} users to {output}.", err=True)


def _writer(output: Path | None, *inputs: Path | None) -> Callable[[Iterator[pa.RecordBatch]], None]:
    """What writes rows to `output`, or else prints them. A bad name is refused now, before any work."""
    from cofitor.output import check_replaceable, write_csv, writer_for
    from cofitor.writing import replacing

    if output is None:
        return lambda batches: write_csv(batches, sys.stdout.buffer)
    write = writer_for(output)
    options.check_output(output, *inputs)
    check_replaceable(output)

    def write_file(batches: Iterator[pa.RecordBatch]) -> None:
        with replacing(output) as stream:
            write(batches, stream)

    return write_file


def _item_list(path: Path | None, model: cf.Model, encoding: str) -> pa.Array | None:
    from cofitor.reading.item_files import read_item_list

    return None if path is None else read_item_list(path, model.fitted.history.items, encoding)


@click.command()
@model_argument
@click.argument("item")
@click.option("-k", default=10, help="How many items.")
@titles_option
@encoding_option
def similar(model_file: Path, item: str, k: int, titles: Path | None, encoding: str) -> None:
    """Print the items most like ITEM."""
    model = cf.load(model_file)
    names = Titles(model, titles, encoding)
    [wanted] = names.items.from_text([item]).to_pylist()
    found = model.similar_items(wanted, k)
    click.echo(f"Like {names.label(wanted)}:")
    for rank, (other, score) in enumerate(found, 1):
        names.echo(rank, other, score)


@click.command()
@model_argument
@click.argument("user")
@click.argument("item")
@click.option("-k", default=10, help="The length of the list in question.")
@titles_option
@encoding_option
@options.as_json
def explain(
    model_file: Path, user: str, item: str, k: int, titles: Path | None, encoding: str, as_json: bool
) -> None:
    """Say why ITEM is, or is not, in USER's list."""
    model = cf.load(model_file)
    names = Titles(model, titles, encoding)
    found = model.explain(
        model.fitted.history.users.from_text([user])[0].as_py(), names.items.from_text([item])[0].as_py(), k
    )
    click.echo(json.dumps(found, indent=2) if as_json else found.describe(names.label))
