"""Commands that train and judge in one go."""

import json
import os
import time
from pathlib import Path
from typing import Any, Literal

import click

import cofitor as cf
from cofitor.cli import options


@click.command()
@options.threads
def demo(threads: int | None) -> None:
    """Train, evaluate and recommend on generated ratings."""
    ratings = cf.datasets.synthetic()
    train, test = ratings.split(0.8, 0.2)
    click.echo(f"Generated {ratings.counts()}, and held out a fifth.")
    started = time.perf_counter()
    model = cf.CoFiToR().fit(train, num_threads=threads)
    click.echo(f"Trained CoFiToR in {time.perf_counter() - started:.1f} s.\n")
    click.echo(cf.evaluate(model, test, num_threads=threads))
    user = train.users.as_list[0]
    click.echo(f"\nThe top 5 for user {user}:")
    for rank, (item, score) in enumerate(model.recommend_one(user, 5), 1):
        click.echo(f"{rank:>3}. item {item:<6} score {score:.2f}")


@click.command()
@click.option("-k", default=[5], multiple=True, help="The length of the lists; repeatable.")
@click.option(
    "--split",
    type=click.Choice(["random", "time", "user_time"]),
    default="random",
    help="How to hold out ratings.",
)
@click.option(
    "--test-share",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.2,
    help="The share held out.",
)
@options.as_json
@options.modelling
@options.reading
def evaluate(
    k: tuple[int, ...],
    split: Literal["random", "time", "user_time"],
    test_share: float,
    as_json: bool,
    **given: Any,
) -> None:
    """Hold out some of RATINGS, train on the rest, and score the lists."""
    from cofitor.evaluation import checked_ks

    model, ks = options.make_model(given), checked_ks(k)
    train, test = options.read_ratings(given).split(
        1 - test_share, test_share, by=split, random_state=given["seed"]
    )
    report = cf.evaluate(
        model.fit(train, **options.fit_settings(given)), test, ks, num_threads=given["threads"]
    )
    click.echo(json.dumps(report.to_dict(), indent=2) if as_json else report)


@click.command()
@click.option("-o", "--output", required=True, type=options.PATH, help="The folder for the results.")
@click.option("--with", "extra", default="", metavar="MODELS", help="More rows, such as auto,ease,popular.")
@options.ray
@options.fitting
@options.reading
def reproduce(output: Path, extra: str, ray: str | None, **given: Any) -> None:
    """Run the paper's whole study on RATINGS. The same command resumes it."""
    from cofitor import checks
    from cofitor.models.run import Run
    from cofitor.study import paper
    from cofitor.study.executor import executing

    models = []
    for name in filter(None, map(str.strip, extra.lower().split(","))):
        checks.choice("each of --with", name, ("auto", "ease", "popular"))
        models.append(options.MODELS[name]())
    run = Run.of(**options.fit_settings(given), progress=None)
    rows = {type(model).__name__: model for model in models}
    ratings, name = options.read_ratings(given), given["ratings"][0].stem
    with executing(ray, given["threads"], None) as executor:
        click.echo(paper.reproduce(ratings, name, output, rows, run, executor))
    click.echo(f"\nWrote the tables, the figure and the settings to {output}.", err=True)


@click.command()
@click.option(
    "--shape",
    default="ml-10m",
    callback=options.shape,
    help=f"{', '.join(options.SHAPES)}, or USERS,ITEMS,RATINGS.",
)
@click.option("--factors", default=100, help="Factors in every stage.")
@click.option(
    "--threads", type=int, multiple=True, help="A thread count; repeatable.  [default: 1, 2, 4, ... all]"
)
@click.option("--backend", help="An instruction set, such as avx2.  [default: the fastest]")
@click.option("--repeats", default=3, help="Measurements behind each median.")
@click.option("--seconds", default=1.0, help="The length of each training measurement.")
@options.as_json
def bench(
    shape: tuple[int, int, int],
    factors: int,
    threads: tuple[int, ...],
    backend: str | None,
    repeats: int,
    seconds: float,
    as_json: bool,
) -> None:
    """Measure this machine's speed on generated ratings."""
    from cofitor import checks, cpu, throughput

    if backend is not None:
        checks.choice("on this CPU, --backend", backend, cpu.BACKENDS)
        os.environ["COFITOR_BACKEND"] = backend
    found = throughput.measure(cf.datasets.synthetic(*shape), factors, threads, repeats, seconds)
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    click.echo(f"{found['cpu']}, back end {found['backend']}, cofitor {found['version']}")
    click.echo("{:,} users, {:,} items, {:,} ratings, {} factors\n".format(*shape, factors))
    heads = [f"{name} steps/s" for name in found["results"][0]["steps_per_second"]] + ["users ranked/s"]
    click.echo("threads" + "".join(f"{head:>22}" for head in heads))
    for row in found["results"]:
        rates = [f"{rate / 1e6:.1f}M" for rate in row["steps_per_second"].values()] + [
            f"{row['users_per_second']:,.0f}"
        ]
        cells = (f"{rate} ({gain:.2f}x)" for rate, gain in zip(rates, row["scaling"].values(), strict=True))
        click.echo(f"{row['threads']:>7}" + "".join(f"{cell:>22}" for cell in cells))
