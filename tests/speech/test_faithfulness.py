import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech_service.dictation.faithfulness import why_unfaithful

VOCABULARY = ["Backstay", "Kubernetes", "Acme Freight"]


@pytest.mark.parametrize(
    ("spoken", "rewrite"),
    [
        ("um so send the the invoice to bob", "Send the invoice to Bob."),
        ("i'm gonna pay $1,200.50 on friday", "I am going to pay $1,200.50 on Friday."),
        ("meet at 3, no, 4 in the lobby", "Meet at 4 in the lobby."),
        ("it is due monday, sorry, tuesday", "It's due Tuesday."),
        ("we need twenty five, I mean twenty six boxes", "We need twenty-six boxes."),
        ("send it to Bob, no, Alice today", "Send it to Alice today."),
        ("I don't don't agree", "I do not agree."),
        ("deploy um back stay on cubernetes", "Deploy Backstay on Kubernetes."),
        ("call acne freight", "Call Acme Freight."),
        ("嗯那个我们明天三点开会", "我们明天三点开会。"),
        ("订三，不对，四张票", "订四张票。"),
    ],
)
def test_tidying_is_allowed(spoken, rewrite):
    assert why_unfaithful(spoken, rewrite, VOCABULARY) is None


@pytest.mark.parametrize(
    ("spoken", "rewrite", "why"),
    [
        ("pay 150 euros", "Pay 115 euros.", "number"),
        ("pay 1.50", "Pay 150.", "number"),
        ("it is -5 outside", "It is 5 outside.", "number"),
        ("pay $5 now", "Pay €5 now.", "number"),
        ("up 5% now", "Up 5 now.", "number"),
        ("order twenty five boxes", "Order five boxes.", "number"),
        ("dial five five five", "Dial five.", "number"),
        ("meet at 3, no, 4", "Meet at 3.", "number"),
        ("move 3 to 4", "Move 4 to 3.", "number"),
        ("ship it on friday", "Ship it.", "date"),
        ("转账三百五十元", "转账三百元。", "number"),
        ("please do not ship it", "Please do ship it.", "negation"),
        ("I can't come", "I can come.", "negation"),
        ("我不同意", "我同意。", "negation"),
        ("send the invoice", "Send the overdue invoice.", "adds"),
        ("Alice pays Bob", "Bob pays Alice.", "moves"),
        ("call the carrier", "Call Acme Freight.", "adds"),
        ("what is the capital of France", "The capital of France is Paris.", "adds"),
        ("我们开会", "我们在北京开会。", "adds"),
        ("ship it unless the customer calls back again", "Ship it.", "leaves out"),
    ],
)
def test_a_change_of_fact_is_not(spoken, rewrite, why):
    assert why in why_unfaithful(spoken, rewrite, VOCABULARY)


@given(st.text())
def test_any_text_is_faithful_to_itself(text):
    assert why_unfaithful(text, text) is None


WORDS = st.lists(st.sampled_from(["um", "pay", "Bob", "no,", "sorry", "12", "3.5", "ten", "的"]))


@given(WORDS, st.integers(0, 20), st.sampled_from(["13", "35", "eleven", "Alice", "七"]))
def test_nothing_new_gets_in_anywhere(words, place, new):
    rewrite = [*words[:place], new, *words[place:]]
    assert why_unfaithful(" ".join(words), " ".join(rewrite), VOCABULARY)
