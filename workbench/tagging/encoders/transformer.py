"""The `transformer` tagger: a pretrained encoder, with a head for mentions and one for entities."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import regex
import torch

from workbench.errors import UserError
from workbench.tagging.dataset import (
    build_supervision,
    select_training_documents,
    split_into_sentences,
)
from workbench.tagging.decoding import BioesScheme
from workbench.tagging.encoders.checkpoints import (
    is_token_classifier,
    load_tokenizer,
    load_transformer,
)
from workbench.tagging.encoders.encoder import (
    PassageTagger,
    TransformerEncoder,
    select_pretrained_keys,
)
from workbench.tagging.encoders.joint_model import BiEncoder, JointNetwork, JointShape
from workbench.tagging.encoders.joint_training import JointTrainer, LinkDataset
from workbench.tagging.encoders.passages import Passage, PassageCorpus
from workbench.tagging.encoders.pretrained import PretrainedTagger
from workbench.tagging.features import (
    TEXT_FLAG_COUNT,
    FlagMatrixBuilder,
    build_gazetteer_weights,
    count_gazetteer_flags,
)
from workbench.tagging.gazetteer import Gazetteer
from workbench.tagging.gazetteer_prior import GazetteerPrior
from workbench.tagging.link_supervision import Knowledge
from workbench.tagging.networks.layers import export_weights, load_weights, to_tensor
from workbench.tagging.protocol import AUTOMATIC, Tagger, TrainingRun
from workbench.tagging.records import Document, MentionLists
from workbench.tagging.saving import SavedTagger
from workbench.tagging.training import get_device
from workbench.tagging.word_vectors import WordVectors, compress_input_table
from workbench.utils.downloads import ModelDownloader
from workbench.utils.threads import HALF_CORE_COUNT, limit_blas_threads, limit_torch_threads


@dataclass(frozen=True)
class TransformerTaggerConfig:
    """The constants that choose the encoder and the heads."""

    encoders: tuple[str, ...] = ("FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base")
    sample_size: int = 400  # documents, and characters of each, that choose among the encoders
    min_link_count: int = 200  # from fewer, the entity head learns nothing that the ranker lacks


_CONFIG = TransformerTaggerConfig()


@dataclass(eq=False)
class TransformerTagger(PassageTagger):
    """Tags with the joint model's mention head.

    Attributes:
        embedder: The bi-encoder for the linker, if there were enough links to train it.
    """

    encoder: TransformerEncoder
    network: JointNetwork
    scheme: BioesScheme
    gazetteer_types: Sequence[str]
    spotter: Gazetteer
    notes: Sequence[str]
    embedder: BiEncoder | None = None
    prior: GazetteerPrior = field(default_factory=GazetteerPrior)
    name: str = "transformer"

    def with_spotter(self, spotter: Gazetteer) -> TransformerTagger:
        return replace(self, spotter=spotter)

    def predict_candidates(self, corpus: PassageCorpus) -> MentionLists:
        features = corpus.features
        flags = to_tensor(FlagMatrixBuilder(features, self.gazetteer_types).build())

        def score_passage(passage: Passage) -> torch.Tensor:
            states = self.network.standardize(self.encoder.encode(passage))
            lengths, head = features.tokens.lengths[passage.sentences], self.network.mention_head
            return head.forward(states, flags[passage.tokens], lengths[lengths > 0])

        candidates = self.decode_passages(corpus, score_passage)
        return self.prior.apply(candidates, features, self.labels, nested=False)

    @classmethod
    @limit_blas_threads()
    @limit_torch_threads(HALF_CORE_COUNT)
    def train(cls, documents: Sequence[Document], spotter: Gazetteer, run: TrainingRun) -> Tagger:
        """With no mention to learn from, a token classifier becomes a `PretrainedTagger`."""
        documents, downloader = select_training_documents(documents, run.seed), run.downloader
        name = _select_encoder(documents, downloader) if run.encoder == AUTOMATIC else run.encoder
        if name is None:
            raise UserError(
                "The transformer tagger needs a pretrained encoder. Name one, or choose bilstm."
            )
        has_mentions = any(document.mentions for document in documents)
        if is_token_classifier(name, downloader) and not has_mentions:
            return PretrainedTagger.train(documents, spotter, run)
        sentences = [split_into_sentences([document]) for document in documents]
        texts, tokenizer = (
            [document.text for document in documents],
            load_tokenizer(name, downloader),
        )
        offsets = list(map(_find_offsets, texts, sentences, strict=True))
        corpus = PassageCorpus(texts, offsets, spotter, tokenizer)
        features = corpus.features
        supervision = build_supervision(list(chain(*sentences)), features.tokens, features.matches)
        types = features.list_gazetteer_types()
        with torch.random.fork_rng():
            torch.manual_seed(run.seed)
            encoder = TransformerEncoder(load_transformer(name, downloader), tokenizer)
            start_time, links = time.monotonic(), None
            tagger = cls._initialize(encoder, supervision.scheme, types, spotter, run.knowledge)
            if tagger.embedder and run.knowledge:
                links = LinkDataset(tagger.embedder, corpus, texts, run.knowledge)
            flags = FlagMatrixBuilder(features, types)
            trainer = JointTrainer(encoder, tagger.network, corpus, supervision, flags, links, run)
            is_complete = trainer.fit(start_time)
        had_matches = bool(features.matches)
        tagger.prior = GazetteerPrior.from_training(
            supervision.mention_count, had_matches=had_matches
        )
        tagger.notes = [
            f"The encoder is {name}, {'frozen' if run.frozen else 'fine-tuned'}.",
            *([] if is_complete else ["Training was cut short by its time limit."]),
        ]
        return tagger

    @classmethod
    def _initialize(
        cls,
        encoder: TransformerEncoder,
        scheme: BioesScheme,
        types: list[str],
        spotter: Gazetteer,
        knowledge: Knowledge | None,
    ) -> TransformerTagger:
        gazetteer_flag_count = count_gazetteer_flags(types)
        flag_count = TEXT_FLAG_COUNT + gazetteer_flag_count
        shape = JointShape(encoder.width, flag_count, gazetteer_flag_count, scheme.tag_count)
        knowledge, word_vectors = knowledge or Knowledge({}, {}), None
        link_count = sum(bool(example.entry) for example in chain(*knowledge.answers.values()))
        if link_count >= _CONFIG.min_link_count:
            word_vectors = compress_input_table(encoder.tokenizer, encoder.input_embeddings.cpu())
            width = max(map(len, knowledge.vectors.values()), default=0)
            shape = replace(shape, name_width=word_vectors.width, user_vector_width=width)
        network = JointNetwork(shape).to(get_device())
        initial = build_gazetteer_weights(
            types, scheme, token_weight=1, boundary_weight=1, type_weight=1
        )
        network.mention_head.gazetteer_output.weight.data = to_tensor(initial)
        tagger = cls(encoder, network, scheme, types, spotter, [])
        if word_vectors and (head := network.entity_head):
            tagger.embedder = BiEncoder(encoder, network, head, word_vectors, knowledge.vectors)
        return tagger

    def serialize(self) -> SavedTagger:
        settings, arrays = self.encoder.serialize()
        pretrained_keys = select_pretrained_keys(arrays)
        arrays |= export_weights(self.network)
        settings |= {
            "shape": self.network.shape.to_json(),
            "labels": list(self.labels),
            "hit_types": list(self.gazetteer_types),
            "notes": list(self.notes),
            "deference": [self.prior.span_log_odds, self.prior.type_weight],
        }
        if self.embedder:
            settings["supplied"] = list(self.embedder.user_vectors)
            arrays["supplied"] = np.array(list(self.embedder.user_vectors.values()), np.float32)
            arrays["words"] = self.embedder.word_vectors.table
        return SavedTagger(self.name, settings, arrays, pretrained_keys)

    @classmethod
    def deserialize(cls, saved: SavedTagger, spotter: Gazetteer) -> TransformerTagger:
        settings, arrays = saved.settings, saved.arrays
        encoder = TransformerEncoder.deserialize(settings, arrays)
        network = load_weights(JointNetwork(JointShape.from_json(settings["shape"])), arrays)
        scheme = BioesScheme(settings["labels"])
        tagger = cls(encoder, network, scheme, settings["hit_types"], spotter, settings["notes"])
        span_log_odds, type_weight = settings["deference"]
        tagger.prior = GazetteerPrior(span_log_odds, type_weight)
        if head := network.entity_head:
            word_vectors = WordVectors(encoder.tokenizer, arrays["words"])
            user_vectors = dict(zip(settings["supplied"], arrays["supplied"], strict=True))
            tagger.embedder = BiEncoder(encoder, network, head, word_vectors, user_vectors)
        return tagger


def _find_offsets(text: str, sentences: Sequence[Document]) -> list[tuple[int, int]]:
    offsets, end = [], 0
    for sentence in sentences:
        start = text.index(sentence.text, end)
        end = start + len(sentence.text)
        offsets.append((start, end))
    return offsets


def _select_encoder(documents: Sequence[Document], downloader: ModelDownloader) -> str:
    """Return the encoder that needs the fewest pieces for the documents' words."""
    size = _CONFIG.sample_size
    sample = " ".join(document.text[:size] for document in documents[:size])
    words = " ".join(regex.findall(r"[\p{L}\p{M}]+", sample))
    return min(
        _CONFIG.encoders, key=lambda name: len(load_tokenizer(name, downloader).encode(words))
    )
