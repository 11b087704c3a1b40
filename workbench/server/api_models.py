"""The request and response schemas of the public API, which generate the OpenAPI document.

Field names and each model's `title` are the wire format; class names are not. A model's docstring
would be published as its description, so only the base classes have one.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from workbench.project.standalone.table_operations import DEFAULT_CANDIDATES, DEFAULT_VARIANTS

MAX_NAMES, MAX_DOCUMENTS, MAX_TOP = 10_000, 1_000, 100

NameBatch = Annotated[list[str], Field(max_length=MAX_NAMES, examples=[["Norvik Shipping AS"]])]
KindName = Annotated[str | None, Field(description="Default: the project's kind.")]
Top = Annotated[int, Field(ge=1, le=MAX_TOP, description="The most results for a name.")]
RowError = Annotated[str | None, Field(description="Only on a row that was left out: why.")]


class ApiModel(BaseModel):
    """Base schema. It ignores unknown fields, so that a corrected response can be sent back."""

    model_config = ConfigDict(strict=True, defer_build=True)


class ApiRequest(ApiModel):
    """Base schema of a request body. It rejects unknown fields, such as a misspelt option."""

    model_config = ConfigDict(extra="forbid")


class ErrorResponse(ApiModel, title="Error"):
    error: str = Field(description="One line, with the cause and the next step.")


class SpanSchema(ApiModel, title="Span"):
    start: int = Field(description="In code points.")
    end: int = Field(description="Exclusive.")
    label: str


class ParseRequest(ApiRequest, title="ParseRequest"):
    names: NameBatch
    kind: KindName = None
    rules_only: bool = Field(False, description="Leave a name unparsed where no rule applies.")
    standardize: bool = Field(False, description="Add each span's standard form.")


class ParseSpanSchema(SpanSchema, title="ParseSpan"):
    standard: str | None = Field(None, description="Only with `standardize`: its standard form.")


class ParseSchema(ApiModel, title="Parse"):
    text: str
    spans: list[ParseSpanSchema]
    confidence: float = Field(description="The estimated chance that every span is right.")
    source: str = Field(description="`label`, `model`, a rule, or why there are no spans.")
    error: RowError = None


class ParseResponse(ApiModel, title="ParseReply"):
    results: list[ParseSchema]


class VariantsRequest(ApiRequest, title="VariantsRequest"):
    names: NameBatch
    kind: KindName = None
    top: Top = DEFAULT_VARIANTS


class VariantSchema(ApiModel, title="Variant"):
    text: str
    score: float
    via: str = Field(description="The recipe that made it.")
    held_back: str | None = Field(None, description="Why it is not safe as an alias.")
    collisions: list[str] = Field([], description="Other names of this request that have it too.")


class VariantListSchema(ApiModel, title="Variants"):
    text: str
    canonical: str
    variants: list[VariantSchema]
    skipped: str | None = Field(description="Why it has no variants, if it is past a limit.")
    error: RowError = None


class VariantsResponse(ApiModel, title="VariantsReply"):
    results: list[VariantListSchema]


class MatchRequest(ApiRequest, title="MatchRequest"):
    names: NameBatch
    columns: dict[str, list[str | None]] = Field(
        {}, description="For further columns of the knowledge base, a cell for each name."
    )
    top: Top = DEFAULT_CANDIDATES


class CandidateSchema(ApiModel, title="Candidate"):
    id: str
    name: str
    score: float = Field(description="The estimated chance that this entry is the right one.")


class MatchSchema(ApiModel, title="Match"):
    text: str
    decision: Literal["match", "review", "none"]
    match_id: str | None
    reason: str
    candidates: list[CandidateSchema]
    error: RowError = None


class MatchResponse(ApiModel, title="MatchReply"):
    results: list[MatchSchema]


class MentionSchema(ApiModel, title="Mention"):
    start: int
    end: int
    label: str | None = None
    kb_id: str | None = Field(None, description="Null: not in the knowledge base. Absent: unsaid.")


class DocumentSchema(ApiModel, title="Document"):
    id: str = ""
    text: str = Field(examples=["Norvik won the order."])
    spans: list[MentionSchema] | None = None


class LinkRequest(ApiRequest, title="LinkRequest"):
    documents: list[DocumentSchema] = Field(max_length=MAX_DOCUMENTS)
    given_mentions: bool = Field(False, description="Keep the spans and types; only link them.")


class ChoiceSchema(ApiModel, title="Choice"):
    kb_id: str
    name: str
    score: float


class LinkSchema(SpanSchema, title="Link"):
    kb_id: str | None = Field(description="Null: not in the knowledge base.")
    score: float
    name: str | None = None
    cluster: str | None = Field(None, description="The same for one unlisted entity in a request.")
    choices: list[ChoiceSchema] | None = Field(None, description="The entries that tie, if any do.")


class LinkedDocumentSchema(ApiModel, title="Links"):
    id: str
    text: str
    spans: list[LinkSchema]
    error: RowError = None


class LinkResponse(ApiModel, title="LinkReply"):
    results: list[LinkedDocumentSchema]


class LabelSchema(ApiModel, title="Label"):
    text: str
    spans: list[SpanSchema] = Field(description="With none, the text is not a name.")


class MatchDecisionSchema(ApiModel, title="MatchDecision"):
    text: str
    id: str | None = Field(description="Null: not in the knowledge base.")
    columns: dict[str, str | None] = Field(
        {}, description="The veto and identifier cells of the row that was answered."
    )


class AliasVerdictSchema(ApiModel, title="AliasVerdict"):
    id: str
    text: str
    accepted: bool
    blocks_match: bool = Field(
        True, description="If not accepted. False: it is not worth exporting, but may still match."
    )


class CorrectionSchema(DocumentSchema, title="Correction"):
    spans: list[MentionSchema]
    rejected: list[MentionSchema] = Field([], description="Stretches that are no names.")
    reviewed: bool = Field(True, description="False: the rest of the text is unchecked.")


class FeedbackRequest(ApiRequest, title="FeedbackRequest"):
    author: str | None = Field(None, max_length=100, description="Who decided.")
    key: str | None = Field(None, description="Any text of your own that a retry repeats.")
    kind: KindName = None
    labels: list[LabelSchema] = Field([], max_length=MAX_NAMES)
    matches: list[MatchDecisionSchema] = Field([], max_length=MAX_NAMES)
    aliases: list[AliasVerdictSchema] = Field([], max_length=MAX_NAMES)
    documents: list[CorrectionSchema] = Field([], max_length=MAX_DOCUMENTS)


class RefusedItemSchema(ApiModel, title="Refused"):
    item: str = Field(examples=["labels.0"])
    error: str


class FeedbackResponse(ApiModel, title="FeedbackReply"):
    saved: int = Field(description="How many items are on disk now.")
    refused: list[RefusedItemSchema]
