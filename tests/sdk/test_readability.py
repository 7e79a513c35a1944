import pytest

from dissat.readability import readable


@pytest.mark.parametrize(
    "text",
    [
        "Tu ne comprends rien du tout",
        "eso no me sirve para nada",
        "DAS IST SCHON WIEDER FALSCH",
        "non hai capito la mia domanda",
        "dit slaat echt nergens op",
        "jawaban kamu tidak membantu sama sekali",
        "Ты ничего не понимаешь",
        "全然違います",
        "Pourquoi `get_user()` ne marche pas dans ce cas ?",
    ],
)
def test_other_languages_are_unreadable(text):
    assert not readable(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "👎",
        "Parka, boots, hat, gloves, thermals, two sweaters, jeans, underwear, socks, toiletries, charger.",
        "avocado, jalapeño, tortillas, spaghetti, cilantro, limes",
        "flights Los Angeles to São Paulo",
        "José García Márquez",
        "what does 'je ne sais pas' mean, and how do you say it?",
        "kubectl rollout restart deployment nginx",
        "```\nfor el in la: del de[el]\n```",
        "let π = 3.14 and θ = π / 2",
    ],
)
def test_english_lists_names_and_code_are_readable(text):
    assert readable(text)
