from docs import generate


def test_the_generated_pages_are_up_to_date():
    for path, text in generate.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run `python docs/generate.py`"
