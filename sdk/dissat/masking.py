"""Masks what a user should not have typed: cards, e-mail addresses, keys, passwords and phone numbers.

Every repeat is bounded, or possessive and tried once in a run of its characters, so the time is linear in the text.
"""

import re

_LOCAL = r"[0-9A-Za-z\u00c0-\u052f_.+'-]"
_EMAIL = re.compile(
    rf"(?<!{_LOCAL})(?!git@)(?P<kept>'?+){_LOCAL}++(?:[@\uff20]|%40| @ | ?[(\[]at[)\]] ?)"
    r"(?:[\w-]{1,63}+(?:\.| ?[(\[]dot[)\]] ?)){1,8}(?!(?:png|jpg|svg)\b)[A-Za-z]{2,24}",
)
_SPOKEN_EMAIL = re.compile(
    r"(?P<kept>)\b\w{1,64}+(?: dot \w{1,64}+){0,3} at \w{1,63}+(?: dot \w{2,24}+){0,2}?"
    r" dot (?:com|org|net|edu|gov|\w\w)\b(?: dot \w\w\b)?",
    re.IGNORECASE,
)
_KEY = re.compile(
    r"(?P<kept>)(?:-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,8}-----(?s:.*?)(?:-----END [A-Z ]{0,40}-----|\Z)"
    r"|(?<![\w-])(?:"
    r"(?:[sr]k[-_]|pk_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|hf_|gsk_|xai-|pplx-|npm_|pypi-|r8_"
    r"|whsec_|shp(?:at|ss)_|lsv2_|dop_v1_|GOCSPX-)(?=[\w-]{0,80}[0-9A-Z]|(?:[a-z]{2,5}[-_])?[a-z]{20})[\w-]{12,}+"
    r"|(?:AKIA|ASIA)[0-9A-Z]{16}\b|AIza[\w-]{30,}+|(?:ya29|SG)\.[\w-]{16,}+(?:\.[\w-]++)?"
    r"|eyJ[\w-]{8,}+\.[\w-]++\.[\w-]*+|(?:bot)?\d{8,10}:AA[\w-]{30,}+"
    r"|(?<=hooks\.slack\.com/services/)[\w/]++|(?<=discord\.com/api/webhooks/)[\w/-]++))",
    re.ASCII,
)
_IS = (
    r"""["'`*]{0,2}(?: ?(?:=>|[:=]{1,2}(?:\*\*(?= ))?)"""
    r"|(?: (?:for|of|on)(?: [\w.\[\]]{1,30}+){1,4}?)? (?:is|was|to):?|['\u2019]s)"
)
_STATED_KEY = re.compile(
    r"(?P<kept>(?:(?<![a-z])(?:(?:api|access|secret|private|auth|account|licen[cs]e)[ _-]?(?:key|token)|token)"
    rf"(?:{_IS})?|(?:(?:\bmy |[_?&])key|secret){_IS}|\bbearer|\bauthorization: ?basic)\s{{0,4}}+(?<![a-z])[\"'`]?)"
    r"(?=[\w+/.~-]{0,80}\d|[a-z]{20})[\w+/~-]{8}(?:\.?[\w+/~-])*+={0,2}",
    re.IGNORECASE | re.ASCII,
)
_IN_URL = re.compile(r"(?P<kept>://[^\s/:@]{0,128}+:)[^\s/@]{1,256}+(?=@)")
_IN_COMMAND = re.compile(r"""(?P<kept>\bcurl [^\n]{0,200}?(?<= )(?:-u|--user) ["']?[^\s:]{0,128}+:)[^\s"']{1,256}+""")
_PASSWORD = re.compile(
    r"(?P<kept>(?:pass(?:word|wd|code|phrase)|(?<![a-z])(?:pwd|pw|(?<!boarding )pass(?= ?[:=]| is \S{0,64}\d)))"
    rf"(?:(?P<stated>{_IS})[ \t]{{0,4}}+(?:(?:now|still|just|actually) )?| ))"
    r"""(?P<value>"[^"\n]{1,128}"|'[^'\n]{1,128}'(?!\w)|\u201c[^\u201d\n]{1,128}\u201d|\S{1,256})""",
    re.IGNORECASE,
)
# Letters mixed with digits, a few words after "password".
_NEAR_PASSWORD = re.compile(
    r"(?P<kept>passwords?[,:]?(?:\s{1,4}+(?:[a-z',]{1,12}+|-)(?=\s)){0,4}\s{1,4}+)"
    r"(?=\S{0,64}\d)(?=\S{0,64}[a-z])(?!https?:|\d+-)[^\s\[\]]{5,63}[^\s\[\].,;?)]",
    re.IGNORECASE,
)
_NAMED_A_PASSWORD = re.compile(
    r"(?P<kept>)(?<!\S)(?=\S{0,64}\d)[^\s\[\]]{5,64}+(?= (?:is|was|as) (?:my|the|our) (?:new |old )?password)",
    re.IGNORECASE,
)
_CODE = re.compile(
    rf"(?P<kept>\b(?:pin|cv[vc]2?|otp|(?:security|verification) code)(?: code| number)?(?:{_IS})? ?)\d{{3,8}}\b",
    re.IGNORECASE,
)
# What people say of a password without saying it. Words in -ed, -ing and -ly count too.
_SAID_OF_ONE = """a about all already also always an and at bad be being broken but case correct definitely different
empty blank fine for forgotten get gone good in incorrect invalid is it log login long lost me missing much my never no
none not now null ok okay old on one only really reset right safe same secure set short sign so something still strong
supposed that the this to too true false unknown use useless valid very visible way weak what with work wrong you your
access again just new because if or sent shown there here i must should can cannot case-sensitive"""
_NO_PASSWORD = re.compile(
    rf"(?i:{'|'.join(_SAID_OF_ONE.split())})|[a-z]+(?:ed|ing|ly|n't)|[A-Z]+(?:ED|ING)|\W*|\[\w+\]\S*"
    r"|(?:[a-z_]+\.)*(?:input|getpass|getenv|get|environ)[(\[].*"
)

# Three or more plain words, of which none but a first such as "correct" is talk about the password.
_TALK = rf"(?:{'|'.join(_SAID_OF_ONE.split())}|please|help|thanks|every|any|when|why|how|from|has|have|as|by)\b"
_PASSPHRASE = re.compile(
    rf"(?P<kept>pass(?:word|wd|code|phrase)[\"'`*]{{0,2}}(?: ?[:=](?:\*\*)?| is:?(?! [a-z]{{1,24}}(?:ed|ing|ly) ))"
    rf"[ \t]{{0,4}}+)(?<![a-z])(?:correct|good|strong|secure|(?!{_TALK})[a-z]{{2,24}}+)"
    rf"(?: (?!{_TALK})[a-z]{{2,24}}+(?![\w'\u2019:=@-])){{2,11}}",
    re.IGNORECASE,
)

_GAP = r"[ \u00a0\u202f.\u2010-\u2015-]"
_CARD = re.compile(
    rf"(?:(?<![\dA-Za-z_+/-])|(?<=card)|(?<=visa))(?<!\d[.,])(?:\d{{4}}(?P<gap>{_GAP}{{1,3}}|, ?|[_/\n])"
    r"(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}(?P<more>(?P=gap)\d{3}\b)?|\d{6}(?P=gap)\d{4,5}|\d{4}(?P=gap)\d{4}(?P=gap)\d{1,3})"
    r"|\d{13,19}"
    r"|\d(?!\d{0,8} \d{4} \d{4} \d{4} \d{4}\b)(?: ?\d){12,18})(?![\dA-Za-z_]|[.-]\d{5}|-[A-Za-z])"
)
_NUMBER = re.compile(
    rf"(?<![\dA-Za-z_+/#-])(?<!\d[.,:])\(?\+?\d(?:(?:{_GAP}|[()/]){{0,3}}\d){{6,16}}(?![\dA-Za-wyz_]|-\w|:\d)"
)
_WRITTEN_AS_PHONE = re.compile(
    rf"\(?\+[1-9](?:\D*\d){{7,14}}|(?:1{_GAP}?)?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}}"
    rf"|\(0?\d{{2,4}}\) ?\d{{3,5}}{_GAP}?\d{{3,4}}|(?=(?:\D*\d){{10}})00?[1-9]\d{{0,3}}(?:[ /.-]\d{{2,8}}){{1,4}}"
)
_DATE = re.compile(r"(?:19|20)\d\d([./-])[01]?\d\1[0-3]?\d(?!\d)|[0-3]?\d([./-])[0-3]?\d\2(?:19|20)\d\d(?!\d)")
_YEARS = re.compile(r"(?:(?:19|20)\d\d\W*){4}")
_LINKS = (
    r"(?:[\s\"':=#.,_-]++|\b(?:number|num|no|nr|id|is|was|it|s|at|on|to|me|us|him|her|them|back|my|now|please|has"
    r"|changed|for|the|account|today|tonight|tomorrow|later|anytime|directly|instead)\b)*+\Z"
)
_AS_CARD = re.compile(rf"\b(?:card|visa|mastercard|amex|cc){_LINKS}", re.IGNORECASE)
_AS_PHONE = re.compile(
    r"(?<![a-z])(?:(?:tele|cell)?phone(?:_?n(?:umber|o))?|tel|mobile|cell|landline|fax|whatsapp|sms|text|ring|dial"
    rf"|(?<!the )call(?:ed|back)?|reach(?:ed)?|contact|(?:my|our|his|her|new|home|work) number){_LINKS}",
    re.IGNORECASE,
)
_AS_ID = re.compile(
    r"(?:#|(?<![a-z])(?:order|tracking|invoice|ticket|case|ref(?:erence)?|booking|confirmation|serial|transaction|id"
    rf"|imei|isbn|sku|parcel|shipment)){_LINKS}",
    re.IGNORECASE,
)
_NAMED_AFTER = re.compile(r",? (?:is|that's) my (?:new )?(?:phone|mobile|cell|number)", re.IGNORECASE)
_OTHER_PHONE = re.compile(r"(?P<kept>\[phone\] or (?:on |at )?)\d{7,15}\b(?![.:/-]\d)")
_COORDINATE = re.compile(r"\+\d{1,3}\.\d{4,8}")
_LOOK_BACK = 60


def masked(text: str) -> str:
    """The text with `[card]`, `[email]`, `[key]`, `[password]` and `[phone]` in place of each.

    Ids, dates and order numbers stay whole: a number is a phone's only if it is written or introduced as one.
    Masking a masked text changes nothing.

    >>> masked("Order 48213977 of 2026-03-01: I'm ann@example.com, (555) 010-0199, card 4111 1111 1111 1111")
    "Order 48213977 of 2026-03-01: I'm [email], [phone], card [card]"
    """
    lower = text.lower()
    # Most turns hold none of these, and a search for a plain string is far quicker than a pattern's.
    for signs, pattern, name in (
        (("://",), _IN_URL, "password"),
        (("curl",), _IN_COMMAND, "password"),
        (("-", "_", "akia", "asia", "aiza", "ya29", "sg.", "eyj", ":aa", "hooks"), _KEY, "key"),
        (("key", "token", "secret", "bearer", "basic"), _STATED_KEY, "key"),
        (("pin", "cv", "otp", "code"), _CODE, "password"),
        (("pass",), _PASSPHRASE, "password"),
        ((" password",), _NAMED_A_PASSWORD, "password"),
    ):
        if any(sign in lower for sign in signs):
            text = pattern.sub(rf"\g<kept>[{name}]", text)
    if "pass" in lower or "pw" in lower:
        text = _NEAR_PASSWORD.sub(r"\g<kept>[password]", _PASSWORD.sub(_password, text))
    if any(sign in lower for sign in ("@", "\uff20", "%40", "at)", "at]")):
        text = _EMAIL.sub(r"\g<kept>[email]", text)
    if " dot " in lower:
        text = _SPOKEN_EMAIL.sub("[email]", text)
    if not re.search(r"\d", text):
        return text
    text = _NUMBER.sub(_phone, _CARD.sub(_card, text))
    return _OTHER_PHONE.sub(r"\g<kept>[phone]", text) if "[phone] or " in text else text


def _password(match: re.Match[str]) -> str:
    value = match["value"].rstrip(".,;?)") or match["value"]
    word = value.rstrip("!").strip("\"'")
    # After "is" or a colon any unusual word is the password. Without them, or after "to", it must look like one.
    stated = match["stated"] and not match["stated"].endswith("to")
    looks_like_one = re.search(r"\d|\w[@#$%^&*_!]\w|[a-z][A-Z]|^[\"'\u201c]", value) and len(word) > 3
    if _NO_PASSWORD.fullmatch(word) or not (stated or looks_like_one):
        return match[0]
    return f"{match['kept']}[password]{match['value'][len(value) :]}"


def _introduced(pattern: re.Pattern[str], match: re.Match[str]) -> bool:
    return bool(pattern.search(match.string, max(0, match.start() - _LOOK_BACK), match.start()))


def _has_check_digit(number: str) -> bool:
    """Luhn's rule, and the first digits that card issuers have."""
    digits = [int(c) for c in number if c.isdecimal()]
    total = sum(digits[-1::-2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])
    return total % 10 == 0 and 2 <= digits[0] <= 6


def _card(match: re.Match[str]) -> str:
    if _YEARS.fullmatch(match[0]):
        return match[0]
    if not _introduced(_AS_CARD, match):
        # Four groups of four are a card even with a slip of the finger.
        grouped = match["gap"] == " " and len(match[0]) >= 19 and match[0][0] in "123456"
        without_code = match[0].removesuffix(match["more"] or "")
        if _introduced(_AS_ID, match) or not (grouped or _has_check_digit(match[0]) or _has_check_digit(without_code)):
            return match[0]
    return "[card]"


def _phone(match: re.Match[str]) -> str:
    if date := _DATE.match(match[0]):
        return date[0] + _NUMBER.sub(_phone, match[0][date.end() :])
    if _introduced(_AS_PHONE, match) or _NAMED_AFTER.match(match.string, match.end()):
        return "[phone]"
    if _introduced(_AS_ID, match) or _COORDINATE.fullmatch(match[0]):
        return match[0]
    # Another number may follow it, or a bracket stand before it.
    opened = match[0].startswith("(") and ")" not in match[0]
    written = _WRITTEN_AS_PHONE.match(match[0], opened)
    if not written or (rest := match[0][written.end() :])[:1].strip():
        return match[0]
    return f"{'(' if opened else ''}[phone]{rest}"
