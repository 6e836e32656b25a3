import dataclasses
import re
import tomllib
from pathlib import Path

import pytest

from rerank import ConfigError, Searcher
from rerank.settings import Settings, load_settings

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "configs/rerank.example.toml"


@pytest.fixture
def settings_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RERANK_CONFIG")
    return tmp_path / "rerank.toml"


def test_flags_then_variables_then_the_file(settings_file, monkeypatch):
    settings_file.write_text('\ufeffindex = "a"\ndepth = 1\nmodel = "none"\nfield = ["x"]', "utf-8")
    monkeypatch.setenv("RERANK_INDEX", "b")
    monkeypatch.setenv("RERANK_DEPTH", "2")
    monkeypatch.setenv("RERANK_MODEL", "")
    monkeypatch.setenv("RERANK_OPENSEARCH", "yes")

    settings = load_settings(index="c", depth=None, field=())
    assert (settings.index, settings.depth, settings.model) == ("c", 2, "none")
    assert (settings.field, settings.opensearch, settings.device) == (("x",), True, "cpu")
    monkeypatch.setenv("RERANK_FIELD", "title, faq.body")
    assert load_settings().field == ("title", "faq.body")


def test_an_indexs_table_overrides_all_but_flags(settings_file, monkeypatch):
    settings_file.write_text(
        'profile = "all.json"\n'
        '[indexes.shop]\nfield = "title, body"\ndepth = 7\nprofile = "shop.json"\n'
        '[indexes."*"]\ndepth = 9\nprofile = "none"\n[indexes."logs-*"]\ndepth = 0'
    )
    monkeypatch.setenv("RERANK_DEPTH", "2")
    shop = Searcher("shop").settings
    assert (shop.field, shop.depth, shop.profile) == (("title", "body"), 7, "shop.json")
    assert load_settings(index="shop", depth=3).depth == 3
    assert load_settings(index="logs-1").model == load_settings(index="shop,logs-1").model == "none"
    assert (load_settings(index="faq").depth, load_settings(index="faq").profile) == (9, None)
    both = load_settings(index="shop,faq")
    assert (both.field, both.depth, both.profile) == ((), 9, "all.json")


def test_a_url_flag_overrides_a_cloud_id(monkeypatch):
    monkeypatch.setenv("RERANK_ES_CLOUD_ID", "name:abc")
    assert load_settings().uses_elasticsearch
    assert load_settings(es="http://127.0.0.1:9200").es_cloud_id is None
    assert not load_settings(es="").uses_elasticsearch


def test_paths_in_a_file_are_relative_to_it(tmp_path, monkeypatch):
    (tmp_path / "site.toml").write_text('home = "data"\nmodel = "./ours"\nrefine = "org/name"')
    monkeypatch.setenv("RERANK_CONFIG", str(tmp_path / "site.toml"))
    monkeypatch.delenv("RERANK_HOME")
    assert load_settings().home_folder == tmp_path / "data"
    assert (load_settings().model, load_settings().refine) == (str(tmp_path / "ours"), "org/name")


@pytest.mark.parametrize("off", ["", "none"])
def test_a_flag_can_turn_refining_off(monkeypatch, off):
    monkeypatch.setenv("RERANK_REFINE", "org/name")
    assert load_settings(refine=off).refine is None


def test_the_opensearch_flag_never_means_the_embedded_index(monkeypatch):
    with pytest.raises(ConfigError, match="--es"):
        load_settings(opensearch=True)
    monkeypatch.setenv("RERANK_OPENSEARCH", "true")
    assert not load_settings(es="").uses_elasticsearch


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("detph = 5", "no setting named 'detph'"),
        ('depth = "deep"', "depth in rerank.toml is wrong"),
        ("[indexes.a]\nes = 'b'", r'indexes."a"\] of rerank.toml has no setting named .es.'),
        ("[indexes.a]\ndepth = -1", "from 1 to 10,000"),
        ("[indexes.a]\nfirst_stage = 'knn'", "first_stage in .*'bm25', 'vector' or 'hybrid'"),
        ("indexes = {a = 1}", "indexes in rerank.toml is wrong"),
        ("depth = 0", "from 1 to 10,000"),
        ("es_password = 314159", "es_password in rerank.toml is wrong"),
        ('es_password = "314159', "Cannot read the settings"),
    ],
)
def test_a_wrong_setting_is_named_without_its_value(settings_file, content, message):
    settings_file.write_text(content)
    with pytest.raises(ConfigError, match=message) as caught:
        load_settings()
    assert "314159" not in str(caught.value)


def test_the_example_and_the_docs_have_every_setting(monkeypatch):
    names = {field.name for field in dataclasses.fields(Settings)}
    uncommented = re.sub(r"(?m)^# (\w+ = |\[)", r"\1", EXAMPLE.read_text())
    assert tomllib.loads(uncommented).keys() == names
    page = (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8")
    assert {name for name in names if f"`{name}`" not in page} == set()

    defaults = load_settings()
    monkeypatch.setenv("RERANK_CONFIG", str(EXAMPLE))
    assert load_settings() == defaults
