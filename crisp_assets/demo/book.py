"""A generated book of business for the first half of 2025. The same seed gives the same book."""

import calendar
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from random import Random

from crisp_assets.demo import POLICIES

MONTH_ENDS = [date(2025, month, calendar.monthrange(2025, month)[1]) for month in range(1, 7)]
EURO_RATES = dict(zip(MONTH_ENDS, map(Decimal, ("0.84", "0.83", "0.835", "0.855", "0.845", "0.85")), strict=True))
BROKERS = "ABC"
TAX_RATE, COMMISSION_RATE = Decimal("0.12"), Decimal("0.2")
PENNY = Decimal("0.01")
_SYLLABLES = [consonant + vowel for consonant in "bdfghjklmnprstvz" for vowel in "aeiou"]


@dataclass(frozen=True, slots=True)
class Posting:
    """A premium, as a positive amount. It earns from its day to the policy's expiry."""

    code: str  # NB is new business, AP and MTA are additional premium, and RP is return premium
    day: date
    amount: Decimal

    @property
    def signed(self) -> Decimal:
        return -self.amount if self.code == "RP" else self.amount

    def share(self, rate: Decimal) -> Decimal:
        return (self.signed * rate).quantize(PENNY)


@dataclass(frozen=True, slots=True)
class Claim:
    loss_date: date
    notified: date
    estimate: Decimal
    reviewed: date  # when the reserve becomes what is later paid
    settled: date
    paid: Decimal
    recovered: Decimal | None


@dataclass(slots=True)
class Policy:
    number: int
    binder: bool  # the coverholder wrote it, in euros, for a company
    name: str
    born: date
    postcode: str
    country: str
    broker: str | None
    product: str
    inception: date
    limit: int
    paid_on: date
    postings: list[Posting] = field(default_factory=list)
    claim: Claim | None = None

    @property
    def expiry(self) -> date:
        return self.inception.replace(year=self.inception.year + 1) - timedelta(1)

    @property
    def reference(self) -> str:
        return f"{'X' if self.binder else 'P'}{self.number:04}"

    @property
    def currency(self) -> str:
        return "EUR" if self.binder else "GBP"


def generate(policies: int = POLICIES, seed: int = 2025) -> list[Policy]:
    """In order of inception. The first policies begin in January, and one in ten is the coverholder's."""
    random = Random(seed)
    first = MONTH_ENDS[0].replace(day=1)
    days = (MONTH_ENDS[-1] - first).days + 1
    return [_policy(random, n + 1, first + timedelta(n * days // policies)) for n in range(policies)]


def _policy(random: Random, number: int, inception: date) -> Policy:
    def money(low: int, high: int) -> Decimal:
        return random.randint(low * 100, high * 100) * PENNY

    def after(day: date, most: int) -> date:
        return day + timedelta(random.randint(1, most))

    def word(syllables: int) -> str:
        return "".join(random.choices(_SYLLABLES, k=syllables)).title()

    binder = number % 10 == 5
    policy = Policy(
        number,
        binder,
        name=f"{word(4)} Ltd" if binder else f"{word(2)} {word(3)}",
        born=after(date(1950, 1, 1), 19_000),
        postcode=f"{word(1).upper()}{random.randint(1, 99)} {random.randint(1, 9)}{word(1).upper()}",
        country="Ireland" if binder else random.choice(["UK", "GBR", "United Kingdom"]),
        broker=None if binder else random.choice([*BROKERS, None]),
        product=random.choice(["Commercial Property", "Public Liability"] if binder else ["CAR", "VAN", "HOME"]),
        inception=inception,
        limit=random.choice([25_000, 100_000, 500_000]),
        paid_on=after(inception, 45 if random.random() < 0.85 else 300),
    )
    policy.postings.append(Posting("NB", inception, money(1_500, 4_000) if binder else money(300, 1_500)))
    if random.random() < 0.3:
        code, day = random.choice(["AP", "RP"]), after(inception, 60)
        # The policy system renames its additional premium in June.
        policy.postings.append(Posting("MTA" if code == "AP" and day.month >= 6 else code, day, money(20, 250)))
    if random.random() < (0.9 if binder else 0.4):
        loss_date = after(inception, 364)
        notified = after(loss_date, 20)
        reviewed = after(notified, 40)
        paid = money(300, 4_000 if binder else 2_800)
        estimate = (paid * random.randint(60, 110) / 100).quantize(Decimal(1))
        recovered = money(50, 200) if random.random() < 0.3 else None
        policy.claim = Claim(loss_date, notified, estimate, reviewed, after(reviewed, 50), paid, recovered)
    return policy
