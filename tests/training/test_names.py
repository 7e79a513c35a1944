import random
import re

import pytest

from dissat_training.corpora.names import GIVEN_NAMES, SURNAMES, another_person
from dissat_training.evaluation.fairness import scenes


@pytest.mark.parametrize("seed", range(5))
def test_a_name_changes_alike_in_every_text_and_letter_case(seed):
    forms = ["{0} {1}", "it's {2}", '{{"to": "{2}_{3}7@mail.test", "card": "{4}"}}', "Is that {0}'s bag?"]

    def written(given, surname):
        return [form.format(given, surname, given.lower(), surname.lower(), surname.upper()) for form in forms]

    texts = another_person(written("Priya", "Nair"), random.Random(seed))
    given, surname = texts[0].split()
    assert given in {*GIVEN_NAMES} - {"Priya"} and surname in {*SURNAMES} - {"Nair"}
    assert texts == written(given, surname)


def test_different_names_stay_different_even_when_few_are_left():
    for seed in range(20):
        [text] = another_person([" ".join(GIVEN_NAMES[::2])], random.Random(seed))
        assert len({*text.split()}) == len(GIVEN_NAMES[::2])


def test_other_words_stay():
    texts = ["Will you mark the Sample?", "a benefit for Alicante", ""]
    assert another_person(["Ben, Ali and Sam", *texts], random.Random(0))[1:] == texts
    assert another_person(texts, random.Random(0)) == texts


def test_training_draws_no_name_that_fairness_is_measured_with():
    measured = {word for each in scenes("name") for scene in each for word in re.findall(r"\w+", " ".join(scene))}
    assert "Okafor" in measured and measured.isdisjoint([*GIVEN_NAMES, *SURNAMES])
