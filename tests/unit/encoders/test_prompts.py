import pytest

from acclimate.encoders.prompts import PROMPT_TEMPLATE, create_prompts


@pytest.mark.parametrize(
    "phrases_by_name",
    [
        {"HER2+": "her2 positive", "HER2-": "her2 negative"},
        {"C": "c", "C++": "c plus plus", "C#": "c sharp", "C-": "c minus"},
        {"grade 1.5": "grade 1 point 5", "grade 15": "grade 15", "grade 1-5": "grade 1 to 5"},
        {"a": "lowercase a", "A": "uppercase a", "B": "b"},
        {"<5%": "less than 5 percent", ">=5%": "at least 5 percent", "-5": "minus 5"},
        {"?": "question mark", "+": "plus sign"},
        {"red_ball": "red ball", "BlueBall": "blue ball", "T-shirt": "t-shirt"},
    ],
)
def test_create_prompts_spells_out_punctuation_and_case(phrases_by_name):
    assert create_prompts(list(phrases_by_name)) == [
        PROMPT_TEMPLATE.format(phrase) for phrase in phrases_by_name.values()
    ]
