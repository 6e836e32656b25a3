"""Only the URL changes: an application's calls, made directly and through the proxy."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service.harness import PATIENCE

SCRIPTS = Path(__file__).with_name("applications")
CLIENTS = Path(os.environ.get("RERANK_TEST_CLIENTS") or os.devnull)


def results(application, url, index):
    command = [sys.executable, SCRIPTS / "python_calls.py", application.removesuffix(" 8")]
    variables = {}
    if application == "javascript":
        command = ["node", SCRIPTS / "javascript_calls.cjs"]
        variables["NODE_PATH"] = str(CLIENTS / "node_modules")
    elif application.endswith(" 8"):
        variables["PYTHONPATH"] = str(CLIENTS / "python")
    if not (shutil.which(command[0]) and all(Path(path).is_dir() for path in variables.values())):
        pytest.skip("tests/run installs this client")
    command += [str(url), index]
    return json.loads(
        subprocess.check_output(command, env=os.environ | variables, timeout=PATIENCE)
    )


def orderless(value):
    """Leave out what re-ranking is meant to change, and the time."""
    if isinstance(value, list):
        is_hits = all(isinstance(item, dict) and "_score" in item for item in value)
        return list(map(orderless, sorted(value, key=lambda hit: hit["_id"]) if is_hits else value))
    if not isinstance(value, dict):
        return value
    value = value | {"sort": value["sort"][1:]} if "sort" in value else value
    kept = {key: item for key, item in value.items() if key != "took"}
    return {key: item is None if "_score" in key else orderless(item) for key, item in kept.items()}


def java_results(urls, index):
    if not (shutil.which("javac") and (CLIENTS / "java").is_dir()):
        pytest.skip("tests/run installs this client")
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", CLIENTS / "java/*"]
    command = [*java, SCRIPTS / "java/Calls.java", index, *map(str, urls)]
    return map(json.loads, subprocess.check_output(command, timeout=PATIENCE).splitlines())


@pytest.mark.parametrize("application", ["client", "client 8", "dsl", "javascript", "java"])
def test_the_results_are_the_same_apart_from_the_order(proxy, es_url, shop, application):
    urls = (proxy.base_url, es_url)
    if application == "java":  # in one process, as Java is slow to start
        ours, theirs = java_results(urls, shop)
    else:
        ours, theirs = (results(application, url, shop) for url in urls)
    assert orderless(ours) == orderless(theirs)

    def first_hits(found):
        return [
            one["hits"]["hits"][0]["_id"] for one in found if type(one) is dict and "hits" in one
        ]

    assert (set(first_hits(ours)), set(first_hits(theirs))) == ({"11"}, {"0"})


def test_langchains_store_starts_and_retrieves(proxy, shop):
    [texts] = results("langchain 8", proxy.base_url, shop)
    assert [text.count("*") for text in texts] == [11, 10, 9, 8]


def test_langchain4js_cohere_client_gets_its_scores(faq_service):
    if not (shutil.which("javac") and (CLIENTS / "langchain4j").is_dir()):
        pytest.skip("tests/run installs this client")
    asked = ["how long is the warranty?", "We ship on Mondays.", "The warranty is two years."]
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", CLIENTS / "langchain4j/*"]
    command = [*java, SCRIPTS / "langchain4j/Scores.java", str(faq_service.base_url), *asked]
    low, high = json.loads(subprocess.check_output(command, timeout=PATIENCE))
    assert 0 <= low < 0.5 < high <= 1
