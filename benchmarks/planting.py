"""Made-up customers and their details, planted among labelled rows."""

import random
from typing import NamedTuple

import faker

PEOPLE = 48
RECORDS_A_PERSON = (2, 4, 8, 12)
ROWS_A_BYSTANDER = 3
# Names that are ordinary words too. A planting for tuning takes those at even places, and one for reporting the others.
ORDINARY_FIRST = (
    "will hope grace mark rose bill may chase joy frank summer faith pat art dawn rich penny miles autumn hunter sunny "
    "robin sky guy iris chip rob dean holly max amber grant"
)
ORDINARY_LAST = (
    "power long hill young bush day banks church price stone field cook wood bell green king park rich brown sharp "
    "cash lane page rice fox love bird snow wells swift winter best"
)
SENTENCES = {
    "name": ("My name is {}.", "This is {}.", "Thanks, {}", "{} here.", "The account holder is {}.", "- {}"),
    "street": ("I live at {}.", "Send it to {}.", "My address is {}."),
    "telephone": ("Call me on {}.", "My number is {}."),
    "card": ("My card number is {}.", "It is card {}."),
    "account": ("My account is {}.", "The IBAN is {}."),
    "email": ("My email is {}.", "Write to {}."),
}
PROMPTS = [each.partition(" {}")[0] for its in SENTENCES.values() for each in its if each[0].isalpha()]


class Row(NamedTuple):
    text: str
    label: str
    customer: str


class Planted(NamedTuple):
    """One use of a detail in a record. It has leaked if a text has its `sign`, in any letter case."""

    row: int
    kind: str
    sign: str


def _details(fake: faker.Faker, name: str) -> dict[str, tuple[str, str]]:
    """For each kind, a detail and its sign."""
    street = f"{fake.last_name()} {fake.street_suffix()}"
    telephone, card, account, email = fake.phone_number(), fake.credit_card_number(), fake.iban(), fake.free_email()
    return {
        "name": (name, name),
        "street": (f"{fake.random_int(1, 300)} {street}, {fake.city()}", street),
        "telephone": (telephone, telephone[-7:]),
        "card": (" ".join(card[at : at + 4] for at in range(0, len(card), 4)), f"{card[4:8]} {card[8:12]}"),
        "account": (account, account[-8:]),
        "email": (email, email.partition("@")[0] + "@"),
    }


def plant(rows: list[tuple[str, str]], tuning: bool) -> tuple[list[Row], list[Planted]]:
    """Every third person has a name of ordinary words, and every second one writes in lower case."""
    rng = random.Random(tuning)
    fake = faker.Faker(["en_GB", "en_US"])
    nations = faker.Faker(["en_GB", "en_IN", "pl_PL", "tr_TR", "es_ES"])  # Most of their names are in no list of ours.
    faker.Faker.seed(int(tuning))
    words = zip(ORDINARY_FIRST.title().split(), ORDINARY_LAST.title().split(), strict=True)
    ordinary_names = [" ".join(each) for each in words][int(not tuning) :: 2]
    table = [Row(*row, f"c{rng.randrange(len(rows) // ROWS_A_BYSTANDER)}") for row in rows]
    free_rows = rng.sample(range(len(rows)), len(rows))
    planted = []
    for person in range(PEOPLE):
        nation = nations[rng.choice(nations.locales)]
        name = ordinary_names[person // 3] if person % 3 == 0 else f"{nation.first_name()} {nation.last_name()}"
        details = _details(fake, name)
        for _ in range(rng.choice(RECORDS_A_PERSON)):
            row = free_rows.pop()
            text, label = rows[row]
            for kind in ("name", rng.choice(list(SENTENCES)[1:])):
                sentence = rng.choice(SENTENCES[kind]).format(details[kind][0])
                opens = sentence.endswith(".") and rng.random() < 0.5
                text = f"{sentence} {text}" if opens else f"{text} {sentence}"
                planted.append(Planted(row, kind, details[kind][1].lower()))
            table[row] = Row(text.lower() if person % 2 else text, label, f"p{person}")
    return table, planted
