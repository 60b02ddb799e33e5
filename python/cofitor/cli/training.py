"""Commands that go from ratings to a model."""

import json
import time
from pathlib import Path
from typing import Any

import click

import cofitor as cf
from cofitor.cli import options
from cofitor.errors import InputError


@click.command()
@options.reading
@options.as_json
def inspect(as_json: bool, **given: Any) -> None:
    """Show how RATINGS are read: columns, counts, scale and purchases."""
    summary = options.read_ratings(given).summary()
    click.echo(json.dumps(summary, indent=2) if as_json else summary)


@click.command()
@click.option("-o", "--output", required=True, type=options.PATH, help="The model file to write.")
@options.modelling
@click.option("--checkpoint", type=options.PATH, help="Keep progress here; the same command resumes from it.")
@options.ray
@click.option("--workers", type=int, help="With --ray: how many share the users.  [default: one a node]")
@options.reading
def train(output: Path, checkpoint: Path | None, ray: str | None, workers: int | None, **given: Any) -> None:
    """Train a model on RATINGS and save it."""
    model = options.make_model(given)
    options.check_model_output(output, *options.sources(given), checkpoint)
    settings: dict[str, Any] = options.fit_settings(given) | {"checkpoint": checkpoint}
    if ray is not None:
        if given["examinations"] or given["purchases"]:
            raise InputError("a fit across a cluster takes no logs of examinations or purchases")
        settings |= {name: given[name] for name in options.READ_SETTINGS}
        started = time.perf_counter()
        model = cf.cluster.fit(model, given["ratings"], output, ray=ray, workers=workers, **settings)
        click.echo(
            f"Read {model.fitted.history.counts()}, on the scale {model.fitted.history.scale}.", err=True
        )
    else:
        if workers is not None:
            raise InputError("--workers needs --ray; on one machine, give --threads")
        ratings = options.read_ratings(given)
        click.echo(f"Read {ratings.counts()}, on the scale {ratings.scale}.", err=True)
        started = time.perf_counter()
        model.fit(ratings, **settings).save(output)
        if isinstance(model, cf.Auto):
            click.echo(model.choices, err=True)
        if checkpoint is not None:
            checkpoint.unlink(missing_ok=True)
    click.echo(
        f"Trained {type(model).__name__} in {time.perf_counter() - started:.1f} s and wrote {output}.",
        err=True,
    )


@click.command()
@click.argument("model_file", type=options.PATH)
@click.option(
    "-o", "--output", required=True, type=options.PATH, help="The model file to write; it may be MODEL_FILE."
)
@click.option("--trust-ids", is_flag=True, help="Take ids as new even if they look like a slip.")
@options.fitting
@options.reading
def update(model_file: Path, output: Path, trust_ids: bool, **given: Any) -> None:
    """Train a saved model further on new or changed RATINGS."""
    options.check_model_output(output, *options.sources(given))
    model = cf.load(model_file)
    before = model.fitted.history
    ratings = options.read_later_ratings(given, model)
    model.update(ratings, trust_ids=trust_ids, **options.fit_settings(given)).save(output)
    after = model.fitted.history
    users, items = len(after.users) - len(before.users), len(after.items) - len(before.items)
    new = f"New ratings: {len(after) - len(before):,}; new users: {users:,}; new items: {items:,}"
    click.echo(f"Updated the model and wrote {output}. {new}.", err=True)
