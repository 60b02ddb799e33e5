"""Saves and loads models. Only the classes listed here can come out of a file."""

import os
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cofitor import _native, arrays, checks, container
from cofitor.errors import InputError
from cofitor.ids import Vocabulary, is_text, text_buffers
from cofitor.models.auto import Auto
from cofitor.models.blend import Blend
from cofitor.models.cascade import Cascade, CoFiToR, ToR
from cofitor.models.ease import EASE
from cofitor.models.model import Model
from cofitor.models.popular import Popular
from cofitor.models.sgd import BPR, PMF, WeightedBPR
from cofitor.ranking.blended import Blended
from cofitor.ranking.chain import Chain
from cofitor.ranking.curve import Curve
from cofitor.ranking.factors import Factors
from cofitor.ranking.item_weights import ItemWeights
from cofitor.ranking.ranker import Ranker
from cofitor.ratings import Ratings
from cofitor.recommending import Fitted
from cofitor.scale import Scale
from cofitor.writing import check_writable, first_bytes

MODELS: tuple[type, ...] = (WeightedBPR, PMF, BPR, Popular, EASE, Cascade, CoFiToR, ToR, Blend, Auto)
CLASSES: dict[str, type] = {
    kind.__name__: kind for kind in (*MODELS, Factors, ItemWeights, Chain, Blended, Curve)
}


def check_replaceable(path: Path) -> None:
    """A model may replace an earlier model, but nothing else."""
    check_writable(path)
    if (start := first_bytes(path, len(container.MAGIC))) and start != container.MAGIC:
        raise InputError(f"{path} exists and is not a model; delete it or choose another name")


def save(model: Model, path: Path) -> None:
    check_replaceable(path)
    content = {
        "kind": "model",
        "written_by": _native.VERSION,
        "model": _encode(model),
        "ranker": _encode(model.fitted.ranker),
    } | _encode_history(model.fitted.history)
    container.write(path, content)


@checks.public
def load(path: str | os.PathLike[str], *, mmap: bool = False) -> Model:
    """Read a model that `save` wrote. Loading runs no code from the file.

    With `mmap=True`, processes that load one file share its memory. The file must then not be
    changed in place while in use; `save` replaces it, which is safe.
    """
    with container.reading(checks.path("path", path), "model", mmap) as content:
        history = _decode_history(content)
        model, ranker = _decode(content["model"]), _decode(content["ranker"])
        if not isinstance(model, Model) or not isinstance(ranker, Ranker):
            raise ValueError("it holds no model")
        ranker.validate(len(history.users), len(history.items))
        model._set(_fitted=Fitted(history, ranker))
        if len(ranker.parts) != len(model.stage_names):
            raise ValueError("its settings and its stages do not match")
        return model


def save_ranker(ranker: Ranker, path: Path) -> None:
    """For a study's unfinished work, which has many rankers on one history."""
    container.write(path, {"kind": "stage", "ranker": _encode(ranker)})


def load_ranker(path: Path, history: Ratings) -> Ranker:
    with container.reading(path, "stage", mapped=True) as content:
        ranker: Ranker = _decode(content["ranker"])
        ranker.validate(len(history.users), len(history.items))
        return ranker


def save_shard(ratings: Ratings, path: Path) -> None:
    """For a worker's share of the ratings, in a fit across a cluster."""
    container.write(path, {"kind": "shard"} | _encode_history(ratings))


def load_shard(path: Path) -> Ratings:
    with container.reading(path, "shard", mapped=True) as content:
        return _decode_history(content)


def is_ours(value: object) -> bool:
    """Whether a model, and every model in its settings, is of a class that a file can hold."""
    if isinstance(value, Model):
        return type(value) in MODELS and is_ours(tuple(value.settings.values()))
    return not isinstance(value, tuple) or all(map(is_ours, value))


def _encode(value: Any) -> Any:
    if isinstance(value, Model | Ranker | Curve):
        if type(value) not in CLASSES.values():
            raise InputError(
                f"a model file holds no code, so it cannot hold your {type(value).__name__}; use pickle"
            )
        names = [field.name for field in fields(value) if field.init]  # type: ignore[arg-type]
        return {"class": type(value).__name__} | {name: _encode(getattr(value, name)) for name in names}
    return [_encode(one) for one in value] if isinstance(value, tuple) else value


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        return CLASSES[value["class"]](
            **{name: _decode(one) for name, one in value.items() if name != "class"}
        )
    return tuple(map(_decode, value)) if isinstance(value, list) else value


def _encode_ids(ids: pa.Array) -> dict[str, Any]:
    if not is_text(ids.type):
        return {"integers": ids.to_numpy()}
    offsets, utf8 = text_buffers(pa.concat_arrays([ids]))
    return {"offsets": offsets, "utf8": utf8}


def _decode_ids(entry: dict[str, Any]) -> pa.Array:
    if "integers" in entry:
        integers = entry["integers"]
        arrays.expect(integers, np.uint64 if integers.dtype == np.uint64 else np.int64, len(integers))
        return pa.array(integers)
    offsets = entry["offsets"]
    arrays.expect(offsets, np.int32, len(offsets))
    ids = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(entry["utf8"]))
    ids.validate(full=True)
    return ids


def _encode_history(history: Ratings) -> dict[str, Any]:
    return {
        "users": _encode_ids(history.users.ids),
        "items": _encode_ids(history.items.ids),
        "scale": asdict(history.scale),
        "history": {
            "offsets": history.offsets,
            "items": history.item_indices,
            "values": history.values,
            "purchased": history.logged_purchases,
        },
    }


def _decode_history(content: dict[str, Any]) -> Ratings:
    users, items = (Vocabulary(kind, _decode_ids(content[f"{kind}s"])) for kind in ("user", "item"))
    entry, scale = content["history"], content["scale"]
    offsets, indices, values, purchased = (
        entry[name] for name in ("offsets", "items", "values", "purchased")
    )
    arrays.expect_rows(offsets, indices, len(users), len(items))
    arrays.expect(values, np.float32, len(indices))
    if purchased is not None:
        arrays.expect(purchased, np.bool_, len(indices))
    checked = Scale.of((scale["low"], scale["high"]), scale["purchase_threshold"])
    return Ratings(users, items, offsets, indices, values, checked, logged_purchases=purchased)
