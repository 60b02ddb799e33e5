"""What every model can do, by the user's own ids."""

from __future__ import annotations

import copy
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

import pyarrow as pa

from cofitor import changes, checks, explaining, geometry
from cofitor.arrays import Doubles, Floats
from cofitor.checkpoint import Checkpoint
from cofitor.cpu import Cpu
from cofitor.errors import CofitorWarning, InputError, NotFittedError
from cofitor.ids import Id, Ids
from cofitor.merging import with_logs
from cofitor.models.run import Run
from cofitor.ranking.curve import Curve
from cofitor.ranking.ranker import Ranker
from cofitor.ratings import Ratings
from cofitor.reading import as_ratings
from cofitor.recommending import Fitted, Request, checked_k
from cofitor.truth import Truth

Unknown = Literal["error", "popular"]


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    """What every model can do. Its arguments are its settings, which never change; `fit` adds the rest."""

    _fitted: Fitted | None = field(default=None, init=False)

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if args or kwargs:
            checks.arguments(cls.__name__, cls.__init__, (None, *args), kwargs)
        return super().__new__(cls)

    @abstractmethod
    def _train(self, ratings: Ratings, run: Run) -> Ranker: ...

    def _check(self, ratings: Ratings, run: Run) -> None:  # noqa: B027
        """Refuse ratings that this model cannot learn from, before any stage has trained."""

    def _fold_in(self, ranker: Any, newcomers: Ratings, history: Ratings, cpu: Cpu) -> Ranker:
        """A ranker whose users are `newcomers`, with the items of `ranker` as they are."""
        raise InputError(f"{type(self).__name__} knows only the users that it was trained on; use update()")

    def _update(self, ranker: Any, change: changes.Change, run: Run) -> Ranker:
        return self._train(change.ratings, run)

    def _update_lightly(self, ranker: Any, change: changes.Change, run: Run) -> Ranker:
        """For a stage with a small say, which may put off costly work."""
        return self._update(ranker, change, run)

    def _influences(
        self, ranker: Any, own: Ratings, history: Ratings, user: int, item: int
    ) -> Doubles | None:
        """What each of a user's `own` ratings adds to an item's score, if they count at all."""
        return None

    def _set(self, **values: object) -> None:
        vars(self).update(values)

    def _with(self, fitted: Fitted | None) -> Self:
        twin = copy.copy(self)
        twin._set(_fitted=fitted)
        return twin

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that make an unfitted model like this one."""
        ordered = sorted(fields(self), key=lambda one: one.kw_only is True)
        return {one.name: getattr(self, one.name) for one in ordered if one.init}

    def with_settings(self, **changes: Any) -> Self:
        """An unfitted model like this one, with some settings changed."""
        return type(self)(**self.settings | changes)

    @property
    def stage_names(self) -> list[str]:
        """The stages' names in order, as `curves`, reports and explanations use them."""
        return [type(self).__name__]

    @property
    def fitted(self) -> Fitted:
        """What `fit` learned. `fitted.history` is the `Ratings` that the model holds."""
        if self._fitted is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit(ratings) first")
        return self._fitted

    @property
    def curves(self) -> dict[str, Curve]:
        """A `Curve` for each SGD stage's training, by the stage's name."""
        curves = (getattr(part, "curve", None) for part in self.fitted.ranker.parts)
        return {
            name: curve for name, curve in zip(self.stage_names, curves, strict=True) if curve is not None
        }

    def _shown_settings(self) -> dict[str, Any]:
        """Keyword-only settings are the rarer ones, and show only when they are set."""
        rare = {one.name: one.default for one in fields(self) if one.kw_only is True}
        return {
            name: value for name, value in self.settings.items() if name not in rare or rare[name] != value
        }

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self._shown_settings().items())
        call = f"{type(self).__name__}({shown})"
        if self._fitted is None:
            return call
        return f"<{call}, fitted on {self._fitted.history.counts()}>"

    @checks.public
    def fit(
        self,
        ratings: Any,
        *,
        valid: Any = None,
        examinations: Any = None,
        purchases: Any = None,
        random_state: int | None = 0,
        num_threads: int | None = None,
        deterministic: bool = False,
        progress: bool | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Train, and return this model. If training fails, the model stays as it was.

        Args:
            ratings: `Ratings`, or anything that `read_ratings` reads with no options.
            valid: Held-out ratings, for `Auto`'s choices, a blend's weights, `patience` and `curves`.
            examinations: A log of (user, item) views. They join the first stage and are never listed.
            purchases: A log of (user, item) purchases, which then replace the rating threshold.
            random_state: The seed, or `None` for a fresh one.
            num_threads: By default, as many as the process may use.
            deterministic: Give the same bits for a seed at any thread count. Without it, only one
                thread does.
            progress: Whether to show a bar. By default, long fits do in terminals and notebooks.
            checkpoint: A file that keeps the progress. The same call resumes from it.
        """
        run = Run.of(random_state, num_threads, deterministic, progress)
        ratings = with_logs(as_ratings(ratings, num_threads), examinations, purchases, num_threads)
        history = ratings.as_history()
        if valid is not None:
            run = replace(
                run,
                validation=Truth.of(
                    history, as_ratings(valid, num_threads), run.cpu, "validation"
                ).require_users(),
            )
        self._check(history, run)
        if checkpoint is not None:
            if random_state is None:
                raise InputError("a checkpoint needs a fixed random_state, or the run could not resume")
            job = {
                "settings": repr(self._with(None)),
                "random_state": run.seed,
                "deterministic": deterministic,
            }
            run = replace(
                run,
                checkpoint=Checkpoint(checks.path("checkpoint", checkpoint), job, ratings, run.validation),
            )
        self._set(_fitted=Fitted(history, self._train(history, run)))
        return self

    @checks.public
    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        items: Ids | None = None,
        exclude_items: Ids | None = None,
        *,
        exclude_pairs: Any = None,
        unknown: Unknown = "error",
        num_threads: int | None = None,
        progress: bool | None = None,
    ) -> pa.Table:
        """Each user's best `k` unrated items, as an Arrow table of user_id, item_id, rank (from 1), score.

        Args:
            users: By default, every user in the training data.
            items: List only these. Those that the model does not know are passed over.
            exclude_items: Never list these.
            exclude_pairs: Items to keep from particular users: a mapping of users to items, or a log.
            unknown: `"popular"` gives unknown users the most purchased items, and adds a column,
                `fallback`, that marks their rows.
        """
        request = Request(users, k, items, exclude_items, exclude_pairs, unknown)
        return self.fitted.table(request, Cpu.choose(num_threads), progress)

    @checks.public
    def recommend_batches(
        self,
        users: Ids | None = None,
        k: int = 10,
        items: Ids | None = None,
        exclude_items: Ids | None = None,
        *,
        exclude_pairs: Any = None,
        unknown: Unknown = "error",
        num_threads: int | None = None,
        progress: bool | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """The rows of `recommend` a batch at a time, for output that need not fit in memory."""
        request = Request(users, k, items, exclude_items, exclude_pairs, unknown)
        return self.fitted.batches(request, Cpu.choose(num_threads), progress)

    @checks.public
    def recommend_one(
        self,
        user: Id,
        k: int = 10,
        items: Ids | None = None,
        exclude_items: Ids | None = None,
        *,
        unknown: Unknown = "error",
    ) -> list[tuple[Id, float]]:
        """One user's list as (item_id, score) pairs, with the least delay. See `recommend`.

        An unknown user's list of popular items is a `cofitor.Fallback`.
        """
        return self.fitted.one_list(user, k, items, exclude_items, unknown)

    @checks.public
    def predict(self, users: Ids, items: Ids, *, num_threads: int | None = None) -> Floats:
        """The score that `recommend` would give each (user, item) pair. PMF's is a predicted rating.

        Returns a NumPy array. Either side may be a single id, and an unknown id is an error.
        """
        return self.fitted.scores(users, items, Cpu.choose(num_threads))

    @checks.public
    def rerank(self, user: Id, candidates: Ids, k: int | None = None) -> list[tuple[Id, float]]:
        """The candidates, or the best `k`, as (item_id, score) pairs in this user's order.

        Rated items stay in, and an unknown one is an error.
        """
        return self.fitted.reranked(user, candidates, k)

    @checks.public
    def recommend_for(
        self,
        ratings: Mapping[Any, float],
        k: int = 10,
        items: Ids | None = None,
        exclude_items: Ids | None = None,
    ) -> list[tuple[Id, float]]:
        """(item_id, score) pairs for someone who is not in the model, from their ratings by item id.

        The model does not change, and the same ratings give the same list. Unknown items are skipped.
        """
        fitted = self.fitted
        person = changes.newcomer(fitted.history, ratings)
        folded = Fitted(person, self._fold_in(fitted.ranker, person, fitted.history, Cpu.choose(1)))
        return folded.one_list(person.users.as_list[0], k, items, exclude_items, "error")

    @checks.public
    def recommend_for_many(
        self,
        ratings: Any,
        k: int = 10,
        items: Ids | None = None,
        exclude_items: Ids | None = None,
        *,
        num_threads: int | None = None,
        progress: bool | None = None,
    ) -> pa.Table:
        """`recommend_for` for every user in a set of ratings, as the table that `recommend` gives."""
        fitted, cpu, k = self.fitted, Cpu.choose(num_threads), checked_k(k)
        people, served = changes.newcomers(fitted.history, ratings, cpu)
        if not served.all():
            message = f"{(~served).sum():,} users rated no item that the model knows, and get no list"
            warnings.warn(message, CofitorWarning, stacklevel=3)
        folded = Fitted(people, self._fold_in(fitted.ranker, people, fitted.history, cpu))
        return folded.table(Request(people.users.ids.filter(served), k, items, exclude_items), cpu, progress)

    @checks.public
    def update(
        self,
        ratings: Any,
        *,
        examinations: Any = None,
        purchases: Any = None,
        trust_ids: bool = False,
        random_state: int | None = 0,
        num_threads: int | None = None,
        deterministic: bool = False,
        progress: bool | None = None,
    ) -> Self:
        """Take in new users, items and ratings, train on from the present state, and return this model.

        The arguments are those of `fit`. Ratings are on the model's scale, and replace a pair's old one.
        If it fails, the model stays as it was. Other threads see the old model or the new one.

        Args:
            trust_ids: Take ids that look like a slip: five or more items of which the model knows none,
                or its own ids with their leading zeros lost.
        """
        run = Run.of(random_state, num_threads, deterministic, progress)
        return self._apply(
            lambda history: changes.addition(history, ratings, (examinations, purchases), trust_ids, run.cpu),
            run,
        )

    @checks.public
    def remove_users(self, users: Ids, *, num_threads: int | None = None) -> Self:
        """Delete these users' ids, ratings and vectors, and return this model.

        What their ratings taught the items' factors stays until the next `fit`.
        """
        return self._apply(
            lambda history: changes.removal(history, users), Run.of(0, num_threads, True, False)
        )

    def _apply(self, change_of: Callable[[Ratings], changes.Change], run: Run) -> Self:
        while True:
            before = self.fitted
            change = change_of(before.history)
            after = Fitted(change.ratings, self._update(before.ranker, change, run))
            # If another thread's change came first, this one is made again on top of it.
            if self._fitted is before:
                vars(self)["_fitted"] = after
                return self

    @checks.public
    def similar_items(self, item: Id, k: int = 10) -> list[tuple[Id, float]]:
        """The items most like this one, as (item_id, cosine) pairs.

        The cosine is that of the first factors that the model has, or else of the items' weighted ratings.
        """
        return geometry.similar_items(self.fitted, item, checked_k(k))

    @checks.public
    def vectors(self, side: Literal["users", "items"]) -> geometry.Vectors:
        """The `Vectors` of `"users"` or `"items"`, whose inner products give the first stage's order."""
        checks.choice("side", side, ("users", "items"))
        return geometry.vectors(self.fitted, side)

    @checks.public
    def explain(self, user: Id, item: Id, k: int = 10) -> explaining.Explanation:
        """An `Explanation` of why the item is, or is not, in the user's top `k`."""
        fitted = self.fitted

        def influences(own: Ratings, row: int, column: int) -> Doubles | None:
            return self._influences(fitted.ranker, own, fitted.history, row, column)

        return explaining.explain(fitted, self.stage_names, influences, user, item, checked_k(k))

    @checks.public
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file. It replaces only a model, which stays intact unless this succeeds."""
        from cofitor.model_file import save

        save(self, checks.path("path", path))
