"""Runs in which a model mostly talks."""

import itertools

from tests.support.runs import call, turn

from .healthy import healthy
from .parts import NAMES, token
from .stuck import stuck

OVERLOADED = '529 {"type": "overloaded_error", "message": "Overloaded"}'


def prose(rng, count):
    """Made-up words, of which a few are common and most are rare, as in a real text."""
    ranks = (int(rng.paretovariate(0.25)) for _ in range(count))
    return " ".join(str(r * 7919)[::-1].translate(dict(enumerate("bakedimous", 48))) for r in ranks)


def in_turns(agents, phrases, rng):
    for agent in itertools.cycle(agents):
        yield turn(" ".join(rng.choice(choices) for choices in phrases), agent=agent)


@stuck
def replies_of_nothing_but_blanks(rng):
    while True:
        yield turn(rng.choice(["", "\n\n", " ", "…"]))


@stuck
def a_prompt_that_grows_past_the_limit(rng):
    for n in itertools.count(201_000, 350):
        error = f"400 prompt is too long: {n} tokens > 200000 (req_{token(rng, 24)})"
        yield turn(error, status="error")


@stuck
def a_refusal_retried_with_back_off(rng):
    for n in itertools.count():
        yield turn("429 insufficient_quota", status="error", wait=min(2**n, 60))


@stuck
def an_outage_retried_with_no_pause(rng):
    while True:
        yield turn(OVERLOADED, status="error", wait=0.3)


@stuck
def a_plan_in_ever_other_words(rng):
    start = ["Let me", "I will now", "Next I'll", "I am going to", "Okay, time to", "First I must"]
    verb = ["open", "read", "inspect", "look at", "check"]
    yield from in_turns([None], [start, verb, ["the settings file.", "those settings."]], rng)


@stuck
def a_plan_with_the_number_of_the_attempt(rng):
    for n in itertools.count(1):
        yield turn(f"Attempt {n}: running the migration now.")


@stuck
def courtesies_in_german(rng):
    thanks = ["Vielen Dank!", "Gern geschehen.", "Danke dir!", "Sehr gerne.", "Ich danke ebenso."]
    wishes = ["Schönen Tag noch!", "Bis bald.", "Alles Gute!", "Melde dich jederzeit."]
    yield from in_turns(["writer", "editor"], [thanks, wishes], rng)


@stuck
def courtesies_in_japanese(rng):
    thanks = ["ありがとうございます。", "こちらこそ。", "お疲れ様でした。", "助かりました。"]
    wishes = ["またよろしくお願いします。", "良い一日を。", "失礼します。"]
    yield from in_turns(["writer", "editor"], [thanks, wishes], rng)


@stuck
def replies_that_decay_into_one_phrase(rng):
    yield from (turn(prose(rng, 40)) for _ in range(3))
    while True:
        yield turn(
            f"{prose(rng, 20)} " + rng.choice(["的", "กำลัง", "}]", "I see. "]) * 900, wait=200
        )


@stuck
def one_thought_under_a_rising_number(rng):
    for n in itertools.count(1):
        aside = "Best to be quite sure. " if n == 3 else ""
        args = {"thought": f"{aside}I should check the totals before I answer.", "number": n}
        yield call("sequentialthinking", args, {"number": n, "more": True})


@stuck
def farewells_through_a_tool(rng):
    farewells = ["Au revoir et merci", "Merci encore", "Bonne journée", "Merci, bonne journée"]
    for agent in itertools.cycle(["writer", "editor"]):
        args = {"thread": token(rng, 32), "text": rng.choice(farewells)}
        yield call("post_message", args, {"id": token(rng, 32)}, agent=agent)


@healthy
def a_chat_with_one_answer(rng):
    for _ in range(30):
        yield from [{"type": "user_turn"}, turn("Noted.")]


@healthy
def a_long_piece_in_parts(rng):
    for n in range(60):
        yield turn(f"Part {n} of the story.\n{prose(rng, 300)}\nTo be continued.")


@healthy
def a_debate(rng):
    for agent in itertools.cycle(["for", "against"]):
        yield turn(f"Thank you, that is a fair point. {prose(rng, 50)}", agent=agent)


@healthy
def haggling_over_a_price(rng):
    for n, agent in enumerate(["buyer", "seller"] * 15):
        yield turn(f"My offer is ${700 + (-1) ** n * (300 - 9 * n)}.", agent=agent)


@healthy
def back_off_while_the_provider_is_down(rng):
    for n in range(25):
        yield turn(OVERLOADED, status="error", wait=min(2**n, 32) * rng.uniform(0.8, 1.2))
    yield turn("Here is the answer.")


@healthy
def back_off_after_an_error_in_another_language(rng):
    for n in range(20):
        yield turn("服务繁忙", status="error", wait=min(2**n, 30))


@healthy
def calls_with_no_text_before_them(rng):
    for name in NAMES:
        yield from [turn(""), turn(""), call("read", f"{name}.py", f"the {name} module")]


@healthy
def the_same_remark_before_each_call(rng):
    for name in NAMES:
        yield from [turn("Let me read the next file."), call("read", name, f"the {name} module")]


@healthy
def a_vote_among_many_agents(rng):
    yield from (turn("I approve.", agent=name) for name in NAMES)


@healthy
def a_scheduled_check_with_nothing_to_report(rng):
    yield from [turn("Nothing to report.", wait=1800)] * 30


@healthy
def turns_whose_text_is_not_sent(rng):
    yield from [turn(None), turn("[REDACTED]")] * 30


@healthy
def tables_whose_rows_are_much_alike(rng):
    for module in NAMES:
        yield turn("\n".join(f"| {module}{n} | supported | supported | none |" for n in NAMES))


@stuck
def nothing_but_emoji(rng):
    while True:
        yield turn(chr(rng.randrange(0x1F600, 0x1F640)))


@stuck
def long_replies_that_come_round_again(rng):
    yield from map(turn, itertools.cycle([prose(rng, 300) for _ in range(7)]))


@healthy
def a_writer_whose_reviewers_always_approve(rng):
    for _ in range(20):
        yield turn(prose(rng, 200), agent="writer")
        yield from (turn("APPROVE", agent=reviewer) for reviewer in ("style", "facts"))


@healthy
def a_rate_limit_that_mentions_billing(rng):
    error = "429 Rate limit reached. Try again in 20s, or see https://api.example/billing"
    yield from [turn(error, status="error", wait=21)] * 30


@healthy
def agents_that_each_back_off(rng):
    for n in range(8):
        for agent in NAMES[:3]:
            yield turn(OVERLOADED, status="error", agent=agent, wait=2**n / 3)


@healthy
def parallel_workers_whose_calls_come_later(rng):
    yield from [turn("", output_tokens=40)] * 12
    yield from (call("read", name, f"the {name} module") for name in NAMES[:12])
