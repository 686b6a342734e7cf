"""A question is not asked without a part that its row has."""

import pytest
from project import model

FRUIT = "Which in the picture is a fruit?"
PIXEL = "data:image/png;base64,iVBORw0KGgo="


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"options": ["oak", "pear"]}, 'does not show the options in the column "options"'),
        ({"Choices": '["oak", "pear"]'}, 'does not show the options in the column "Choices"'),
        ({"choices": {"text": ["oak", "pear"], "label": ["A", "B"]}}, 'the options in the column "choices"'),
        ({"A": "oak", "B": "pear"}, 'does not show the options in the column "A"'),
        ({"option_a": "oak", "option_b": "pear"}, 'does not show the options in the column "option_a"'),
        ({"image": "tree.PNG"}, 'nothing attaches the column "image"'),
        ({"image_2": PIXEL}, 'nothing attaches the column "image_2"'),
        ({"images": [{"path": "tree.jpg"}]}, 'nothing attaches the column "images"'),
    ],
)
def test_options_or_an_image_that_the_model_would_not_get_are_refused(project, serve, row, cause):
    endpoint = serve(lambda request: "B")
    spec = project.spec([{"question": "Say B.", "answer": "B"}, {"question": FRUIT, "answer": "B"} | row])
    stderr = project("run", spec, *model(endpoint), code=2).stderr
    assert "data.jsonl:2: " in stderr
    assert cause in stderr
    assert not endpoint.requests


@pytest.mark.parametrize(
    ("row", "overrides"),
    [
        ({"question": f"{FRUIT}\nA. oak\nB. pear", "options": ["oak", "pear"]}, []),
        ({"question": "哪个是水果 A橡树 B梨", "options": ["橡树", "梨"]}, []),
        ({"options": ["oak", "pear"]}, ['data.fields.input="{{ question }} {{ options }}"']),
        ({"options": ["oak", "pear"]}, ["template=choice", "data.fields.choices=options"]),
        ({"question": "Which blood has anti-A alone?", "options": ["O", "B", "AB"]}, []),
        ({"options": None, "x": 1}, []),
        ({"e": "note"}, []),
        ({"image": "a pear on a tree", "solution_image": "pear.png"}, []),
        ({"question": "Which is a fruit?", "image": "images/tree.png"}, []),
        ({"image": "tree.png"}, ["data.unattached=ask"]),
    ],
)
def test_a_whole_question_is_asked(project, serve, row, overrides):
    spec = project.spec([{"question": FRUIT, "answer": "B"} | row])
    assert project.json("run", spec, *model(serve(lambda request: "B")), *overrides)["metrics"]["accuracy"] == 1


def test_init_attaches_an_image_that_a_column_names(project, serve):
    project.write("data.jsonl", [{"question": FRUIT, "answer": "pear", "image": PIXEL}])
    project("init", "fruit", "data.jsonl")
    endpoint = serve(lambda request: "pear")
    project("run", "fruit.yaml", *model(endpoint))
    assert PIXEL in str(endpoint.requests[0].body)
