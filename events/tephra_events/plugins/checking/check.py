"""Asking a plugin the same questions in many ways, and comparing the answers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from tephra_events.plugins.api import JobView, NodeView, PodView, SchedulingPlugin
from tephra_events.plugins.checking.elsewhere import answers_elsewhere
from tephra_events.plugins.checking.questions import Answer, Failure, Question, ask, call, instance_of
from tephra_events.plugins.checking.samples import Views, questions_for
from tephra_events.plugins.hooks import HOOKS, overridden_hooks

_PROCESSES, _TIMES_A_PROCESS = 6, 4
_DAY_S = 86_400
_STEP_S = 31 * _DAY_S + 3600 + 61
"""Twenty-four such steps visit every month and weekday, and go round the clock."""

_Round = tuple[str, list[Answer]]


def check_plugin(
    plugin: type[SchedulingPlugin],
    arguments: Mapping[str, Any] | None = None,
    *,
    jobs: Iterable[JobView] = (),
    pods: Iterable[PodView] = (),
    nodes: Iterable[NodeView] = (),
) -> None:
    """Raise AssertionError if a hook raises, answers with the wrong type, or answers one question in two ways.

    Each hook is asked about the given views and about samples: again, in other orders, on new instances, and in
    processes with other hash seeds and clocks. Those import the class, so it cannot be defined in a function.
    """
    arguments = arguments or {}
    new = partial(instance_of, plugin, arguments)
    if not (hooks := overridden_hooks(plugin)):
        raise AssertionError(f"{plugin.__name__} overrides none of the hooks: {', '.join(HOOKS)}")
    first = new()
    questions = questions_for(hooks, _label_keys(first), arguments, Views([*jobs], [*pods], [*nodes]))
    expected = [_first_answer(first, question) for question in questions]
    for rounds in (_rounds_here(first, new, questions), _rounds_elsewhere(plugin, arguments, questions)):
        for how, answers in rounds:
            for question, old, answer in zip(questions, expected, answers, strict=True):
                if answer != old:
                    both = f"at first: {old!r}\n{how}: {answer!r}"
                    raise AssertionError(f"{plugin.__name__} is not deterministic in {question}\n{both}")


def _label_keys(plugin: SchedulingPlugin) -> list[str]:
    keys: object = plugin.labels
    if not isinstance(keys, tuple | list | set | frozenset) or not all(isinstance(key, str) for key in keys):
        raise AssertionError(f"{type(plugin).__name__}.labels must be a tuple of label keys, not {keys!r}")
    return sorted(keys)


def _first_answer(plugin: SchedulingPlugin, question: Question) -> Answer:
    fails = f"{type(plugin).__name__} fails in {question}"
    try:
        answer = call(plugin, question)
    except (Exception, SystemExit) as error:
        raise AssertionError(f"{fails}\nit raised {error!r}") from error
    if isinstance(answer, Failure):
        raise AssertionError(f"{fails}\nit gave {answer.text}")
    return answer


def _rounds_here(
    first: SchedulingPlugin, new: Callable[[], SchedulingPlugin], questions: Sequence[Question]
) -> Iterator[_Round]:
    yield "when asked again", [ask(first, question) for question in questions]
    other = new()
    yield "in the opposite order", [ask(other, question) for question in reversed(questions)][::-1]
    yield "on a new instance", [ask(new(), question) for question in questions]


def _rounds_elsewhere(
    plugin: type[SchedulingPlugin], arguments: Mapping[str, Any], questions: Sequence[Question]
) -> Iterator[_Round]:
    for seed in range(1, _PROCESSES + 1):
        shifts_s = [(seed + _PROCESSES * step) * _STEP_S for step in range(_TIMES_A_PROCESS)]
        now, *later = answers_elsewhere(plugin, arguments, questions, seed, [0, *shifts_s])
        yield f"in another process, with the hash seed {seed}", now
        for shift_s, answers in zip(shifts_s, later, strict=True):
            yield f"with the clock {shift_s // _DAY_S} days and {shift_s % _DAY_S // 3600} hours ahead", answers
