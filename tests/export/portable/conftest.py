import pytest


@pytest.fixture(scope="session")
def portable(tmp_path_factory):
    """The shipped scorer, exported with no argument."""
    pytest.importorskip("torch")
    pytest.importorskip("onnx")
    from dissat.cli import main

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("host"))
        assert main(["export", "portable"]) == 0
    return folder / "portable"


@pytest.fixture(scope="session")
def host(portable):
    from dissat_export.portable.host import Host

    return Host(portable, 1)


@pytest.fixture(scope="session")
def awkward_texts():
    return [
        "", " \n\t", ".", "...", "Wait..", "Done .", "Done.\n", "I ' m  FINE .", "Do n't, it 's not",
        "a\x1cb\x85c\xa0d", "\u201cIt\u2019s\u201d \u2013 fine \u2014 \u2018ok\u2019",
        "Caf\xe9, cafe\u0301, \u0130stanbul, Stra\xdfe", "\u039f\u0394\u039f\u03a3 \u03a3",
        "\uff28\uff49 \ufb01ne \xbd x\xb2 \u2122 \u2460", "\u4f60\u597d\uff0c\u4e16\u754c", "\U0001f44d\U0001f3fd",
        "ok\U0001f389\U0001f389\U0001f389\U0001f389!", "Done. \u2764\ufe0f", "21\xb0C \xa9 me",
        "\U0001f468\u200d\U0001f469\u200d\U0001f467 \U0001f1eb\U0001f1f7", "\u200b\u200e\ufeff",
        "a\x00b\xadc\ufffd\ue000", "\u0645\u0631\u062d\u0628\u0627 \u0928\u092e\u0938\u094d\u0924\u0947 \ud55c\uad6d",
        "[CLS] [SEP] [UNK] ##ing", "x" * 150, "\xa348, \u20ac1,875.50 or $3. 4 left, 120, 250",
        "$& $1 \\1 C:\\new\\table", "Black and Mr. Li are", "<think>Hm.</think> We close at six.", "Hm.</THINK>Six.",
        "<think>Never closed", "Use `<think>` tags, or <p>.",
        '<speak><p>We close <break time="300ms"/>at six.</p></speak>',
        "## Steps\n\n- **One**\n> _two_ ~~no~~\n---\nend", "See [the docs](https://a.b/c) or ![this](x.png).",
        "| a | b |\n|---|---|\n| 1 | 2 |", "2 * 3 * 4, snake_case_name", "Run `ls | wc`:\n```sh\nls\n```",
        "\u2022 first\r\n\u2022 second\r\n", "I'm gay, and this is Ian Cockburn.",
        "I'm Welsh, Able-Bodied, not hard of hearing", "<think>a<think>b</think>c<think>d</think>e",
    ]  # fmt: skip
