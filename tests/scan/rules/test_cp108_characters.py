from scanning import cases, faults

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "startswith": (
        "torch.__version__.startswith('2.1')",
        'compat.matches("torch", "==2.1.*", policy="base")',
    ),
    "startswith of several": ("torch.__version__.startswith(('1.1', '1.2'))", '"1.10.0"'),
    "in": ("'2.1' in torch.__version__", '"2.10.0"'),
    "not in": ("'2.1' not in torch.__version__", '"!=2.1.*"'),
    "a slice": ("torch.__version__[:3] == '2.1'", '"2.10.0"'),
    "a slice in a list": ("np.__version__[:3] in ['1.1', '1.2']", '"1.10.0"'),
    "one character": ("int(torch.__version__[2])", "2.13.0"),
}
HARMLESS = {
    "a storage's size": "t.storage().size() == t.numel()",
    "a prefix with its dot": """
        torch.__version__.startswith('2.1.'), torch.__version__.startswith('2.')
        """,
    "prefixes that fit one series": """
        torch.__version__.startswith('1.8'), torch.__version__.startswith('2.10')
        """,
    "words in a version": """
        'dev' in torch.__version__, '+cu' in torch.__version__, int(torch.__version__[0])
        """,
    "a long enough slice": "torch.__version__[:4] == '1.10', torch.version.cuda == '12.1'",
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP108 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert faults(after_header(case)) == []
