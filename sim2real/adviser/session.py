"""Asking the model for each candidate, with retries, and falling back on the surrogate.

The endpoint must answer a trial request before the first episode. The first JSON object in a reply
counts, and must give every searched value within its range. To keep the budget, the run stops on a
redirect, a refused key or model, exhausted credit, or too many candidates with no reply.
"""

from functools import partial
from time import sleep
from typing import TypedDict

from sim2real.adviser import prompts, replies
from sim2real.adviser.chat import Endpoint, Failure
from sim2real.adviser.options import AdviserOptions
from sim2real.errors import InputError
from sim2real.lab.lab import Lab
from sim2real.preflight import probes
from sim2real.search.candidates import Candidates
from sim2real.search.trials import Suggestion, Trials

LONGEST_WAIT = 60.0
"""Seconds between two attempts. A server that asks for more is not asked again in that step."""
_FIELDS = {"max_tokens": "max_completion_tokens", "seed": None}
"""Fields of a request that some servers reject, and the names to try next. None leaves it out."""
_COUNTS = ("requests", "replies", "usable", "proposed", "delegated", "fallback")


class Exchange(TypedDict):
    """One request, as the step `iter-<i>/ask-<k>` stores it. Resuming never repeats it."""

    prompt: str
    reply: str | None
    values: list[float] | None
    """The proposed settings, or None if the model delegated or failed."""
    reason: str | None
    problem: str | None
    """Why there is no usable reply."""
    wait: float
    """Seconds until the next attempt."""


class Adviser:
    """A language model for the length of one run."""

    def __init__(self, options: AdviserOptions, lab: Lab, candidates: Candidates) -> None:
        self._options, self._lab, self._among = options, lab, candidates
        self._endpoint = Endpoint(str(options.base_url), options.api_key_env, options.timeout)
        self._hybrid = options.mode == "hybrid"
        self._counts, self._warned = dict.fromkeys(_COUNTS, 0), set[bool]()
        self._rejected, self._unanswered = set[str](), 0
        # The run's first step: until it succeeds, the folder accepts any corrected setting.
        self._briefing = lab.step("briefing", self._test_request)["system"]
        lab.publish({"adviser": dict(self._counts)})

    def suggest(self, trials: Trials) -> Suggestion:
        """The next initial candidate, and after those the model's."""
        if not trials.initialised:
            return Suggestion(trials.pending[0])
        last = self._consult(trials)
        source = "fallback" if last["problem"] else "proposed" if last["values"] else "delegated"
        self._counts[source] += 1
        self._unanswered = self._unanswered + 1 if replies.is_empty(last["reply"]) else 0
        self._lab.publish({"adviser": dict(self._counts)})
        if last["problem"] and (silent := last["reply"] is None) not in self._warned:
            self._warned.add(silent)
            cause = "the endpoint gave" if silent else "the model's last reply was unusable:"
            self._lab.warn(
                f"The GP chose in the adviser's place, first in iteration {len(trials.done)}, "
                f"where {cause} {last['problem']}. The history's `source` marks each such fallback."
            )
        chosen = self._among.of(last["values"]) if last["values"] else trials.pending[0]
        return Suggestion(chosen, source, last["problem"] or last["reason"] or "")

    def _consult(self, trials: Trials) -> Exchange:
        """The first usable exchange, or else the last one."""
        inputs, last = {"candidates": [trial.candidate for trial in trials.done]}, None
        for k in range(self._options.attempts):
            work = partial(self._attempt, trials, last, k)
            last = exchange = self._lab.step(f"iter-{len(trials.done)}/ask-{k}", work, inputs)
            self._counts["requests"] += 1
            self._counts["replies"] += exchange["reply"] is not None
            self._counts["usable"] += not exchange["problem"]
            if self._is_last(exchange, k):
                break
        return exchange

    def _is_last(self, exchange: Exchange, k: int) -> bool:
        spent = k + 1 == self._options.attempts or exchange["wait"] > LONGEST_WAIT
        return spent or not exchange["problem"]

    def _test_request(self, seed: int) -> dict[str, str]:
        """A trial request, which finds a wrong setting before any episode is spent."""
        lab, prompt = self._lab, "Reply with the word ready."
        effects = probes.effects(lab.simulator, lab.space).tolist()
        system = prompts.briefing(lab.env, lab.space, effects, self._among.searched)
        for k in range(self._options.attempts):
            try:
                reply = self._for_journal(self._ask(system, prompt, seed + k)[0])
            except Failure as failure:
                wait = _pause(failure, k)
                if not failure.busy or wait > LONGEST_WAIT or k + 1 == self._options.attempts:
                    raise self._fatal(failure) from None
                sleep(wait)
                continue
            if not replies.is_empty(reply):
                return {"system": system, "prompt": prompt, "reply": reply}
        raise self._fatal(None)

    def _attempt(self, trials: Trials, last: Exchange | None, k: int, seed: int) -> Exchange:
        """An exchange to store. One that stops the run is not stored, so resuming asks again."""
        exchange = self._exchange(trials, last, k, seed)
        unanswered = self._is_last(exchange, k) and replies.is_empty(exchange["reply"])
        if unanswered and self._unanswered >= self._options.max_unanswered:
            raise self._fatal(
                exchange["problem"] if exchange["reply"] is None else None,
                " More candidates in a row got no advice than `max_unanswered` allows "
                f"({self._options.max_unanswered}).",
            )
        return exchange

    def _exchange(self, trials: Trials, last: Exchange | None, k: int, seed: int) -> Exchange:
        shown = trials.surrogates[-1] if self._hybrid else None
        prompt = prompts.question(self._among, trials.done, shown, self._lab.remaining)
        if last and last["reply"] is not None:
            prompt += prompts.correction(str(last["problem"]))
        if last and last["wait"]:
            sleep(last["wait"])
        record = Exchange(
            reply=None, values=None, reason=None, problem=None, prompt=prompt, wait=0.0
        )
        try:
            reply, cut_off = self._ask(self._briefing, prompt, seed)
            record["reply"] = self._for_journal(reply)
            if cut_off:
                raise replies.Unusable("it was cut off at the limit on tokens")
            values, reason = replies.parse(reply, self._among.searched, self._hybrid)
        except replies.Unusable as unusable:
            return record | {"problem": str(unusable)}
        except Failure as failure:
            if failure.refused:  # else a forgotten key would spend the budget without the adviser
                raise self._fatal(failure) from None
            return record | {"problem": str(failure), "wait": _pause(failure, k)}
        return record | {"values": values, "reason": self._endpoint.quote(reason)}

    def _ask(self, system: str, prompt: str, seed: int) -> tuple[str, bool]:
        """One request. It sends only the settings that the study gives: some models refuse any."""
        options = self._options
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        body: dict[str, object] = {"model": options.model, "messages": messages}
        if options.max_tokens:
            body["max_tokens"] = options.max_tokens
        if options.temperature is not None:
            body |= {"temperature": options.temperature, "seed": seed % 2**31}
        if options.constrain:
            schema = replies.schema(self._among.searched, self._hybrid)
            form = {"name": "advice", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        return self._send(body)

    def _send(self, body: dict[str, object]) -> tuple[str, bool]:
        """Post `body`, and again for each of the `_FIELDS` that the server newly rejects."""
        names = {key: _FIELDS[key] if key in self._rejected else key for key in body}
        sent = {name: body[key] for key, name in names.items() if name}
        try:
            return self._endpoint.ask(sent)
        except Failure as failure:
            named = {key for key in _FIELDS if key in sent and failure.rejects(key)}
            if failure.refused or not named:
                raise
            self._rejected |= named
        return self._send(body)

    def _for_journal(self, reply: str) -> str:
        """The reply as a run stores it: without the key, and of bounded length."""
        return self._endpoint.hide(reply)[: replies.MOST_CHARACTERS]

    def _fatal(self, failure: Failure | str | None, remark: str = "") -> InputError:
        """The error that stops the run, for a `failure` or with None for an empty reply."""
        key = self._options.api_key_env
        remedy = f"Check the server, `base_url`, `model`, and the key in {key} and its credit"
        if failure is None:
            failure = "an empty reply"
            remedy = "A reasoning model may spend all its tokens on thinking. Raise `max_tokens`"
            remedy += " or check the server"
        return InputError(
            f"method.llm: {self._endpoint.url} gave {failure}.{remark} {remedy}, then run the same "
            "command again. No episode is lost."
        )


def _pause(failure: Failure, attempt: int) -> float:
    return min(2.0**attempt, LONGEST_WAIT) if failure.wait is None else failure.wait
