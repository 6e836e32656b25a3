"""The numbers of list items and clauses."""

_ROMAN = {
    "m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40, "x": 10,
    "ix": 9, "v": 5, "iv": 4, "i": 1,
}  # fmt: skip
_CHINESE = ["", *"一二三四五六七八九"]


def numeral(number: int, style: str) -> str:
    """`style` is how the first is written: 1, 01, a, A, i, I, 一, 甲 or ①."""
    if style in ("a", "A") and 0 < number < 100:
        return chr(ord(style) + (number - 1) % 26) * (1 + (number - 1) // 26)
    if style in ("i", "I") and 0 < number < 4000:
        letters = ""
        for letter, value in _ROMAN.items():
            times, number = divmod(number, value)
            letters += letter * times
        return letters.upper() if style == "I" else letters
    if style == "一" and 0 < number < 1000:
        hundreds, tens, ones = (_CHINESE[int(digit)] for digit in f"{number:03}")
        middle = f"{tens}十" if tens else "零" * bool(hundreds and ones)
        return f"{hundreds and hundreds + '百'}{middle}{ones}".removeprefix(
            "一" * (9 < number < 20)
        )
    if style in ("甲", "①") and 0 < number <= 10:
        return ("甲乙丙丁戊己庚辛壬癸" if style == "甲" else "①②③④⑤⑥⑦⑧⑨⑩")[number - 1]
    return f"{number:02}" if style == "01" else str(number)
