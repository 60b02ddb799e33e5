"""Options that several commands share, and what they build."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

import cofitor as cf
from cofitor.errors import InputError

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)

MODELS: dict[str, Callable[[], cf.Model]] = {
    "auto": lambda: cf.Auto(),
    "cofitor": lambda: cf.CoFiToR(),
    "cofitor-ep": lambda: cf.CoFiToR(score=None),
    "tor": lambda: cf.ToR(),
    "weighted-bpr": lambda: cf.WeightedBPR(),
    "pmf": lambda: cf.PMF(),
    "bpr": lambda: cf.BPR(),
    "ease": lambda: cf.EASE(),
    "popular": lambda: cf.Popular(),
}
# Users, items and ratings in a 60% training share of each public set.
SHAPES = {
    "ml-100k": (943, 1_682, 60_000),
    "ml-1m": (6_040, 3_706, 600_125),
    "ml-10m": (71_567, 10_681, 6_000_034),
    "netflix": (480_189, 17_770, 59_000_000),
}
STAGE_SETTINGS = ("factors", "epochs", "learning_rate", "regularization")
READ_SETTINGS: tuple[str, ...] = (
    "user",
    "item",
    "rating",
    "timestamp",
    "separator",
    "header",
    "encoding",
    "date_format",
    "scale",
)
READ_SETTINGS += ("purchase_threshold", "unrated", "duplicates")


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _column(_: click.Context, __: click.Parameter, text: str | None) -> str | int | None:
    return int(text) if text and text.isdecimal() else text


def _separator(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    return "\t" if text in ("\\t", "tab") else text


def shape(_: click.Context, __: click.Parameter, text: str) -> tuple[int, ...]:
    counts = text.split(",")
    if text not in SHAPES and (len(counts) != 3 or not all(count.isdecimal() for count in counts)):
        raise click.BadParameter(f"give one of {', '.join(SHAPES)}, or three counts such as 5000,2000,100000")
    return SHAPES.get(text) or tuple(map(int, counts))


threads = click.option("--threads", type=int, help="Threads to use.  [default: all that the process may use]")
ray = click.option("--ray", metavar="ADDRESS", help="Work on this Ray cluster; `auto` finds a local one.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

reading = together(
    click.argument("ratings", nargs=-1, required=True, type=PATH),
    *(
        click.option(
            f"--{role}",
            metavar="COLUMN",
            callback=_column,
            help=f"The {role} column's name, or its position from 0.",
        )
        for role in ("user", "item", "rating", "timestamp")
    ),
    click.option("--separator", callback=_separator, help="What stands between fields."),
    click.option("--header", type=bool, help="Whether there is a header, where that cannot be told."),
    click.option("--encoding", default="utf-8", help="The encoding of text files."),
    click.option("--date-format", metavar="FORMAT", help="How dates are written, such as %d/%m/%Y."),
    click.option(
        "--scale", nargs=2, type=float, metavar="LOW HIGH", help="The lowest and highest possible rating."
    ),
    click.option("--purchase-threshold", type=float, help="The lowest rating that counts as a purchase."),
    click.option(
        "--unrated", multiple=True, metavar="VALUE", help='A value that means "not rated"; repeatable.'
    ),
    click.option(
        "--duplicates", type=click.Choice(["last", "mean"]), help="How to settle two ratings of a pair."
    ),
    click.option("--examinations", type=PATH, help="A log of (user, item) views."),
    click.option("--purchases", type=PATH, help="A log of (user, item) purchases."),
    threads,
)

fitting = together(
    click.option("--seed", default=0, help="The random seed."),
    click.option("--deterministic", is_flag=True, help="Give the same result at any thread count."),
)

modelling = together(
    click.option("--model", type=click.Choice(list(MODELS)), default="auto", help="The method."),
    click.option("--factors", type=int, help="Factors in every stage."),
    click.option("--epochs", type=int, help="Epochs of every stage."),
    click.option("--learning-rate", type=float, help="The learning rate of every stage."),
    click.option("--regularization", type=float, help="The regularisation of every stage."),
    fitting,
)


def _source(path: Path) -> Path:
    """A name such as ml-1m that is no file stands for that MovieLens set."""
    from cofitor.datasets import grouplens

    prefix, _, size = str(path).partition("-")
    return grouplens.archive(size) if prefix == "ml" and size in grouplens.MD5 and not path.exists() else path


def read_ratings(given: dict[str, Any]) -> cf.Ratings:
    """The ratings that the `reading` options describe."""
    settings = {name: given[name] for name in READ_SETTINGS}
    ratings = cf.read_ratings(list(map(_source, given["ratings"])), **settings, num_threads=given["threads"])
    logs = {
        name: cf.read_log(
            given[name],
            encoding=given["encoding"],
            date_format=given["date_format"],
            num_threads=given["threads"],
        )
        for name in ("examinations", "purchases")
        if given[name]
    }
    return ratings.with_logs(**logs)


def read_later_ratings(given: dict[str, Any], model: cf.Model) -> cf.Ratings:
    """A few ratings cannot show their scale, so they are read on the model's."""
    return read_ratings(given | {"scale": given["scale"] or model.fitted.history.scale.allowed})


def sources(given: dict[str, Any]) -> list[Path | None]:
    """Every file that the `reading` options name."""
    return [*given["ratings"], given["examinations"], given["purchases"]]


def make_model(given: dict[str, Any]) -> cf.Model:
    """The model that the `modelling` options describe."""
    changes = {name: given[name] for name in STAGE_SETTINGS if given[name] is not None}

    def changed(model: cf.Model) -> cf.Model:
        if stages := {name: stage for name, stage in model.settings.items() if isinstance(stage, cf.Model)}:
            return model.with_settings(**{name: changed(stage) for name, stage in stages.items()})
        for name in changes.keys() - model.settings:
            raise InputError(f"{name}= does not apply to --model {given['model']}")
        return model.with_settings(**changes)

    return changed(MODELS[given["model"]]())


def fit_settings(given: dict[str, Any]) -> dict[str, Any]:
    return {
        "random_state": given["seed"],
        "num_threads": given["threads"],
        "deterministic": given["deterministic"],
    }


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or that would destroy an input."""
    from cofitor.writing import check_writable

    check_writable(output)
    for source in filter(None, inputs):
        if (
            output.resolve().is_relative_to(source.resolve()) and (output.exists() or not source.is_dir())
        ) or (source.exists() and output.is_file() and output.samefile(source)):
            raise InputError(
                f"writing {output} would overwrite a file that this command uses; choose another name"
            )


def check_model_output(output: Path, *inputs: Path | None) -> None:
    from cofitor.model_file import check_replaceable

    check_output(output, *inputs)
    check_replaceable(output)
