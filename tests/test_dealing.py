"""The parts of a fit across a cluster that need no cluster."""

import sys
import zlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cofitor as cf
from cofitor import _native
from cofitor.cluster.deals import LEAST_GROUP_ITEMS, Dealer
from cofitor.cpu import Cpu
from cofitor.ids import text_buffers
from cofitor.models.views import weighted


@given(st.integers(1, 500), st.integers(1, 9), st.integers(0, 2**32))
def test_a_deal_has_each_item_once_in_even_groups(count, workers, seed):
    items = np.sort(np.random.default_rng(seed).permutation(600)[:count]).astype(np.int32)
    groups, places = Dealer(items, 600, workers, seed).deal(3, 1)
    assert len(groups) == 2 * workers
    assert sorted(np.concatenate(groups)) == list(items)
    sizes = [len(group) for group in groups if len(group)]
    assert max(sizes) - 1 <= min(sizes) >= min(count, LEAST_GROUP_ITEMS)
    assert [groups[group][row] for group, row in places[items]] == list(items)


def test_any_two_items_meet_in_some_deal():
    dealer = Dealer(np.arange(200, dtype=np.int32), 200, 2, 0)
    labels = np.array([dealer.deal(epoch, index).places[:, 0] for epoch in range(20) for index in range(20)])
    assert np.mean(labels[:, 1:] == labels[:, :1], axis=0) == pytest.approx(0.25, abs=0.09)


@pytest.mark.parametrize("threads", [1, 3])
def test_records_are_split_by_their_items_group(ratings, threads):
    records, count = weighted(ratings), len(ratings.items)
    groups, places = Dealer(np.arange(count, dtype=np.int32), count, 3, 0).deal(0, 0)
    offsets = np.empty((len(groups), len(records.offsets)), np.int64)
    rows, values = np.empty_like(records.items), np.empty_like(records.values)
    _native.split_by_group(records, places, offsets, rows, values, Cpu.choose(threads))
    users = np.concatenate([np.repeat(np.arange(len(ratings.users)), np.diff(own)) for own in offsets])
    parts = np.split(rows, np.cumsum(offsets[:-1, -1]))
    items = np.concatenate([group[part] for group, part in zip(groups, parts, strict=True)])
    expected = zip(ratings.user_indices(), records.items, records.values, strict=True)
    assert sorted(zip(users, items, values, strict=True)) == list(expected)


@given(st.lists(st.text(), min_size=2))
def test_ids_hash_as_crc32(ids):
    hashes = _native.crc32_of_each(*text_buffers(pa.array(ids)[1:]))
    assert hashes.tolist() == [zlib.crc32(one.encode()) for one in ids[1:]]


def test_ray_is_named_where_it_is_missing(cli, model, ratings, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    for name in [name for name in sys.modules if name.startswith("cofitor.cluster.")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(cf.MissingExtraError, match=r"\[ray\]"):
        cf.compare({"popular": cf.Popular()}, ratings, ray="auto")
    model.save(tmp_path / "model")
    cli("recommend", tmp_path / "model", "-o", tmp_path / "lists", "--ray", "auto", fails="[ray]")
