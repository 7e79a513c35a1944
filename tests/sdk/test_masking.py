import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissat.masking import masked

# Keys are put together here, so that no scanner takes this file for a leak.
BODY = "a1B2c3D4e5F6g7H8i9J0k1L2"
SECRETS = {
    "card": [
        "<4111 1111 1111 1111>", "it is <4111-1111-1111-1111>.", "<4111111111111111> exp 12/28", "<3782 822463 10005>",
        "card number: <1234567890123456>", "<4111 1111 1111 1112>", "<4111 1111 1111 1111> 12/28",
        "<4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1>", "<5500\u00a00000\u00a00000\u00a00004>", "<4111.1111.1111.1111>",
        "order 48213 on <378282246310005>", "(<4111, 1111, 1111, 1111>)", "卡号<4111111111111111>谢谢",
        "for order 12 <4111 1111 1111 1111>", "visa<4111111111111111>",
    ],
    "email": [
        "I'm <ann.o'neil+shop@mail.example.co.uk>.", "'<josé@example.com>'", "https://x.test/?to=<ann%40example.com>&a=1",
        "<ann [at] example [dot] com>", "it's <ann dot lee at example dot com>", "<ann @ example.com>",
    ],
    "key": [
        f"<sk-proj-{BODY}>", f"use <ghp_{BODY}>, please", f"<sk_live_{BODY}>", "<AKIA" + "IOSFODNN7EXAMPLE>",
        f"Authorization: Bearer <{BODY}>", f'{{"api_key": "<{BODY}>"}}', f"my API key is <{BODY}>.",
        f"<eyJ{BODY}.{BODY}.{BODY}>", f"AWS_SECRET_ACCESS_KEY=<{BODY}/x+y>", f"https://x.test/?key=<{BODY}>&q=1",
        f"<-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY-----> is it",
        f"https://hooks.slack.com/services/<T0/B0/{BODY}> fails", f"<123456789:AA{BODY}{BODY}>",
    ],
    "password": [
        "my password is <hunter2>", "My password is <swordfish>, and it fails", "password: <Tr0ub4dor&3>",
        "the password for my account is <Sunny!day>.", 'my passphrase is <"correct horse battery">', "pwd=<abc123>",
        "I changed my password to <Winter2026>", "user ann password <hunter22>", "my PIN is <4821>", "cvv <123>",
        "postgres://ann:<s3cret>@localhost/db", "DB_PASSWORD=<letmein>", "my new password will be <Tiger#55>",
        "the password you sent, <Xk92!pq>, fails", "Password\n<hunter2>", "**Password:** <swordfish>",
        "my pass is <Winter2026>", "I used <Kite#42> as my password", "curl -s -u ann:<s3cret> https://x.test",
        "password: <correct horse battery>", "my passphrase is <purple monkey dishwasher> and it fails",
    ],
    "phone": [
        "<(555) 010-0199>", "<555-010-0199>", "<555.010.0199>", "<+44 20 7946 0958>", "<+15550100199>.",
        "<1-800-555-0199>", "<020 7946 0958>", "<06 12 34 56 78>", "call me on <5550100199>", "Phone: <555-0199>",
        "my number is <07700900123>", "order 48213977, phone number is <5550100199>", "(<555-010-0199>)",
        "<555-010-0199> 24 hours a day", "on 2026-03-01 <555-010-0199>", "<+1 (555) 010-0199>", "<555-010-0199>x12",
        "my phone number has changed to <5550100199>", "<5550100199> is my number", "call me tomorrow on <5550100199>",
        '{"phone_number": "<5550100199>"}', '{"user_phone": "<5550100199>"}', "it is [phone] or <5550100199>",
    ],
}  # fmt: skip
HARMLESS = [
    "123e4567-e89b-12d3-a456-426614174000", "00000000-0000-4000-8000-000000000000", "order 48213977", "#5550100199",
    "order number is 555-010-0199", "112-1234567-1234567", "tracking 4111111111111111", "ORD-2026-000123456",
    "1767225600000", "2026-03-01 10:15:00", "01.03.2026 10:15", "I called on 2026-03-01", "192.168.100.200",
    "1,250,000.50", "3.14159265358979", "call about order 12345678", "conv_5550100199", "numpy@1.26.4", "icon@2x.png",
    "my password is wrong", "The password is not working!", "my password was changed", "I forgot my password again",
    "password reset failed", "my password is ********", "I need a password to log in", "the token is invalid",
    "sk-learn is a library", "the key is to wait", "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "2023 2024 2025 2026", "max_tokens=4096", "1Z999AA10123456784", "9400 1000 0000 0000 0000 00",
    "boarding pass: 12A", "0001-2345-6789", "git@github.com:a/b.git", "look at this dot product", "secret santa2026",
    "Password: must have 8 characters", "password reset at https://x.test/2fa", "the password is case-sensitive",
    "+37.774929, -122.419416", "password = input()", "the call 12345678 dropped", "my pass is valid",
    "my password is correct but login fails", "Password: too many attempts", "password is rejected three times",
]  # fmt: skip


@pytest.mark.parametrize(("kind", "marked"), [(kind, text) for kind, texts in SECRETS.items() for text in texts])
def test_the_secret_goes_and_the_rest_stays(kind, marked):
    before, secret, after = marked.replace(">", "<").split("<")
    assert masked(before + secret + after) == f"{before}[{kind}]{after}"


@pytest.mark.parametrize("text", HARMLESS)
def test_ids_dates_and_talk_of_secrets_stay_whole(text):
    assert masked(text) == text


@given(
    st.lists(st.sampled_from([*HARMLESS, *(t.replace("<", "").replace(">", "") for s in SECRETS.values() for t in s)]))
)
def test_masking_twice_is_as_once(parts):
    assert masked(once := masked(" and ".join(parts))) == once


@pytest.mark.parametrize(
    "piece",
    [
        "a",
        "1",
        "1 ",
        "a@",
        "a.",
        "sk-",
        "eyJaaaaaaaa",
        "password ",
        "password a ",
        "password1",
        "token=",
        "curl ",
        "a dot ",
        "://a:",
        "-----BEGIN PRIVATE KEY-----",
    ],
)
def test_hostile_text_takes_no_quadratic_time(piece):
    """A quadratic pattern would take minutes here."""
    start = time.process_time()
    masked(piece * (200_000 // len(piece)) + " @ key pass - 1 dot ")
    assert time.process_time() - start < 10
