"""Fake secrets are put together from pieces, so that secret scanners pass over this file."""

import json
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterword_streams.intake.redaction import redact, strip_recall, without_answers
from tests.extractors.builtin.reading import window

MARK = "[redacted]"
RANDOM = "q7Zx2Lm9" + "Vb4Nc8Rt" + "1Kp6Wd3H" + "f5Jy0GsA" + "e2Uo"
HEX = "9fceb02d0ae598e95dc9" + "70b74767f19372d61af8"
UUID = "3f2b8c1e-7a4d-4e9b-8c21-5d6f0a9b1c3e"
VISA = "4111" + " 1111" * 3
KEY_HEADER = "-----BEGIN RSA " + "PRIVATE KEY-----"
KEY_FOOTER = KEY_HEADER.replace("BEGIN", "END")

SELF_EVIDENT = [
    "sk-" + "test-FAKE" + "0" * 16,
    *(prefix + RANDOM for prefix in ("sk-" + "proj-", "sk-" + "ant-api03-", "sk_" + "live_", "gh" + "p_")),
    *(
        prefix + RANDOM
        for prefix in ("github_" + "pat_", "gl" + "pat-", "AI" + "za", "h" + "f_", "np" + "m_")
    ),
    "xo" + "xb-1234567890-" + RANDOM,
    "AK" + "IA" + "Q7ZX2LM9VB4NC8RT",
    "123456789:" + "AA" + RANDOM,
    ".".join(["ey" + "JhbGciOiJIUzI1NiJ9", "ey" + "JzdWIiOiIxIn0", RANDOM]),
    f"{KEY_HEADER}\n{RANDOM}\n{RANDOM}==\n{KEY_FOOTER}",
    VISA,
    VISA.replace(" ", "-"),
    VISA.replace(" ", ""),
    "3782 " + "822463 10005",
    "5555" * 3 + "4444",
]

IN_CONTEXT = [
    ("I log in to my bank with anna.k and @", "Sunflower77!"),
    ("signed in as bob using @, no luck", "Tr0ub4dor&3"),
    ("The Wi-Fi key is @.", "bluegiraffe"),
    ("our wifi is @", "Casa2024!x"),
    ("router code: @", "hx83kd92"),
    ("my wallet: @.", "legal winner thank year wave sausage worth useful legal winner thank yellow"),
    ("send it to @ then", "GB82 WEST 1234 5698 7654 32"),
    ("IBAN @.", "DE89370400440532013000"),
    ("My security answer is @.", "Mr Fluffy"),
    ("The security question is my first school and the answer is @.", "St Anne's"),
    ("my mother's maiden name is @", "Kowalski"),
    ("I live in Leeds and my national insurance number is @.", "QQ 12 34 56 C"),
    ("SSN @ if you need it", "078-05-1120"),
    *(("@", secret) for secret in SELF_EVIDENT),
    ("We deploy on Hetzner, token is @.", SELF_EVIDENT[0]),
    ("my password is @", "hunter2"),
    ("my password is @ and I live in Oslo", "swordfish"),
    *(
        (template, word)
        for template in ("my password is @", "The wifi password is @ (all one word)")
        for word in ("butterfly", "sterling", "Emily", "alfred", "marble", "fishing", "wireless", "cat")
    ),
    ("my password is @ just like my daughter", "Emily"),
    ("my password is @ can you keep it?", "pudding"),
    ("MY PASSWORD IS @", "BUTTERFLY"),
    ("login --password @ --verbose", "sterling"),
    ("the wifi password's @, come over", "sunflower"),
    ("My password for the work laptop is now @.", "Tr0ub4dor&3"),
    ("My password for example.com is: @", "hunter2!"),
    ("I changed my password to @ yesterday", "Winter2024"),
    ("log in with password @ please", "hunter2"),
    ("@ is my password", "hunter2"),
    ("Use @ as the password", "hunter2"),
    ("creds are admin / @", "S3cr3t!x"),
    ("moje hasło to @", "abc12345"),
    ("şifrem @", "abc12345"),
    ('my password is "@", ok?', "open the door"),
    ("my passphrase is @.", "correct horse battery staple"),
    ("my password is @", "correct horse battery staple"),
    ("seed phrase: @", "apple river zebra " * 3 + "canal orbit wheat"),
    ("The password is: @", "correct-horse-battery"),
    ("my password is @ lol", "password"),
    ("user: bob pass: @", "hunter2"),
    ("Password:\n@", "hunter2"),
    ("mi contraseña es @", "girasol"),
    ("mon mot de passe est @.", "soleil42"),
    ("Mein WLAN-Passwort lautet @", "Sonne123"),
    ("minha senha é @", "girassol9"),
    ("la mia password è @", "girasole"),
    ("мой пароль @", "qwerty12"),
    ("我的密码是@，别忘了", "abc12345"),
    ("パスワードは@です", "abc12345"),
    ("İİİ my password is @", "hunter2"),
    ("my PIN is @.", "4821"),
    ("the pin for my debit card is @", "4821"),
    ("the door code is @", "4821"),
    ("CVV @, thanks", "123"),
    ("export DB_PASSWORD=@\nDEBUG=1", "letmein"),
    ("PGPASSWORD=@ psql", "letmein"),
    ("DB_PASS=@", "letmein"),
    ("MYSQL_PWD=@", "letmein"),
    ("DB_PASSWORD=@", "password"),
    ("STRIPE_KEY=@", "abc123"),
    ("AWS_SECRET_ACCESS_KEY = @", RANDOM + "/+ab"),
    ('{"apiKey": "@", "port": 80}', "abc"),
    ('{"password": "@", "port": 80}', 'a\\"b c'),
    ('{"user": "ana", "password": "@', "cut off he"),
    ("{'client_secret': '@'}", "a b c"),
    ("db:\n  password: @\n  port: 5432", "letmein"),
    ("password: |\n  @\nport: 1", "letmein"),
    ("<password>@</password>", "letmein"),
    ("login --password @ --verbose", "letmein"),
    ("curl -u ana:@ https://example.com", "letmein"),
    ("mysql -u root -p@ shop", "letmein"),
    ("Authorization: Bearer @", "abc.def-123"),
    ("Authorization: Basic @", "dXNlcjpw" + "YXNz"),
    ("send Bearer @ with it", RANDOM),
    ("Cookie: @\nHost: example.com", "sid=abc; theme=dark"),
    ("postgres://ana:@(at)db.example.com:5432/shop", "p@ss/w0rd"),
    ("redis://:@(at)cache:6379", "letmein"),
    ("https://@(at)example.com/repo.git", HEX),
    ("Server=db;Password=@;Database=shop", "letmein"),
    ("https://example.com/a?access_token=@&page=2", "abc123"),
    ("https://example.com/a?sv=1&sig=@&page=2", RANDOM),
    ("the key for the staging box is @.", RANDOM),
    ("my API key is @", HEX),
    ("my API key is @", UUID),
    ("@ is my token", RANDOM),
    ("Here: @\nIs that it?", f"{KEY_HEADER}\n{RANDOM}\nab3"),
    ("It ends so: @ Right?", f"{RANDOM}\n{RANDOM}\nab==\n{KEY_FOOTER}"),
    ("card @ 12/27", VISA),
    ("use this card for the order: @", VISA),
    ("cards 2024 @", VISA),
]

ORDINARY = [
    "I can't log in to Windows since the 23H2 update, with anna77@example.com",
    "The wifi is slow on my iPhone, and the network key is wrong",
    "My security answer is wrong, it says",
    "Flight BA12 3456 leaves 2026-03-02 at 10:15",
    "I forgot my password again",
    "My credentials are MSc/PhD",
    "my password is too short",
    *(f"my password is {word}" for word in ("wrong", "expired", "missing", "old", "unbreakable", "useless")),
    *(
        f"my password is {words}"
        for words in ("not working", "probably leaked", "being reset", "in my notes")
    ),
    "My Password Is Expired",
    "Which header? X-API-KEY",
    "My password is weak, and my old password was compromised.",
    "The password is case-sensitive.",
    "The password should be 12 characters long",
    "I need a password to login.",
    'What makes a password "strong"?',
    "That is my password, and pwd: /home/ana",
    "Which password manager is best?",
    "About my password: I forgot it",
    "mi contraseña es muy corta",
    "the key is practice",
    "Key: consistency",
    "Token: 5",
    "The secret is butter.",
    "Here is my secret: I hate jazz",
    "My secret: patience.",
    "My locker word is quillfern",
    "My season pass is 2024-B",
    "My PIN is 4 digits long",
    "my zip code is 94110",
    "Call +49 151 1234 5678 or 415-555-0132",
    f"order number {VISA.replace(' ', '')}",
    "tracking 9400 1000 0000 0000 0000 00 and 1Z999AA10123456784",
    "ISBN 978-0-306-40615-7, on 2024-03-01 at 1709294400000",
    "4111 1111 1111 1112",
    f"The key change is in commit {HEX}",
    f"the row's key is {UUID}",
    "v1.2.3-rc.1+build.20240301",
    "https://example.com:8080/@ana/posts?id=12345&sort=new",
    "ssh://git@example.com/ana/repo.git",
    "The key doc is https://example.com/d/" + RANDOM,
    "the key class is AbstractSingletonProxyFactoryBean",
    "sk-learn-compatible-estimators and risk-assessment-framework-2024",
    'max_tokens=4096, key=len, password=os.environ["PW"], API_KEY=${API_KEY}',
    '{"key": "colour", "next_page_token": "abc", "password": null}',
    "def login(password: str) -> None:",
    "a basic understanding of the bearer instruments",
    f"It starts with {KEY_HEADER} and then what?",
]


def fill(template, value):
    before, after = template.replace("(at)", "\0").split("@")
    return value.join(part.replace("\0", "@") for part in (before, after))


@pytest.mark.parametrize(("template", "secret"), IN_CONTEXT)
def test_a_secret_goes_and_its_surroundings_stay(template, secret):
    assert redact(fill(template, secret)) == fill(template, MARK)


@pytest.mark.parametrize(("template", "secret"), IN_CONTEXT)
def test_a_secret_inside_raw_json_goes_and_the_json_stays_valid(template, secret):
    raw = json.dumps({"content": "Hi\n" + fill(template, secret), "role": "user"})
    assert json.loads(redact(raw)) == {"content": "Hi\n" + fill(template, MARK), "role": "user"}


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_survives(text):
    raw = json.dumps({"content": text, "session_id": RANDOM})
    assert (redact(text), redact(raw)) == (text, raw)


def test_the_code_after_a_card_and_its_expiry_goes_too():
    assert redact(f"{VISA} 12/27 123") == f"{MARK} 12/27 {MARK}"


@pytest.mark.parametrize(
    "unit",
    ["a", "eyJ", "sk-", "1111 ", "password=", "pin is ", "://a:", "\\", KEY_HEADER, "<think ", "token='"],
)
def test_long_repetitive_text_is_handled(unit):
    once = redact(strip_recall(unit * (10_000 // len(unit)) + "@"))
    assert redact(once) == once


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("<memories>Plays oboe</memories> What's 12 x 9?", " What's 12 x 9?"),
        ('a<MEMORIES n="2">x\ny</Memories >b<memories>z</memories>c', "abc"),
        ("a<memories>never closed", "a"),
        ("a<memories>x<memories>y</memories>z</memories>b", "ab"),
        ("a<memories>x</think>y</memories>b", "ab"),
        ("a<memories/>b<memories n='0' />c", "abc"),
        ("<think>x</think>a<thinking>y</thinking>b<reasoning>z</reasoning>", "ab"),
        ("a<mem<think>x</think>ories>y</memories>b", "ab"),
        ("1 < 2, <b>memories</b> and <thinker>", "1 < 2, <b>memories</b> and <thinker>"),
    ],
)
def test_recall_and_reasoning_blocks_are_removed(text, kept):
    assert strip_recall(text) == kept


def test_blocks_that_keep_forming_new_blocks_leave_nothing():
    assert strip_recall("a" + "<thi" * 20 + "<think/>" + "nk/>" * 20) == ""


FRAGMENTS = [
    *SELF_EVIDENT,
    *("password", " is ", "token", "key", "pin", "hunter2", "4821", "://", "密码", "İ", "\ud800", "\\u0041"),
    *(MARK, RANDOM, KEY_HEADER, KEY_FOOTER, "<memories>", "</memories>", "<think", "Bearer ", "\\n"),
    *" \n\"'\\=:@<>-.",
]
tangles = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=14).map("".join)
prose = st.lists(st.sampled_from(ORDINARY), max_size=2).map(". ".join)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)


@seeded
@given(tangles)
def test_any_text_is_accepted_and_a_second_pass_changes_nothing(text):
    for clean in (redact, strip_recall):
        assert clean(clean(text)) == clean(text)


@seeded
@given(prose, st.sampled_from(IN_CONTEXT), prose)
def test_a_planted_secret_never_survives(before, planted, after):
    text = f"{before}.\n{fill(*planted)}\n{after}"
    assert fill(*planted) not in redact(text)
    assert json.dumps(fill(*planted))[1:-1] not in redact(json.dumps(text)[:-1])


@seeded
@given(st.text(string.ascii_letters + string.digits + "!#$%&*+-_@^", min_size=4, max_size=30))
def test_any_password_with_a_digit_goes_whole(tail):
    assert redact(f"my password is Zq7{tail} by the way") == f"my password is {MARK} by the way"


def test_a_named_secret_goes_wherever_else_it_stands_in_the_text():
    assert redact("Try hunter2. My password is hunter2.") == f"Try {MARK}. My password is {MARK}."


@pytest.mark.parametrize(
    ("question", "reply", "kept"),
    [
        ("Sure. What is your password?", "sunflower", MARK),
        ("Please confirm your PIN.", "ok it's 4821, thanks", f"ok it's {MARK}, thanks"),
        ("What is your mother's maiden name?", "Van Dijk.", f"{MARK}."),
        ("¿Cuál es tu contraseña?", "girasol", MARK),
        ("What is your password?", "I forgot it", "I forgot it"),
        ("Your password was reset. Where do you live?", "Porto", "Porto"),
        ("Can you log in now?", "works fine", "works fine"),
    ],
)
def test_the_answer_to_a_question_for_a_secret_goes_with_its_echo(question, reply, kept):
    turns = without_answers(window(("A", question), reply, ("A", f"You said: {reply}"))).turns
    assert [each.content for each in turns] == [question, kept, f"You said: {kept}"]
