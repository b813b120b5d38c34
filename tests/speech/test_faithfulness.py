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
        ("发给小王，不对，小李", "发给小李。"),
        ("我不想不想去", "我不想去。"),
        ("No, no, I agree", "No, I agree."),
        ("Send it to Bob. No, wait, um, Alice.", "Send it to Alice."),
        ("start 5 um cubernetes nodes", "Start 5 Kubernetes nodes."),
        ("pay 5 euros, actually, euros", "Pay 5 euros."),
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
        ("it is one point five", "It is one five.", "number"),
        ("it is negative five outside", "It is five outside.", "number"),
        ("dial five oh five", "Dial five five.", "number"),
        ("dial double five now", "Dial five now.", "number"),
        ("it costs 2 trillion", "It costs 2.", "number"),
        ("give 5 milligrams now", "Give 5 now.", "number"),
        ("call me at 3 pm", "Call me at 3.", "number"),
        ("the balance is -$5", "The balance is $5.", "number"),
        ("温度是-5度", "温度是5度。", "number"),
        ("温度是负五度", "温度是五度。", "number"),
        ("利率是三点五", "利率是三五。", "number"),
        ("转账伍萬元", "转账萬元。", "number"),
        ("我们明天开会", "我们开会。", "date"),
        ("我们下周三开会", "我们周三开会。", "date"),
        ("我们星期天开会", "我们开会。", "date"),
        ("这个数字不对", "这个数字对。", "negation"),
        ("这里不对外开放", "这里对外开放。", "negation"),
        ("请勿发货", "请发货。", "negation"),
        ("你不要不去", "你不要去。", "negation"),
        ("not Bob, not Alice", "Not Bob, Alice.", "negation"),
        ("there is no wait time", "There is wait time.", "negation"),
        ("I said no, thanks", "I said thanks.", "negation"),
        ("it is non-refundable", "It is refundable.", "negation"),
        ("we dont ship there", "We ship there.", "negation"),
        ("send it to Bob, no, Alice", "Send it to Bob.", "negation"),
        ("please do not ship it", "Please do ship it.", "negation"),
        ("I can't come", "I can come.", "negation"),
        ("我不同意", "我同意。", "negation"),
        ("send the invoice", "Send the overdue invoice.", "adds"),
        ("Alice pays Bob", "Bob pays Alice.", "moves"),
        ("call the carrier", "Call Acme Freight.", "adds"),
        ("what is the capital of France", "The capital of France is Paris.", "adds"),
        ("我们开会", "我们在北京开会。", "adds"),
        ("ship it after the customer calls back again", "Ship it.", "leaves out"),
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
