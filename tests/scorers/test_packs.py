"""Language packs: what they gain, on every engine, and the files themselves."""

import dataclasses
import shutil

import numpy as np
import pytest
import safetensors.numpy

from rerank.errors import ModelError
from rerank.ranking.explanation import explain_pair
from rerank.scorers.light.folder import SHIPPED, SHIPPED_ROOT, ModelFolder
from rerank.scorers.light.packs import lexicon_for, pack_file
from rerank.scorers.loading import load_scorer
from rerank.text.language import language_of
from tests.engines import ANY_KERNEL, KERNEL_TOLERANCE, folder_of, scorer_of

# The answer comes first, and shares no stem with the question.
ASKED = {
    "de": ("Was kostet das Auto?", "Preis des Wagens: 900 Euro.", "Das Wetter bleibt kalt."),
    "fr": ("Combien coûte la voiture ?", "Prix du véhicule : 900 euros.", "La météo reste froide."),
    "es": ("¿Cuánto cuesta el coche?", "Precio del vehículo: 900 euros.", "El tiempo sigue frío."),
    "pt": ("Quanto custa o carro?", "Preço do veículo: 900 euros.", "O tempo continua frio."),
    "it": ("Quanto costa la macchina?", "Prezzo del veicolo: 900 euro.", "La neve cade ancora."),
    "nl": ("Wat kost de auto?", "Prijs van het voertuig: 900 euro.", "De winter blijft koud."),
    "ru": ("Сколько стоит эта машина?", "Цена автомобиля: 900 евро.", "Эта зима была холодной."),
    "ar": ("ما تكلفة هذه السيارة؟", "سعر المركبة 900 يورو.", "هذه الليلة باردة جدا."),
    "pl": ("Ile kosztuje ten samochód?", "Cena pojazdu: 900 euro.", "Ten wieczór jest zimny."),
    "cs": ("Kolik stojí to auto?", "Cena vozidla je 900 eur.", "Dnes je to počasí studené."),
    "sv": ("Vad kostar den här bilen?", "Fordonets pris är 900 euro.", "Den här natten är kall."),
    "tr": ("Bu araba kaç para?", "Aracın fiyatı 900 avro.", "Bu kış hava çok soğuk."),
}
PACKS = SHIPPED_ROOT / "languages"


@pytest.fixture(autouse=True)
def own_packs(tmp_path, monkeypatch):
    monkeypatch.setenv("RERANK_PACKS", str(tmp_path))
    return tmp_path


def german():
    return scorer_of(f"decatt {ANY_KERNEL}").in_language("de")


@pytest.mark.parametrize("language", ASKED)
def test_an_answer_in_other_words_wins(language):
    query, *texts = ASKED[language]
    scorer = scorer_of(f"decatt {ANY_KERNEL}")
    assert language_of(query, texts) == language
    assert scorer.reads(language)
    answer, other = scorer.in_language(language).score(query, texts)
    assert answer > other + 0.5


@pytest.mark.parametrize("model", SHIPPED)
@pytest.mark.parametrize("engine", ["onnx", "torch"])
@pytest.mark.parametrize("language", ["de", "ar"])
def test_every_engine_gives_the_same_scores(model, engine, language):
    query, *texts = ASKED[language]
    texts += ["Donaudampfschiff KX-1382 the password 保修期 ก", "سِعْرُ المَرْكَبَة", " ".join(texts) * 80]
    expected, found = (
        scorer_of(f"{model} {own}").in_language(language).score(query, texts)
        for own in (ANY_KERNEL, engine)
    )
    assert found == pytest.approx(expected, abs=KERNEL_TOLERANCE)


def test_a_pack_reads_the_same_without_the_kernel():
    words = ["Straße", "Donaudampfschiff", "password", "壺", "4471", "ก", "Ha\u0308user"]
    native = german().tokeniser.lexicon
    plain = dataclasses.replace(native, pack=dataclasses.replace(native.pack))
    vars(plain)["index"] = vars(plain.pack)["index"] = None
    for found, expected in zip(plain.describe(words), native.describe(words), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [
        ("de", "Häuser", "HAUS"),
        ("de", "Straße", "STRASSE"),
        ("de", "Ha\u0308user", "Häuser"),
        ("fr", "remboursée", "rembourser"),
        ("ru", "паро\u0301ля", "Пароль"),
        ("tr", "İZMİR", "izmir"),
        ("ar", "السَّيَّارَة", "السيارة"),
    ],
)
def test_forms_of_a_word_match(language, one, other):
    scorer = scorer_of(f"decatt {ANY_KERNEL}").in_language(language)
    assert scorer.tokeniser.spans(one) == [(0, len(one))]
    first, second = scorer.tokeniser.lexicon.terms([one, other])
    assert first == second


def test_vowel_marks_do_not_change_an_arabic_score():
    scorer = scorer_of(f"decatt {ANY_KERNEL}").in_language("ar")
    plain, vowelled = scorer.score("سعر السيارة", ["سعر المركبة", "سِعْرُ المَرْكَبَة"])
    assert plain == vowelled


def test_english_and_chinese_in_german_text_keep_their_vectors():
    words = ["the", "warranty", "壺", "2024"]
    found, expected = german().tokeniser.lexicon, folder_of("decatt").lexicon
    assert (found.describe(words)[0] == expected.describe(words)[0]).all()
    texts = ["Reset the password in the settings.", "Das Wetter bleibt kalt."]
    english, other = german().score("Wie kann ich mein Passwort zurücksetzen?", texts)
    assert english > other + 1


def test_a_view_leaves_the_model_as_it_was():
    scorer = load_scorer("decatt")
    before = scorer.score("die Wand", ["the wand will die"])
    view = scorer.in_language("de")
    assert view.score("die Wand", ["the wand will die"]) != before
    assert scorer.score("die Wand", ["the wand will die"]) == before
    assert view.in_language("en") is view.in_language("ja") is scorer
    assert (view.knows("rechnung"), scorer.knows("rechnung")) == (True, False)
    assert not any(map(view.reads, ["ja", "th", "und", "../languages/de"]))


def test_an_explanation_links_synonyms():
    links = explain_pair(german(), *ASKED["de"][:2], "de")["alignment"]
    assert ("kostet", "Preis") in [(link["query"], link["text"]) for link in links]


def test_a_pack_serves_the_space_of_its_lexicon_alone():
    base = folder_of("decatt").lexicon
    vectors, _, idf, weights = base.describe(words := [*base.vocabulary[:2000], "zzxqy"])
    tuned = type(base).from_vectors(words, vectors, idf / 2, weights=weights)
    assert lexicon_for("de", tuned).knows("rechnung")
    other = folder_of("model-v1").lexicon
    assert lexicon_for("de", other) is other


def test_a_users_own_pack_is_found(own_packs):
    base = ModelFolder("decatt").lexicon
    vectors, _, idf, weights = base.describe(["car", "vehicle", "weather"])
    content = pack_file("et", base, ["auto", "soiduk", "ilm"], vectors, idf, weights)
    (own_packs / "et.pack").write_bytes(content)
    scorer = load_scorer("decatt")
    assert scorer.reads("et")
    vehicle, weather = scorer.in_language("et").score("auto", ["Sõiduk", "Ilm"])
    assert vehicle > weather + 1


@pytest.mark.parametrize("damage", ["cut", "flipped", "newer", "empty"])
def test_a_pack_that_cannot_be_used_is_named(own_packs, damage):
    path = shutil.copy(PACKS / "de.pack", own_packs / "de.pack")
    content = path.read_bytes()
    newer = safetensors.numpy.save({}, {"format_version": "2"})
    flipped = content[:-1] + bytes([content[-1] ^ 1])
    path.write_bytes(
        {"cut": content[:-9], "flipped": flipped, "newer": newer, "empty": b""}[damage]
    )
    with pytest.raises(ModelError, match=r"de\.pack cannot be used.*rerank pack de"):
        lexicon_for("de", folder_of("decatt").lexicon)


def test_the_packs_fit_in_the_wheel():
    assert sum(path.stat().st_size for path in PACKS.iterdir()) <= 40e6
