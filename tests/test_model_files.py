import itertools
import json
import os
import pickle
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import pytest
from helpers import from_rows, quick_cofitor, triples
from hypothesis import given, settings
from hypothesis import strategies as st

import cofitor as cf

FIXTURES = Path(__file__).parent / "fixtures"
SERIALS = itertools.count()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "m.cofitor"
    quick_cofitor(2).fit(from_rows([("é", 1, 5), ("b", 2, 3), ("b", 3, 5)])).save(path)
    return path


def load_bytes(saved, content, **options):
    # An earlier file may still be mapped, and Windows could then not remove it.
    path = saved.with_name(f"changed-{next(SERIALS)}.cofitor")
    path.write_bytes(content)
    return cf.load(path, **options)


def test_the_file_holds_ids_histories_and_settings(saved):
    model = cf.load(saved)
    assert triples(model.fitted.history) == {("é", 1, 5), ("b", 2, 3), ("b", 3, 5)}
    assert (type(model), model.examine.learning_rate, model.keep) == (cf.CoFiToR, 0.08, (3, 2))
    assert model.curves["PMF"].steps.tolist() == [3, 3]


@settings(max_examples=300)
@given(data=st.data(), mmap=st.booleans())
def test_any_damage_is_refused(saved, data, mmap):
    content = bytearray(saved.read_bytes())
    at = data.draw(st.integers(0, 31) | st.integers(0, len(content) - 1))
    match data.draw(st.sampled_from(["flip", "cut", "grow"])):
        case "flip":
            content[at] ^= 1 << data.draw(st.integers(0, 7))
        case "cut":
            del content[at:]
        case "grow":
            content.insert(at, 0)
    with pytest.raises(cf.ModelFileError):
        load_bytes(saved, content, mmap=mmap)


def with_header(content, change):
    """The file with its JSON edited and its checksum made right again, as docs/model-format.md describes."""
    size = struct.unpack_from("<Q", content, 24)[0]
    header = json.loads(content[32 : 32 + size])
    change(header)
    text = json.dumps(header).encode()
    body = text + b" " * (-(32 + len(text)) % 64)
    rest = body + content[32 + size :]
    return content[:12] + struct.pack("<IQQ", zlib.crc32(rest), 32 + len(rest), len(body)) + rest


@pytest.mark.parametrize(
    "change",
    [
        lambda header: header["model"].update({"class": "os.system"}),
        lambda header: header["ranker"]["stages"].pop(),
        lambda header: header["ranker"]["stages"][0].update(factors=64),
        lambda header: header["ranker"]["stages"][0]["items"].update(shape=[2, 16]),
        lambda header: header["history"]["items"].update({"$array": "|O"}),
        lambda header: header["history"]["items"].update(offset=2**40),
        lambda header: header["history"]["items"].update(offset=header["history"]["values"]["offset"]),
        lambda header: header.pop("scale"),
    ],
)
def test_a_right_checksum_does_not_excuse_wrong_content(saved, change):
    assert (
        load_bytes(saved, with_header(saved.read_bytes(), lambda _: None))
        .recommend()
        .equals(cf.load(saved).recommend())
    )
    with pytest.raises(cf.ModelFileError, match="not a sound model"):
        load_bytes(saved, with_header(saved.read_bytes(), change))


def test_a_pickle_is_never_run_and_a_newer_format_says_to_upgrade(saved, tmp_path, cli):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(cf.ModelFileError, match="pickle"):
        load_bytes(saved, pickle.dumps(MakesAFolder()))
    assert not (tmp_path / "ran").exists()
    content = saved.read_bytes()
    (tmp_path / "newer").write_bytes(content[:8] + struct.pack("<I", 99) + content[12:])
    cli("recommend", tmp_path / "newer", fails="format version 99")


def test_a_failed_save_leaves_the_earlier_file_and_no_draft(model, saved, tmp_path, monkeypatch):
    path = tmp_path / "m.cofitor"
    path.write_bytes(saved.read_bytes())

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(cf.FileError, match="No space left"):
        model.save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (saved.read_bytes(), [path])


def test_windows_refusal_to_replace_an_open_file_is_explained(model, tmp_path, monkeypatch):
    path = tmp_path / "m.cofitor"
    model.save(path)
    earlier = path.read_bytes()
    if os.name != "nt":
        monkeypatch.setattr("platform.system", lambda: "Windows")
        monkeypatch.setattr(os, "replace", Mock(side_effect=PermissionError(13, "Access is denied")))
    with path.open("rb"), pytest.raises(cf.FileError, match="open in a program"):
        model.save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (earlier, [path])


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot replace a mapped file")
def test_a_mapped_model_outlives_a_save_over_its_file(model, saved, tmp_path):
    path = tmp_path / "m.cofitor"
    model.save(path)
    path.chmod(0o600)
    mapped = cf.load(path, mmap=True)
    cf.load(saved).save(path)
    assert mapped.recommend().equals(model.recommend())
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_class_of_the_users_own_is_not_saved_as_ours(ratings, tmp_path):
    @dataclass(frozen=True, eq=False, repr=False)
    class Popular(cf.Popular):
        pass

    with pytest.raises(cf.InputError, match="holds no code"):
        Popular().fit(ratings).save(tmp_path / "m")


@pytest.mark.parametrize("name", ["v1-cascade", "v1-auto"])
def test_files_of_every_released_format_open_whole(name):
    expected = FIXTURES / f"{name}.json"
    model, facts = cf.load(expected.with_suffix(".cofitor")), json.loads(expected.read_text(encoding="utf-8"))
    assert model.stage_names == facts["stages"]
    assert model.fitted.history.to_arrow().to_pydict() == facts["history"]
    lists = model.recommend(k=3).to_pydict()
    assert lists.pop("score") == pytest.approx(facts["lists"].pop("score"), rel=1e-4, abs=1e-6)
    assert lists == facts["lists"]
