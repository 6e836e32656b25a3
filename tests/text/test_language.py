"""Telling the language from a question and its hits, and cutting its sentences."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rerank.text.language import language_of
from rerank.text.sentences import sentence_spans

ENGLISH = ["The kettle has a two-year warranty.", "Descale it with vinegar once a month."]
GERMAN = ["Der Wasserkocher hat zwei Jahre Garantie.", "Entkalken Sie ihn einmal im Monat."]


@pytest.mark.parametrize(
    ("language", "query", "texts"),
    [
        ("en", "kettle warranty", ENGLISH),
        ("de", "Wer schrieb The Lord of the Rings?", ["The Lord of the Rings ist von Tolkien."]),
        ("de", "Garantie Wasserkocher", GERMAN),
        ("de", "Router Reset", ["Halten Sie die Taste am Router zehn Sekunden lang gedrückt."]),
        ("fr", "garantie bouilloire", ["La bouilloire est garantie pendant deux ans."]),
        ("fr", "delai de remboursement", ["Vous etes rembourse apres reception du colis."]),
        ("es", "cambiar contraseña", ["Abra los ajustes y elija una contraseña nueva."]),
        ("pt", "mudar senha", ["Abra as definições e escolha uma senha nova."]),
        ("it", "cambiare password", ["Apri le impostazioni e scegli una nuova password."]),
        ("nl", "wachtwoord wijzigen", ["Open de instellingen en kies een nieuw wachtwoord."]),
        ("tr", "İADE SÜRESİ", ["Ürünü otuz gün içinde iade edebilirsiniz."]),
        ("pl", "zmiana hasła", ["Otwórz ustawienia i wybierz nowe hasło."]),
        ("ru", "сменить пароль", ["Откройте настройки и выберите новый пароль."]),
        ("uk", "змінити пароль", ["Відкрийте налаштування і виберіть новий пароль."]),
        ("ar", "تَغْيِير كلمة المرور", ["افتح الإعدادات واختر كلمة مرور جديدة."]),
        ("fa", "تغییر رمز", ["تنظیمات را باز کنید و یک رمز جدید انتخاب کنید."]),
        ("zh", "保修期", ["水壶的保修期是两年。"]),
        ("zh", "電話號碼", ["請輸入您的電話號碼。"]),
        ("ja", "保証期間", ["電気製品の保証期間は購入日から二年間です。"]),
        ("ja", "東京駅", ["東京駅構内図"]),
        ("ko", "환불", ["환불"]),
        ("th", "วิธีคืนสินค้า", ENGLISH),
        ("th", "ตะกรัน", ENGLISH * 4),
        ("ko", "물때", ENGLISH * 4),
        ("el", "πώς επιστρέφω", ENGLISH * 4),
        ("en", "β blockers 5 µg", []),
        ("en", "what does ευχαριστώ mean in English", ENGLISH),
        ("en", "az vm", ["az vm create", "az vm list", "az vm delete", "az vm start"]),
        ("en", "abemaciclib", ["palbociclib ribociclib"] * 5),
        ("en", "???", ["🙂", "4471"]),
        ("und", "zzxq", ["qzvk wxjh kqzt jxwv vqkx zjqw xkvz wqzj"] * 3),
    ],
)
def test_the_language_is_told_from_the_question_and_the_hits(language, query, texts):
    assert language_of(query, texts) == language


@pytest.mark.parametrize("texts", [ENGLISH + GERMAN, GERMAN + ENGLISH])
def test_the_question_decides_in_a_mixed_index(texts):
    assert language_of("How long is the warranty?", texts) == "en"
    assert language_of("Wie lange gilt die Garantie?", texts) == "de"


def test_a_quoted_english_title_does_not_make_a_question_english():
    query = "Wer hat das Lied What a Wonderful World geschrieben und wann ist es erschienen"
    first = "Das Lied wurde von Louis Armstrong and His All Stars zum ersten Mal aufgenommen."
    assert language_of(query, [first, *GERMAN]) == "de"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters()), st.lists(st.text(st.characters()), max_size=10))
def test_any_text_has_a_code(query, texts):
    assert language_of(query, texts).isalpha()


@pytest.mark.parametrize(
    "sentences",
    [
        [
            "Am 3. Oktober liefern wir bzw. DHL nicht.",
            "Über Ausnahmen informiert der Kundendienst.",
        ],
        ["Écrivez à M. Dupont, cf. Annexe 2.", "Êtes-vous déjà client ?", "À bientôt !"],
        ["La Sra. García atiende los lunes.", "¿Necesita una cita?", "¡Llámenos!"],
        ["Магазин находится на ул. Ленина.", "Он открыт каждый день."],
        ["كيف أغير كلمة المرور؟", "افتح الإعدادات.", "ثم اختر الحساب."],
    ],
)
def test_sentences_end_where_their_language_ends_them(sentences):
    text = " ".join(sentences)
    assert [text[start:end] for start, end in sentence_spans(text)] == sentences
