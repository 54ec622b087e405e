"""Every view and export of a server's result marks an estimate, and leaves an exact result unmarked."""

import csv
import io
import json
import re

import pytest
from gradio_client import Client
from playwright.sync_api import expect

import playground
from playground import Settings
from playground.cli import main
from playground.ui import routes
from tests.stand_in import StandIn
from tests.ui.explore_page import Explore
from tests.ui.support import serving
from tests.views.reports import saved_run

PROMPT = "the cat the cat"
PENALTY = {"repetition_penalty": 1.5, "seed": 1}


class WholeVocabulary(StandIn):
    """llama-server's own routes, which list the log-probability of every token."""

    def more_routes(self):
        tokenizer = self.model.tokenizer
        return {
            "/v1/models": lambda _: {"data": [{"id": "tiny", "owned_by": "llamacpp"}]},
            "/props": lambda _: {"default_generation_settings": {"n_ctx": self.context}},
            "/tokenize": lambda request: {"tokens": tokenizer.encode_text(request["content"], request["add_special"])},
            "/detokenize": lambda request: {"content": self.model.decode(request["tokens"])},
            "/completion": self._completion,
        }

    def _completion(self, request):
        row = self.logprobs(request["prompt"])
        pieces = map(self.model.tokenizer.piece, range(len(row)))
        listed = [{"id": token, "logprob": row[token], "bytes": list(piece)} for token, piece in enumerate(pieces)]
        return {"completion_probabilities": [{"top_logprobs": listed}]}


class Views:
    """Each method of `ALL` gives the figures of one view that rest on the sampler, as the reader gets them."""

    def __init__(self, running, url, settings):
        self.running, self.url, self.settings = running, url, settings
        self.name = running.services.models.default
        self.model = running.services.model(self.name)
        self.ids = self.model.encode(PROMPT)
        self.run = playground.generate(self.model, PROMPT, Settings(**settings), 2)

    def ask(self, route, **more):
        request = {"model": self.name, "ids": self.ids, "prompt_length": len(self.ids), "settings": self.settings}
        return self.running.call(f"explore/{route}", **request | more)

    def chart(self, view):
        column = view["columns"][-1]
        return [column["title"], *(cell["text"] for cell in column["cells"]), *(row["text"] for row in view["rows"])]

    def view(self):
        views = [self.ask("view", scale=scale) for scale in ("prob", "logit", "logprob")]
        sentences = [views[0][name] for name in ("sentence", "draw", "summary")]
        return [*sentences, *(text for view in views for text in self.chart(view))]

    def step(self):
        return self.chart(self.ask("step")["view"])

    def explain(self):
        return [self.ask("explain", candidate=self.run.token_ids[0])]

    def stages(self):
        table = self.ask("stages")
        cells = [row["cells"][-1] for row in table["rows"]] + [row[-1] for row in table["totals"]]
        return list(filter(None, cells))

    def engines(self):
        return [row["kept"] for row in self.ask("engines")]

    def draw(self):
        drawn, forced = self.ask("draw", draws=10), self.ask("draw", token=self.run.token_ids[0])
        bar, counts = drawn["bar"], drawn["counts"]
        titles = [bar["layout"]["xaxis"]["title"]["text"], counts["layout"]["yaxis"]["title"]["text"]]
        return [drawn["sentence"], forced["sentence"], *titles, *bar["data"][0]["hovertext"]]

    def sweep(self):
        figure = self.ask("sweep", setting="xtc_threshold")
        return [figure["layout"]["xaxis"]["title"]["text"], *figure["data"][0]["customdata"]]

    def find(self):
        return [self.ask("find", query=self.model.tokenizer.text(self.run.token_ids[0]))[0]["sampler"]]

    def replay(self):
        ids = [*self.ids, *self.run.token_ids]
        answer = self.ask("replay", ids=ids, draws=[{"position": len(self.ids), "number": 0.01}])
        return [answer["is_estimate"]]

    def csv(self):
        return [row["estimate_reason"] for row in csv.DictReader(io.StringIO(self.ask("csv")))]

    def export(self):
        run = saved_run(self.model, PROMPT, self.settings, 2).model_dump(exclude_none=True) | {"model": self.name}
        return self.running.call("explore/report", run=run)

    def report(self):
        html = self.export()
        assert "they are exact" not in html
        data = json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', html)[1])
        at = data["positions"][len(self.ids)]
        return [*at["lines"], at["view"]["summary"], *self.chart(at["view"])]

    def search(self):
        search = {"model": self.name, "prompt": PROMPT, "settings": self.settings, "steps": 2}
        grid = self.running.call("search/samples", search=search, setting="min_p", values=[0], seeds=[1, 2])
        column, row = grid["columns"][0], self.running.call("search/result", **search)
        figures = [column[name] for name in ("logprob", "repetition", "diversity")]
        return [*figures, *(cell["logprob"] for cell in column["cells"]), row["logprob"], row["per_token"]]

    def python(self):
        outcome = playground.apply(self.model.distribution(self.ids), Settings(**self.settings), self.ids)
        tooltips = re.findall(r"sampler (\S*%)", self.run._repr_html_())
        assert len(tooltips) == 2
        title = self.run.plot().layout.yaxis.title.text
        return [repr(outcome), outcome._repr_html_(), title, *tooltips, *self.run.to_frame()["estimate_reason"].notna()]

    def api(self):
        client = Client(self.running.url, verbose=False, analytics_enabled=False)
        try:
            last = client.predict(PROMPT, settings=self.settings, api_name="/inspect")["positions"][-1]
            written = client.predict(PROMPT, max_new_tokens=2, settings=self.settings, api_name="/generate")
        finally:
            client.close()
        reasons = [each["estimate_reason"] for each in (last, *written["beams"][0]["steps"])]
        return [*(reason is not None for reason in reasons), *(each["is_estimate"] for each in last["candidates"])]

    def terminal(self, capsys):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items() if name != "seed"]
        with pytest.raises(SystemExit):
            main(["inspect", "--model", self.url, "--prompt", PROMPT, *flags])
        last_table = capsys.readouterr().out.strip().split("\n\n")[-1]
        return [line for line in last_table.splitlines() if "%" in line]


ROUTES = ["view", "step", "explain", "stages", "engines", "draw", "sweep", "find", "replay", "csv", "report"]
ALL = [*ROUTES, "search", "python", "api"]


def is_marked(figure):
    return figure if isinstance(figure, bool) else bool(re.search("≈|[Ee]stimate", figure))


def check_every_view(url, capsys, estimate, exact):
    with serving(url) as running:
        for settings, is_estimate in ((estimate, True), (exact, False)):
            views = Views(running, url, settings)
            figures = {name: getattr(views, name)() for name in ALL} | {"inspect": views.terminal(capsys)}
            assert all(figures.values())
            assert [(name, each) for name in figures for each in figures[name] if is_marked(each) != is_estimate] == []


def test_every_route_of_explore_is_checked_or_shows_nothing_of_the_sampler():
    others = "bugs text score positions along layers link save open_link open_file admit prompt converse"
    others += " check_constraint masks typed rank settings_for"
    served = {name.removeprefix("explore/") for name in routes.ROUTES if name.startswith("explore/")}
    unchecked = served - {*ROUTES, *others.split()}
    assert unchecked == set()


def test_a_penalty_on_log_probabilities(tiny, capsys):
    with WholeVocabulary(tiny) as server:
        check_every_view(server.url, capsys, PENALTY, {"temperature": 0.7, "seed": 1})


def test_a_temperature_on_a_list_of_the_top_tokens(tiny, capsys):
    with StandIn(tiny) as server:
        check_every_view(server.url, capsys, {"temperature": 0.7, "seed": 1}, {"top_k": 3, "seed": 1})


def test_a_penalty_on_the_real_llama_server(llama_cpp, capsys):
    check_every_view(llama_cpp, capsys, PENALTY, {"temperature": 0.7, "seed": 1})


def test_the_models_own_figures_are_marked_if_the_server_read_other_tokens(tiny):
    with StandIn(tiny, "completions") as server:
        model = playground.load(server.url, tokenizer=tiny.info.source)
        letters = [token for letter in "the" for token in tiny.tokenizer.encode_text(letter, False)]
        assert tiny.encode("the") != letters
        run = playground.generate(model, letters, Settings(seed=1), 1)
    assert "model ≈" in run._repr_html_() and "≈" in run.plot().layout.yaxis.ticktext[0]


def test_the_status_line_and_the_sliders_of_an_export_mark_a_penalty(new_page, tiny, tmp_path):
    with WholeVocabulary(tiny) as server, serving(server.url) as running:
        explore = Explore(new_page(), running.url)
        explore.prompt(PROMPT)
        explore.step(2)
        expect(explore.chart).not_to_contain_text("≈")
        (path := tmp_path / "run.html").write_bytes(explore.download("HTML"))
        explore.slide("repetition penalty", 1.5)
        expect(explore.status).to_contain_text("Estimate: with these settings")
        expect(explore.chart).to_contain_text("Sampler estimate")

    page = new_page(offline=True)
    page.goto(path.as_uri())
    page.get_by_role("slider", name="temperature").fill("0.5")
    expect(page.locator(".bench")).not_to_contain_text(re.compile("≈|stimate"))
    page.get_by_role("slider", name="repetition penalty").fill("1.5")
    expect(page.locator("#lines")).to_contain_text("an estimate (≈). The repetition penalty depends on")
    assert {text[0] for text in page.locator(".cell.sampler .value").all_inner_texts()} == {"≈"}
