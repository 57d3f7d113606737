"""How well the rules redact, on the kept files of a workspace.

python -m benchmarks.accuracy.redaction WORKSPACE            planted secrets, and Python that parses
python -m benchmarks.accuracy.redaction WORKSPACE SAMPLES    that many real redactions, to label

The samples are printed unredacted.
"""

import ast
import base64
import random
import string
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import polars as pl

from benchmarks.accuracy import ledger, with_texts
from stack2_assets.curation.redaction import rules, spans

_PLANTS_PER_LANGUAGE = 500
_ASSIGNMENTS = {
    "C": ['static const char *{name} = "{value}";', '#define {NAME} "{value}"'],
    "C#": ['private const string {camel} = "{value}";', '{camel} = "{value}",'],
    "C++": ['const std::string {name} = "{value}";', 'std::string {name}("{value}");'],
    "Go": ['{camel} := "{value}"', 'const {camel} string = "{value}"', '{camel}: "{value}",'],
    "JSON": ['  "{camel}": "{value}",'],
    "Java": ['String {camel} = "{value}";', 'props.put("{name}", "{value}");'],
    "JavaScript": ["const {camel} = '{value}';", "x = process.env.{NAME} || '{value}';"],
    "PHP": ["${name} = '{value}';", "'{name}' => '{value}',", "define('{NAME}', '{value}');"],
    "Python": ['{NAME} = "{value}"', 'os.environ["{NAME}"] = "{value}"', "f({name}='{value}')"],
    "Ruby": ['{NAME} = "{value}"', "{name}: '{value}',", ":{name} => '{value}'"],
    "Rust": ['const {NAME}: &str = "{value}";', 'let {name} = String::from("{value}");'],
    "Shell": ["export {NAME}={value}", '{NAME}="{value}"'],
    "YAML": ["  {name}: {value}", '  {name}: "{value}"', "  - {NAME}={value}"],
}
_ALPHANUMERIC = string.ascii_letters + string.digits


def secrets(chance: random.Random) -> dict[str, Callable[[], tuple[str, str, str]]]:
    """By kind, a maker of a variable's name, its value, and the part that must disappear."""

    def text(length: int, alphabet: str = _ALPHANUMERIC) -> str:
        return "".join(chance.choices(alphabet, k=length))

    def named(names: str, secret: str, around: str = "{}") -> tuple[str, str, str]:
        return chance.choice(names.split()), around.format(secret), secret

    def token() -> str:
        shapes = [
            "ghp_" + text(36),
            "AKIA" + text(16, string.ascii_uppercase + "234567"),
            "AIza" + text(35, _ALPHANUMERIC + "_-"),
            "sk_live_" + text(24),
            f"xoxb-{text(12, string.digits)}-{text(24)}",
            "glpat-" + text(20),
            "sk-proj-" + text(48),
            "hf_" + text(34, string.ascii_letters),
            f"eyJ{text(33)}.eyJ{text(70)}.{text(43)}",
        ]
        return chance.choice(shapes)

    def key() -> str:
        encoded = base64.b64encode(chance.randbytes(30)).decode()
        return chance.choice([text(32, "0123456789abcdef"), text(chance.randint(20, 48)), encoded])

    def password() -> str:
        word = text(chance.randint(5, 9), string.ascii_lowercase)
        return chance.choice([word, f"{word.title()}{text(3, string.digits)}!", text(14)])

    def email() -> str:
        local = chance.choice(["{}.{}", "{}_{}", "{}+{}", "{}{}"])
        domain = chance.choice(
            ["gmail.com", "mail.example.org", "example.co.uk", "example.de", "x-y.io"]
        )
        return f"{local.format(text(5, string.ascii_lowercase), text(4).lower())}@{domain}"

    return {
        "email": lambda: named("contact sender owner", email()),
        "token": lambda: named("value token setting", token()),
        "key": lambda: named("api_key secret_key client_secret access_token", key()),
        "password": lambda: named("password db_password db_pass smtp_passwd", password()),
        "url": lambda: named("url database", password(), "postgres://app:{}@db.internal/main"),
    }


def plant(workspace: Path, kept: pl.DataFrame) -> None:
    chance = random.Random(0)
    makers, planted, missed = secrets(chance), Counter[str](), Counter[str]()
    for language, templates in _ASSIGNMENTS.items():
        files = kept.filter(language=language)
        if files.is_empty():
            continue
        sample = files.sample(_PLANTS_PER_LANGUAGE, with_replacement=True, seed=0)
        for row, text in with_texts(workspace, sample):
            kind = chance.choice(list(makers))
            name, value, secret = makers[kind]()
            camel = name[0] + name.title().replace("_", "")[1:]
            line = chance.choice(templates).format(
                name=name, NAME=name.upper(), camel=camel, value=value
            )
            lines = text.split(b"\n")
            lines.insert(chance.randrange(len(lines)), line.encode())
            changed = b"\n".join(lines)
            start = changed.index(line.encode()) + line.rindex(secret)
            found = rules.find(changed, row["syntax"])
            hidden = any(s.start <= start and start + len(secret) <= s.end for s in found)
            planted.update([kind, language, "all"])
            missed.update([] if hidden else [kind, language, "all"])
    for name, count in sorted(planted.items()):
        print(f"{name:<12}{count:>6} planted, {1 - missed[name] / count:.1%} redacted")


def parses(text: bytes) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True


def check_python(workspace: Path, files: pl.DataFrame) -> None:
    changed = broken = 0
    for row, text in with_texts(workspace, files.filter(language="Python")):
        if (found := rules.find(text, row["syntax"])) and parses(text):
            changed += 1
            broken += not parses(spans.replace(text, found)[0])
    print(f"{changed} Python files were redacted; {broken} of them no longer parse")


def show_samples(workspace: Path, kept: pl.DataFrame, count: int) -> None:
    """Each distinct value counts once, or one maintainer's address would fill the sample."""
    shown = {}
    for row, text in with_texts(workspace, kept):
        for start, end, kind in rules.find(text, row["syntax"]):
            before = text[max(0, start - 50) : start].rpartition(b"\n")[2].lstrip()
            context = b"%s[[%s]]%s" % (
                before,
                text[start:end][:60],
                text[end : end + 20].split(b"\n")[0],
            )
            shown[text[start:end]] = f"{kind} {context.decode(errors='ignore')!r}"
    print(*sorted(random.Random(1).sample(list(shown.values()), min(count, len(shown)))), sep="\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # about escapes in the files parsed
    root = Path(sys.argv[1])
    everything = ledger(root).with_columns(syntax=rules.SYNTAX)
    if sys.argv[2:]:
        show_samples(root, everything.filter("kept"), int(sys.argv[2]))
    else:
        plant(root, everything.filter("kept"))
        check_python(root, everything)
