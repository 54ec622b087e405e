"""Prepared files to a decoder that runs."""

import json
from dataclasses import dataclass
from functools import partial

from playground.convert import names
from playground.models.decoder import Decoder, Lens, Traits
from playground.models.entries import Entry
from playground.models.facts import Facts
from playground.models.onnx_session import CPU, OnnxSession
from playground.models.preparing import Prepared
from playground.models.signature import read_signature


@dataclass(frozen=True)
class Opened:
    decoder: Decoder
    family: str
    precision: str
    nbytes: int
    notes: tuple[str, ...] = ()


def open_decoder(prepared: Prepared, entry: Entry, facts: Facts, provider: str, progress: names.Progress) -> Opened:
    path = prepared.graphs[0]
    session = OnnxSession(path, provider)
    description = json.loads(session.metadata[names.DESCRIPTION_KEY])
    graph = read_signature(session, entry, facts, {names.HIDDEN: names.HIDDEN})
    traits = Traits(int(session.outputs[names.LOGITS].shape[-1]), in_place=session.provider == CPU)
    lens = Lens(partial(OnnxSession, path.with_name(names.LENS_FILE), provider))
    decoder = Decoder(graph, graph, traits, description["context_length"], lens)
    return Opened(decoder, "converted", description["precision"], path.with_name(names.WEIGHTS_FILE).stat().st_size)
