"""What rollouts did on the way to their answers, from live and recorded transcripts alike."""

from collections import Counter, defaultdict
from typing import Any

from evalspec.core.records import Answer, Message, estimate_tokens, reasoning_field, text_of
from evalspec.core.summary import Behavior, BehaviorMeans
from evalspec.rules.extract import answer_tag
from evalspec.rules.reasoning import reasoning_of, strip_reasoning
from evalspec.rules.tags import all_calls, native_calls, tagged_calls

_SUMS = ("turns", "answer_chars", "think_chars", "assistant_tokens", "no_answer_tag", "over_long")
_OVER_LONG_TOKENS = 30_000  # as in DeepResearch


class BehaviorTally:
    """Sums over rollouts."""

    def __init__(self) -> None:
        self.turns = self.answer_chars = self.think_chars = self.assistant_tokens = self.estimated = 0
        self.no_answer_tag = self.over_long = 0
        self.calls: Counter[str] = Counter()
        self.terminations: dict[str, int] = defaultdict(int)

    def add(self, answer: Answer) -> None:
        self.terminations[answer.termination or "answer"] += 1
        text = strip_reasoning(answer.reply)
        is_plain = "<" not in text
        has_tag = not is_plain and _has_answer_tag(text)
        if has_tag:
            self.answer_chars += len(answer_tag(text))
        elif is_plain or not tagged_calls(text):  # a transcript that stops at a call has no answer
            self.answer_chars += len(text.strip())
        if not answer.transcript:
            spoken = [answer.reply, answer.reasoning]
            self.turns += 1
            self.think_chars += len(answer.reasoning)
            if text != answer.reply:
                self.think_chars += len(reasoning_of(answer.reply))
            # A recorded answer may have been taken out of its tags already.
            self.no_answer_tag += not (text if answer.form == "extracted" else has_tag)
        else:
            spoken = [self._turn(message) for message in answer.transcript if message["role"] == "assistant"]
            last = answer.transcript[-1]
            self.no_answer_tag += last["role"] != "assistant" or not _has_answer_tag(strip_reasoning(text_of(last)))
        usage = answer.usage
        if is_counted := usage.requests > 0 and not usage.unmetered:
            self.assistant_tokens += usage.output
        else:
            self.assistant_tokens += sum(map(estimate_tokens, spoken))
            self.estimated += 1
        # With several turns or options, the server's count holds the prompt many times.
        is_one_reply = usage.requests == 1 and not answer.transcript and not answer.logprobs
        length = usage.input + usage.output if is_counted and is_one_reply else _estimated_length(answer, spoken)
        self.over_long += length > _OVER_LONG_TOKENS

    def _turn(self, message: Message) -> str:
        """Counts one assistant message, and returns all the text that the model wrote for it."""
        text, reasoning, calls = text_of(message), reasoning_field(message), native_calls(message)
        self.turns += 1
        self.think_chars += len(reasoning) + len(reasoning_of(text))
        self.calls.update(call.name or "unreadable" for call in all_calls(message))
        return reasoning + text + "".join(call.name + call.written for call in calls)


def behavior_of(right: BehaviorTally, others: BehaviorTally) -> Behavior:
    return Behavior(**_means(right, others), correct_only=BehaviorMeans(**_means(right)))


def _means(*tallies: BehaviorTally) -> dict[str, Any]:
    endings = sum((Counter(tally.terminations) for tally in tallies), Counter[str]())
    if not (count := endings.total()):
        return {}
    calls = sum((tally.calls for tally in tallies), Counter[str]())
    sums = {name: sum(getattr(tally, name) for tally in tallies) for name in _SUMS} | {"tool_calls": calls.total()}
    return {name: total / count for name, total in sums.items()} | {
        "tokens_per_message": sums["assistant_tokens"] / sums["turns"] if sums["turns"] else None,
        "assistant_tokens_estimated": any(tally.estimated for tally in tallies),
        "tool_calls_by_name": {name: times / count for name, times in sorted(calls.items())},
        "termination": {name: times / count for name, times in sorted(endings.items())},
    }


def _estimated_length(answer: Answer, spoken: list[str]) -> int:
    """The tokens of the prompt, of what the model wrote, and of the tools' results."""
    texts = [*spoken, *map(text_of, answer.prompt)] if answer.prompt else spoken
    if answer.transcript:
        texts = texts + [text_of(message) for message in answer.transcript if message["role"] != "assistant"]
    return estimate_tokens("".join(texts))


def count_steps(answer: Answer) -> tuple[int, int]:
    """The turns and the tool calls of one rollout."""
    if not answer.transcript:
        return 1, 0
    spoken = [message for message in answer.transcript if message["role"] == "assistant"]
    return len(spoken), sum(len(all_calls(message)) for message in spoken)


def _has_answer_tag(text: str) -> bool:
    return "<answer>" in text and "</answer>" in text
