"""The order of the probes, and what each may conclude given those before it."""

from collections.abc import Callable, Mapping
from itertools import islice
from random import Random

import numpy as np

from playground.convert.names import Progress
from playground.diagnosis.doctor.adapters.protocol import SECONDS
from playground.diagnosis.doctor.case import COMMON, PENALTIES
from playground.diagnosis.doctor.server import probes
from playground.diagnosis.doctor.server.endpoint import MAX_TOKENS, Completion, Endpoint
from playground.diagnosis.doctor.server.likelihood import LikelihoodTest
from playground.diagnosis.doctor.server.listed_penalty import check_listed_penalty
from playground.diagnosis.doctor.server.observations import TIE, Observations, list_difference, list_scale
from playground.diagnosis.doctor.server.predictions import HiddenCuts, SamplerGuess
from playground.diagnosis.doctor.server.report import NOT_TESTABLE, ODDS_AGAINST_NEAR_MISS, ServerReport, SettingResult
from playground.diagnosis.doctor.server.seed import FIXED_SEED, check_seed
from playground.sampling.values import Number
from playground.servers.client import BudgetError, ServerError
from playground.servers.discovery import connect

_BUDGET = Number(5, 1000, whole=True)
#: Log-probabilities that move by more than this when a setting is sent were taken after it. Batching moves them less.
_MOVED = 0.5
#: The most texts that are asked for, to see whether a setting decodes greedily.
_GREEDY_TEXTS = 6
#: How many texts without a cut are enough to see a draw that the cut would forbid.
_UNCUT_TEXTS = 4
_UNREACHED = SettingResult(NOT_TESTABLE, "The examination stopped before this was settled.")


class _NotTestableError(Exception):
    """The message says why."""


def announcement(budget: int) -> str:
    """What to tell the user before the first request."""
    most = int(_BUDGET.check("budget", budget))
    return f"Sending at most {most:,} requests, retries included, each for at most {MAX_TOKENS} tokens."


def doctor_url(
    url: str,
    budget: int,
    api_key_env: str | None,
    timeout: float | None,
    progress: Progress,
    random: Random | None = None,
) -> ServerReport:
    """Test a server's own sampler with at most `budget` requests. An error before the first probe is raised."""
    budget = int(_BUDGET.check("budget", budget))
    server = connect(url, api_key_env, None if timeout is None else SECONDS.check("timeout", timeout), budget)
    endpoint = Endpoint(server)
    examination, problem = _ServerExamination(endpoint, budget, random or Random(), progress), None
    try:
        endpoint.open(url)
        examination.run()
    except BudgetError:
        problem = "The budget ran out. Give a larger --budget."
    except ServerError as error:
        if not endpoint.listed:
            raise
        problem = str(error)
    return ServerReport(
        notes=[*examination.notes, *(f"About one of its responses: {warning}" for warning in endpoint.warnings)],
        server=f"{server.model} at {server.client.address.host} ({server.title})",
        endpoint=endpoint.path if endpoint.listed else None,
        requests=server.client.requests,
        budget=budget,
        settings=examination.settings,
        temperature_order=examination.temperature_order,
        problem=problem,
    ).with_findings()


class _ServerExamination:
    def __init__(self, endpoint: Endpoint, budget: int, random: Random, progress: Progress) -> None:
        self.endpoint, self.budget, self.random, self.progress = endpoint, budget, random, progress
        self.settings = dict.fromkeys((*COMMON, "seed"), _UNREACHED)
        self.temperature_order = dict.fromkeys(("top_p", "min_p"), _UNREACHED)
        self.notes: list[str] = []
        self.prompts = probes.openings(random)
        #: The most requests for one probe's draws.
        self.share = max(12, budget // 6)
        #: Sent with and without each setting, to see whether the setting changes the probabilities that are listed.
        self.anchor = next(self.prompts)
        self._plain: dict[bool, Completion] = {}
        #: The temperatures that the server may really use when it is sent 1.
        self.temperatures: list[float] = list(probes.FIXED_TEMPERATURES)
        #: Settings that were seen to make the server take its best token.
        self.greedy: Mapping[str, float] | None = None
        self.has_own_penalty = False
        self.hidden = HiddenCuts()
        #: For each temperature that changes the listed probabilities, as on SGLang: how many times their gaps grow.
        self.scales: dict[float, float] = {}
        #: Draws at temperature 1 with every other setting off. A cut must be seen to make a difference to them.
        self.uncut: list[Observations] = []

    def run(self) -> None:
        if self.endpoint.kind == "chat" and self.endpoint.server.kind == "ollama":
            self.notes.append("Ollama's own API takes more settings than /v1. To test it, leave /v1 off the URL.")
        results = self.settings
        self._record(results, "seed", self._seed)
        self._record(results, "temperature", self._temperature)
        for cut in ("top_k", "top_p", "min_p"):
            self._record(results, cut, self._cut)
        if self.greedy is None and results["top_k"].status == "honoured":
            self._try_greedy({"top_k": 1})
        for penalty in PENALTIES:
            self._record(results, penalty, self._penalty)
        for cut in self.temperature_order:
            self._record(self.temperature_order, cut, self._order)

    def _record(self, results: dict[str, SettingResult], name: str, check: Callable[[str], SettingResult]) -> None:
        is_setting, spent = results is self.settings, self.endpoint.server.client.requests
        self.progress(f"Testing {name if is_setting else 'the order'}", spent / self.budget)
        try:
            results[name] = check(name)
        except _NotTestableError as reason:
            results[name] = SettingResult(NOT_TESTABLE, str(reason))
        except ServerError as error:
            if error.status not in (400, 422, 501):
                raise
            self._write({})  # If this is refused too, the setting was not the cause, and the examination stops.
            results[name] = SettingResult(
                "refused" if is_setting else NOT_TESTABLE, f"HTTP {error.status}: {error.said!r}"
            )

    def _write(self, settings: Mapping[str, float], prompt: str | None = None, tokens: int = MAX_TOKENS) -> Completion:
        return self.endpoint.write(prompt or next(self.prompts), settings, self.random.randrange(1, 2**30), tokens)

    def _seed(self, _: str) -> SettingResult:
        for _attempt in range(3):
            result = check_seed(self.endpoint, next(self.prompts), self.random.randrange(1, 2**30))
            if result.status != NOT_TESTABLE:
                break
        return result

    def _try_greedy(self, settings: Mapping[str, float]) -> int:
        """Returns how many draws passed over a likelier token that no penalty could have touched.

        A server that passes over repeats only has a penalty that the requests did not turn off.
        """
        texts: list[Observations] = []
        for _ in range(_GREEDY_TEXTS):
            texts.append(Observations.of(self._write(settings, tokens=24), self.endpoint.listed))
            passed = np.concatenate([seen.passed_over for seen in texts])
            may_repeat = np.concatenate([seen.may_repeat for seen in texts])
            gaps = np.concatenate([seen.gaps for seen in texts])
            # The chance that sampling would have passed over no token, even at temperature 0.5.
            weights = np.exp(-2 * gaps)
            is_lucky = ((weights * (gaps <= TIE)).sum(axis=1) / weights.sum(axis=1)).prod() > 1 / ODDS_AGAINST_NEAR_MISS
            if len(texts) > 1 and (passed.any() or not is_lucky):
                break
        behind_new = (~may_repeat).cumsum(axis=1) - ~may_repeat > 0
        by_luck = (1 - (weights * behind_new).sum(axis=1) / weights.sum(axis=1)).prod()  # The same, for new tokens.
        if not passed.any():
            self.greedy = None if is_lucky else settings
        elif not (passed & ~may_repeat).any() and by_luck < 0.1:
            self.has_own_penalty = True
            self.notes.append(
                "With every penalty sent as off, greedy decoding still passed over repeated tokens. The server adds a "
                "penalty of its own, so only positions without a likely repeat were used."
            )
        return int((passed & ~may_repeat).any(axis=1).sum())

    def _temperature(self, _: str) -> SettingResult:
        misses, is_zero_refused = 0, False
        try:
            misses = self._try_greedy({"temperature": 0})
        except ServerError as error:
            if not error.is_refusal:
                raise
            is_zero_refused = True
            self.notes.append(f"Temperature 0 was refused: {error.said!r}")
        result, test = self._sampled(probes.temperature_probe())
        if result.status == "honoured":
            self.temperatures = [1]
            if misses >= 3:
                detail = f"{result.detail} But at temperature 0, {misses} draws were not the likeliest token."
                return SettingResult("applied wrongly", detail, result.draws)
            if self.greedy is None and not (self.has_own_penalty or is_zero_refused):
                detail = f"{result.detail} But temperature 0 was not seen to give the likeliest token every time."
                return SettingResult(NOT_TESTABLE, detail, result.draws)
        else:
            self.temperatures = sorted({guess.temperature for _, guess in test.fitting()})
        return result

    def _cut(self, setting: str) -> SettingResult:
        if not any(self.temperatures):
            raise _NotTestableError("With every setting off, the draws do not follow the listed probabilities.")
        bases = [SamplerGuess(each) for each in self.temperatures]
        bases += [SamplerGuess(each, temperature_first=False) for each in self.temperatures if each != 1]
        result, test = self._sampled(probes.setting_probe(setting, bases, {}, self.endpoint.listed))
        fitting = [guess for outcome, guess in test.fitting() if outcome == "honoured"]
        if result.status == "honoured" and not all(map(self._is_broken_when_off, fitting)):
            raise _NotTestableError("The draws fit it, but so do those without it. The server may always cut as hard.")
        return result

    def _is_broken_when_off(self, cut: SamplerGuess) -> bool:
        """Whether a draw without the cut is one that the cut forbids. If none is, fitting the cut shows nothing."""
        for number in range(max(len(self.uncut), _UNCUT_TEXTS)):
            if number == len(self.uncut):
                self.uncut.append(Observations.of(self._write({}), self.endpoint.listed))
            seen = self.uncut[number]
            at = np.arange(len(seen)), seen.drawn
            if len(seen) and not cut.predict(seen, self.hidden, self.hidden).allowed[at].all():
                return True
        return False

    def _order(self, cut: str) -> SettingResult:
        if any(self.settings[name].status != "honoured" for name in ("temperature", cut)):
            raise _NotTestableError(f"It needs both temperature and {cut} to be honoured.")
        return self._sampled(probes.order_probe(cut))[0]

    def _penalty(self, setting: str) -> SettingResult:
        """The server takes its best token, so each draw shows which token the penalty left on top."""
        probe = probes.setting_probe(setting, [SamplerGuess(0)], self.greedy or {}, self.endpoint.listed)
        if self.greedy is None:
            self._write(probe.requests[0], tokens=1)  # It may still be refused.
            raise _NotTestableError(
                "The server's own penalty cannot be told from this one."
                if self.has_own_penalty
                else "It needs greedy decoding, which the server was not seen to do."
            )
        if self.endpoint.server.drops_spaces:
            raise _NotTestableError("The server names tokens without their space, so repeats cannot be told apart.")
        if self.scales:  # A server that lists after temperature may well list after its penalties too.
            prompts = islice(self.prompts, self.share)
            pairs = ((self._write(self.greedy, each), self._write(probe.requests[0], each)) for each in prompts)
            if result := check_listed_penalty(probe, pairs, self.endpoint.listed):
                return result
        else:
            self._require_raw(probe.requests[0], self.greedy)
        return self._run(probe)[0]

    def _sampled(self, probe: probes.SettingProbe) -> tuple[SettingResult, LikelihoodTest]:
        self._require_raw(probe.requests[-1], None)
        if self.settings["seed"] is FIXED_SEED:
            raise _NotTestableError("With a fixed seed or a cache, the draws are not independent.")
        return self._run(probe)

    def _require_raw(self, settings: Mapping[str, float], greedy: Mapping[str, float] | None) -> None:
        """A cut or a temperature shows in the first list. A penalty shows only once a greedy text has repeats."""
        tokens = MAX_TOKENS if greedy else 1
        if bool(greedy) not in self._plain:
            self._plain[bool(greedy)] = self._write(greedy or {}, self.anchor, tokens)
        plain, changed = self._plain[bool(greedy)], self._write(settings, self.anchor, tokens)
        if not plain.positions or not changed.positions:
            raise _NotTestableError("The server listed no tokens for the prompt that checks its probabilities.")
        if not greedy and (scale := self._temperature_scale(settings, plain, changed)):
            self.scales[settings["temperature"]] = scale
        elif list_difference(plain, changed) > _MOVED:
            raise _NotTestableError(
                "The listed probabilities change when this is sent, so they are not the raw ones. "
                "On vLLM, use --logprobs-mode raw_logprobs."
            )
        if greedy and not Observations.of(plain, self.endpoint.listed).written[:, :5].any():
            self.anchor = next(self.prompts)
            self._plain.clear()
            raise _NotTestableError("The server's text had no likely repeat for a penalty to act on.")

    def _temperature_scale(self, settings: Mapping[str, float], plain: Completion, changed: Completion) -> float | None:
        """If the server lists its probabilities after temperature and before the cuts: how much they have sharpened."""
        scale = list_scale(plain.positions[0], changed.positions[0]) if "temperature" in settings else None
        if scale is None or abs(np.log(scale)) < 0.2:
            return None
        if not self.scales and list_difference(plain, self._write({"top_p": 0.01}, self.anchor, 1)) > _MOVED:
            return None
        return scale

    def _run(self, probe: probes.SettingProbe) -> tuple[SettingResult, LikelihoodTest]:
        test = LikelihoodTest(probe, self.hidden)
        for number in range(self.share):
            turn = number % len(probe.requests)
            settings = probe.requests[turn]
            seen = Observations.of(self._write(settings), self.endpoint.listed)
            if settings == {"temperature": 1}:
                self.uncut.append(seen)
            scale = self.scales.get(settings.get("temperature", 1), 1)
            guesses = [each[turn].on_lists_scaled_by(scale) for _, each in probe.hypotheses]
            test.add(seen.without_repeats() if self.has_own_penalty else seen, guesses, self.hidden)
            if guesses[0].temperature and not self.has_own_penalty:
                self.hidden = self.hidden.narrowed(seen, scale)
            if test.outcome():
                break
        return SettingResult(test.outcome() or NOT_TESTABLE, test.detail(self.endpoint.field), test.draws), test
