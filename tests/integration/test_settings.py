from pathlib import Path

import pytest

from graphtsc.networks.errors import InputError
from graphtsc.twin.settings import load_settings


def test_precedence_is_flags_then_variables_then_the_file(monkeypatch):
    Path("graphtsc.toml").write_text('seed = 1\nsite = "file"\nmin_cycle = 70\n[search]\nants = 9')
    monkeypatch.setenv("GRAPHTSC_SEED", "2")
    monkeypatch.setenv("GRAPHTSC_SITE", "variable")
    monkeypatch.setenv("GRAPHTSC_LOCK", "a, b")
    settings = load_settings(seed=3, site=None)
    assert (settings.seed, settings.site, settings.min_cycle) == (3, "variable", 70)
    assert (settings.lock, settings.search.ants) == (["a", "b"], 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_cycel = 70", "graphtsc.toml: min_cycel"),
        ("min_cycle = 200", "above max_cycle"),
        ("seed = ", "line 1|end of document"),
        ("[search]\nants = 0", "ants"),
    ],
)
def test_invalid_file_error_names_the_cause(text, message):
    Path("graphtsc.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings()


def test_secrets_are_excluded_from_dumps_and_reprs():
    settings = load_settings(
        broker="mqtts://me:hush@host", db="postgresql://me:hush@host/x", broker_password="hush", token="hush" * 5
    )
    address = settings.get_broker_address()
    assert "hush" not in f"{settings.dump_public()} {settings!r} {address} {address!r}"


def test_lock_is_the_union_of_all_sources(monkeypatch):
    Path("graphtsc.toml").write_text('lock = ["A1", "B2"]')
    monkeypatch.setenv("GRAPHTSC_LOCK", "C3")
    assert sorted(load_settings(lock=["B2", "D4"]).lock) == ["A1", "B2", "C3", "D4"]


def test_table_merges_with_variables_and_errors_name_their_source(monkeypatch):
    monkeypatch.setenv("GRAPHTSC_SEARCH__ITERATIONS", "7")
    Path("graphtsc.toml").write_text("[search]\nants = 9\niterations = 3", "utf-8-sig")
    assert (load_settings().search.ants, load_settings().search.iterations) == (9, 7)
    Path("graphtsc.toml").write_text('[search]\nants = "many"')
    with pytest.raises(InputError, match=r"^graphtsc\.toml: search\.ants"):
        load_settings()
    Path("graphtsc.toml").write_text("lock = [5]")
    with pytest.raises(InputError, match=r"^graphtsc\.toml: lock"):
        load_settings(lock=["A1"])


@pytest.mark.parametrize("text", ["groups = " + "[" * 5000 + "]" * 5000, "search" + ".a" * 5000 + " = 1"], ids=range(2))
def test_deeply_nested_file_is_rejected(text):
    Path("graphtsc.toml").write_text(text)
    with pytest.raises(InputError, match=r"graphtsc\.toml: .*nested"):
        load_settings()


def test_deeply_nested_variable_is_rejected(monkeypatch):
    monkeypatch.setenv("GRAPHTSC_GROUPS", "[" * 100_000)
    with pytest.raises(InputError, match=r"GRAPHTSC_\* variables"):
        load_settings()
