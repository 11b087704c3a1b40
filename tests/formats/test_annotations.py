import json
import random
import zipfile

import pytest
import spacy
from spacy.tokens import Doc
from spacy.training.converters import conll_ner_to_docs

from workbench.errors import UserError
from workbench.formats.annotations import (
    export_annotations,
    read_annotations,
    read_documents,
    resolve_export_format,
    write_annotations,
)
from workbench.formats.documents import MAX_DOCUMENT_LENGTH, Mark, MarkedText, validate_marks
from workbench.formats.files import InputFile
from workbench.formats.label_files import decode_labels, read_labels, write_labels
from workbench.formats.tables.reader import ReadOptions
from workbench.text.spans import Span

TEXT_FRAGMENTS = [
    "Norvik", "AS", "Orla’s", "青岚", "🚚", "Cafe\u0301", "شركة", "#", "O", "B-ORG", "1", ",",
    ". ", "=", " ", " ", " ", "  ", "\n", "\r\n", "\t", "\xa0", "\u00ad", "\u2028", "|",
     "%41", '"', "\ufeff",
]  # fmt: skip
LINKS = ["", "", "NIL", "0042", "MESH:D1", "KB:1", "a b|c=%20", "http://example.org/é#1"]
OUTPUT_PATHS = [
    "a.jsonl", "a.json", "a.csv", "a.jsonl.gz", "prodigy.jsonl", "spacy.json", "doccano.jsonl",
    "label-studio.json", "a.conll", "brat/", "a.zip",
]  # fmt: skip
UNIVERSITY = MarkedText(
    "u",
    "🚚 The University of Michigan,  in Ann Arbor.",
    (Mark(6, 28, "ORG", "linked", "Q1"), Mark(20, 28, "LOC", "nil"), Mark(34, 43, "LOC")),
    reviewed=True,
)


def build_file(name, content):
    text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
    return InputFile(name, text.encode())


def summarize_annotations(source, **options):
    """Return each document's marks as text with its `reviewed` flag, and the notes."""
    documents, notes = read_annotations(source, ReadOptions(**options))
    summaries = [
        (
            [
                f"{document.text[mark.start : mark.end]}/{mark.label}"
                + "!" * (mark.verdict == "rejected")
                + f" {mark.link}".rstrip()
                for mark in document.marks
            ],
            document.reviewed,
        )
        for document in documents
    ]
    return summaries, " ".join(notes)


def generate_document(rng, id):
    text = "".join(rng.choices(TEXT_FRAGMENTS, k=rng.randrange(25))) + "x"
    non_space_offsets = [offset for offset, char in enumerate(text) if not char.isspace()]
    marks = {}
    for _ in range(rng.randrange(5)):
        start, last = sorted(rng.choices(non_space_offsets, k=2))
        mark = Mark(start, last + 1, rng.choice(["ORG", "work-of-art", "NOMINAL"]))
        rejected = mark._replace(verdict="rejected")
        marks[mark[:3]] = rejected if rng.random() < 0.1 else mark.with_link(rng.choice(LINKS))
    return MarkedText(id, text, validate_marks(text, marks.values()), rng.random() < 0.7)


@pytest.mark.parametrize("name", OUTPUT_PATHS)
def test_documents_round_trip(name, tmp_path):
    rng = random.Random(0)
    ids = ["../up", "Twin", "twin", "con", "é 1|=", *map(str, range(150))]
    documents = [generate_document(rng, id) for id in ids]
    if name == "a.conll":  # which can't represent rejections or partial annotation
        documents = [
            document._replace(marks=tuple(document.mentions), reviewed=True)
            for document in documents
        ]
    assert write_annotations(documents, f"{tmp_path}/{name}") == []
    assert sorted(read_annotations(tmp_path / name).documents) == sorted(documents)


@pytest.mark.parametrize("name", [*OUTPUT_PATHS, "a.ann", "a.xlsx"])
def test_labels_round_trip(name, tmp_path):
    labels = {
        "🚚 Harbour  Loom Co., Ltd.": (Span(2, 15, "name"), Span(16, 25, "suffix")),
        "青岚科技": (Span(0, 2, "name"), Span(2, 4, "industry")),
        "=TalwerkAG ": (Span(1, 8, "name"), Span(8, 10, "suffix")),
        "Ilse Tomas": (Span(0, 4, "given"), Span(5, 10, "given")),
        "DO NOT USE": (),
    }
    remarks = write_labels(labels, f"{tmp_path}/{name}")
    if resolve_export_format(f"{tmp_path}/{name}") == "brat":
        assert "DO NOT USE" in remarks.pop()
        del labels["DO NOT USE"]
    assert (decode_labels(read_labels(tmp_path / name)), remarks) == (labels, [])


def test_spacy_reads_the_exports():
    vocabulary = spacy.blank("xx").vocab

    def export_text(file_format):
        return export_annotations([UNIVERSITY], file_format).content.decode()

    doc = Doc(vocabulary).from_json(json.loads(export_text("spacy")))
    assert [item.text for item in doc.ents] == ["University of Michigan", "Ann Arbor"]
    assert (doc.text, [s.kb_id_ for s in doc.spans["sc"]]) == (UNIVERSITY.text, ["Q1", "NIL", ""])
    assert read_documents(build_file("back.json", [doc.to_json()])) == [UNIVERSITY._replace(id="")]

    task = json.loads(export_text("prodigy"))
    doc = Doc(vocabulary, *([token[key] for token in task["tokens"]] for key in ("text", "ws")))
    spans = [doc[span["token_start"] : span["token_end"] + 1].text for span in task["spans"]]
    assert (doc.text, spans) == (
        UNIVERSITY.text,
        ["University of Michigan", "Michigan", "Ann Arbor"],
    )

    [doc] = conll_ner_to_docs(export_text("conll"), no_print=True)
    assert [(entity.text, entity.label_) for entity in doc.ents] == [
        ("University of Michigan", "ORG"),
        ("Ann Arbor", "LOC"),
    ]
    assert json.loads(export_text("doccano"))["label"][0] == [7, 29, "ORG"]


def test_what_a_format_cannot_carry_is_summarize_annotations():
    lossy = MarkedText(
        "odd", "a b, c", (Mark(0, 2, "two words"), Mark(5, 6, verdict="rejected")), True
    )
    content, remarks = export_annotations([lossy, MarkedText("open", "Norvik")], "bmes")
    assert content.decode().split("\n")[2:] == ["a\tS-two_words", "b\tO", ",\tO", "c\tO", "", ""]
    for cause in ("spaces in 1 label", "1 rejected span", "white space", "not fully", "spacing"):
        assert cause in " ".join(remarks)


def test_prodigy_answers_determine_verdicts_and_review_state():
    text, span = "Norvik and Tolvex", {"start": 0, "end": 6, "label": "ORG"}
    other = {"start": 11, "end": 17, "label": "ORG"}
    tokens = [{"start": 0, "end": 6}, {"start": 7, "end": 10}]
    rows = [
        {"spans": [span], "answer": "accept"},
        {"answer": "accept", "_view_id": "ner_manual"},
        {"spans": [span], "answer": "ignore"},
        {"spans": [span], "answer": "reject", "_view_id": "ner_manual"},
        {"spans": [span], "answer": "accept", "_view_id": "ner"},
        {"spans": [span | {"score": 0.5}], "answer": "reject"},
        {"spans": [span | {"answer": "reject"}, other | {"answer": "ignore"}]},
        {"spans": [{"token_start": 0, "token_end": 0, "label": "ORG"}], "tokens": tokens},
        {"label": "NEWS", "answer": "accept", "_view_id": "classification"},
    ]
    source = build_file("a.jsonl", [row | {"text": text} for row in rows])
    summaries, notes = summarize_annotations(source)
    accepted, rejected = ["Norvik/ORG"], ["Norvik/ORG!"]
    assert summaries == [
        (accepted, True),
        ([], True),
        (accepted, False),
        (rejected, False),
        (rejected, False),
        (accepted, True),
        ([], False),
    ]
    assert "1 record with the answer ignore" in notes
    assert "1 record with the answer reject" in notes
    assert len(read_documents(source)) == len(rows)  # `link` answers every record
    assert "Skipped 3 names only partly labelled" in " ".join(read_labels(source).notes)


@pytest.mark.parametrize(
    "record",
    [
        {"text": "🚚🚚 Norvik AS paid", "label": [[5, 14, "ORG"]]},
        {"text": "🚚🚚 Norvik AS paid", "labels": [[3, 12, "ORG"]]},
        {"text": "👩\u200d🔧 Norvik AS paid", "label": [[2, 11, "ORG"]]},
        {"id": 1, "data": "Norvik AS", "label": [[0, 9, "ORG"]]},
        {"text": "Norvik AS", "entities": [{"start_offset": 0, "end_offset": 9, "label": "ORG"}]},
        {"text": "Norvik AS", "label": [{"start": 0, "end": 9, "labels": ["ORG"]}]},
        [["Norvik AS", {"entities": [[0, 9, "ORG"]]}]],
    ],
)
def test_record_layouts_and_offset_units_are_detected(record):
    assert summarize_annotations(build_file("export", [record])) == (
        [(["Norvik AS/ORG"], True)],
        "",
    )


def test_label_studio_annotations_outrank_predictions():
    def build_annotation(label, start=2, **fields):
        value = {"start": start, "end": start + 10, "text": "Norvik AS", "labels": [label]}
        return {"result": [{"type": "labels", "value": value}], **fields}

    tasks = [
        {"annotations": [build_annotation("ORG")], "predictions": [build_annotation("PER")]},
        {"completions": [build_annotation("ORG", 3), build_annotation("PER", was_cancelled=True)]},
        {"annotations": [build_annotation("ORG", ground_truth=True), build_annotation("PER")]},
        {"annotations": [build_annotation("PER", was_cancelled=True)]},
        {"predictions": [build_annotation("PER")]},
    ]
    source = build_file(
        "a.json", [[task | {"data": {"body": "🚚 Norvik  AS paid"}} for task in tasks]]
    )
    summaries, notes = summarize_annotations(source)
    assert summaries == [(["Norvik  AS/ORG"], True)] * 3 + [([], False)]
    for cause in ("1 annotation of", "1 record whose annotations were all cancelled", "of 1 task"):
        assert cause in notes
    assert summarize_annotations(source, format="label-studio-predictions")[0][-1] == (
        ["Norvik  AS/PER"],
        True,
    )


@pytest.mark.parametrize("tags", ["I I B O", "B I B O", "B E S O", "B L U O"])
@pytest.mark.parametrize("line", ["{} {}", "{}\t{}\t", "{} NNP I-NP {}"])
def test_conll_is_read_in_any_tag_scheme_with_bom_and_crlf(tags, line):
    tags = [tag if tag == "O" else f"{tag}-ORG" for tag in tags.split()]
    lines = map(line.format, ["Norvik", "AS", "#Tolvex", "#"], tags, strict=True)
    source = build_file("eng.train", "\ufeff" + "\r\n".join(lines))
    assert summarize_annotations(source) == ([(["Norvik AS/ORG", "#Tolvex/ORG"], True)], "")


@pytest.mark.parametrize(
    ("content", "texts", "marks"),
    [
        ("a O\n\n-DOCSTART- O\n\nb I-X\n\nc I-X\n", ["a", "b\nc"], ["b/X", "c/X"]),
        (
            "#\thttp://example.org\t[2010]\t\n1\tFC\tB-ORG\tO\n2\tKöln\tI-ORG\tB-LOC\n",
            ["FC Köln"],
            ["FC Köln/ORG", "Köln/LOC"],
        ),
        ("青 B-ORG\n岚 M-ORG\n3 E-ORG\n， O\nA O\nB O\n", ["青岚3，AB"], ["青岚3/ORG"]),
        ("# text = Plan B\n青葉 B-ORG\n精機 I-ORG\nand O\n", ["青葉精機 and"], ["青葉精機/ORG"]),
        ("token\ttag\nNew York\tB-LOC\nwon\tO\n", ["New York won"], ["New York/LOC"]),
    ],
)
def test_conll_column_layouts_are_detected(content, texts, marks):
    assert [item.text for item in read_documents(build_file("a.tsv", content))] == texts
    assert summarize_annotations(build_file("a.txt", content))[0][-1] == (marks, True)


@pytest.mark.parametrize(("text", "shift"), [("{}", 0), ("\ufeff{}", 1), ("\ufeff{}", 0)])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_brat_offsets_are_aligned_despite_bom_and_crlf(text, shift, line_end):
    offsets = [offset + shift for offset in (4, 10, 11, 13, 15, 19, 20, 23, 30, 35)]
    standoff = (
        "T1\tORG {} {};{} {}\tNorvik AS\nT2\tPER {} {}\tIlse\nT3\tPER {} {};{} {}\tand Verin\n"
        "N1\tReference T1 Wiki:7\tNorvik\nR1\tOwns Arg1:T2 Arg2:T1\nT4\tPER 0 2\tOther\n"
    ).format(*offsets)
    text = text.format("Hi,\nNorvik\nAS: Ilse and Tomas Verin")
    pair = {"a.ann": standoff, "a.txt": text}
    summaries, notes = summarize_annotations(
        [build_file(name, content.replace("\n", line_end)) for name, content in pair.items()]
    )
    assert summaries == [([f"Norvik{line_end}AS/ORG Wiki:7", "Ilse/PER"], False)]
    for cause in ("1 relation", "1 discontinuous span", "1 span whose offsets miss"):
        assert cause in notes


def test_a_directory_is_read_recursively_and_never_overwritten(tmp_path):
    (tmp_path / "sub").mkdir()
    files = {
        "sub/a.txt": "IBM",
        "sub/a.ann": "T1\tORG 0 3\tIBM",
        "b.txt": "x",
        "b.ann": "",
        "c.pdf": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    summaries, notes = summarize_annotations(tmp_path)
    assert (summaries, notes) == (
        [([], False), (["IBM/ORG"], True)],
        "Skipped 1 file of another kind (first: 'c.pdf').",
    )
    assert (
        summarize_annotations(tmp_path / "sub/a.ann")
        == summarize_annotations(tmp_path / "sub/a.txt")
        == (summaries[1:], "")
    )
    with pytest.raises(UserError, match="new or empty folder"):
        write_annotations([UNIVERSITY], tmp_path)


def test_uploads_may_share_a_name_or_have_any_extension():
    uploads = [
        build_file("a.txt", "One"),
        build_file("a.txt", "Two"),
        build_file("eng.train", "IBM B-ORG"),
    ]
    assert [item.text for item in read_annotations(uploads).documents] == ["One", "Two", "IBM"]


def test_pubtator_nif_and_parserator_files_are_read():
    article = "7|t|Gout. \r\n7|a|Flu and pox\r\n"
    article += "7\t0\t4\tGout\tD\t D1|D2\r\n7\t6\t9\tFlu\tD\t-1\r\n7\tCID\tD1\tD2"
    summaries, notes = summarize_annotations(build_file("corpus.txt", article))
    assert summaries == [(["Gout/D D1", "Flu/D NIL"], True)]
    assert "several links of 1 span" in notes and "1 line with a relation" in notes

    turtle = """@prefix n: <http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#> .
    @prefix i: <http://www.w3.org/2005/11/its/rdf#> . <d#char=0,9> n:isString "IBM, Acme" .
    <a> n:referenceContext <d#char=0,9>; n:beginIndex 0; n:endIndex 3; i:taIdentRef <urn:IBM> .
    <b> n:referenceContext <d#char=0,9>; n:beginIndex 5; n:endIndex 9; n:anchorOf "Acme";
        i:taIdentRef <http://example.org/notInWiki/Acme>; i:taClassRef <http://example.org/T> ."""
    assert summarize_annotations(build_file("a.ttl", turtle)) == (
        [(["IBM/ENTITY urn:IBM", "Acme/T NIL"], True)],
        "",
    )

    xml = "<All><Name>\n <Sur>van</Sur> <Sur>Olm,</Sur><Given>Sanne</Given></Name></All>"
    labels = decode_labels(read_labels(build_file("a.xml", xml)))
    assert labels == {"van Olm, Sanne": ((0, 7, "Sur"), (9, 14, "Given"))}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.conll", "a B-X\nb\nc O", "Line 2 of a.conll"),
        ("a.conll", "These are words\nand no tags", "Line 1 of a.conll"),
        ("a.ann", "T1\tORG 0 3\tIBM", "Give both"),
        ("a.pubtator", "1|t|a\n2\t0\t1\ta\tX", "Line 2 of a.pubtator"),
        ("a.jsonl", '{"text": "ab", "label": [[0, 3, "X"]]}', "Record 1 of a.jsonl"),
        ("a.json", '[{"data": {"text": "a"}, "annotations": [3]}]', "Record 1 of a.json"),
        ("a.ttl", "<urn:a> <urn:b> ", "not valid Turtle"),
        ("a.xml", "<a><b></a>", "not well-formed"),
        ("a.zip", "PK", "can't be unpacked"),
        ("a.txt", "x" * (MAX_DOCUMENT_LENGTH + 1), "Split it"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_file_raises_with_its_cause(name, content, cause):
    with pytest.raises(UserError, match=cause):
        read_annotations(build_file(name, content))


def test_the_parts_of_a_name_may_not_nest():
    with pytest.raises(UserError, match=r"overlap.*import documents"):
        read_labels(InputFile("a.conll", export_annotations([UNIVERSITY], "conll").content))


def test_a_zip_bomb_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", b" " * 2**25 + b"x")
    with pytest.raises(UserError, match="unpacks to more"):
        read_annotations(tmp_path / "a.zip")


def test_an_overlong_document_is_skipped_with_a_note():
    records = [{"id": "long", "text": "x" * (MAX_DOCUMENT_LENGTH + 1)}, {"text": "IBM"}]
    summaries, notes = summarize_annotations(build_file("a.jsonl", records))
    assert (len(summaries), notes) == (
        1,
        "Skipped 1 document of more than 1,000,000 characters (first: 'long').",
    )


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.xlsx", "a.parquet", "a.zip", "a.csv.gz"])
def test_standard_input_is_read_as_the_file_is(tmp_path, name):
    write_annotations([UNIVERSITY, MarkedText("8", "Nothing")], tmp_path / name, None)
    piped = InputFile.from_bytes("standard input", (tmp_path / name).read_bytes())
    assert len(read_documents(piped)) == 2
    assert read_documents(piped) == read_documents(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ("id,text\n7,Bank of Oslo won\n8,Nothing\n", 2),
        ('\ufeffsep=;\r\n"Ref";"Body"\r\n7;Bank of Oslo won\r\n8;Nothing\r\n', 2),
        ("text\nBank of Oslo won\nNothing\n", 2),
        ("Name, rank and number\nwere asked, twice\nin Oslo, Norway\n", 1),
        ("Customer,\nyour order, number 7, is late.\nSorry, again\n", 1),
    ],
)
def test_piped_text_is_a_table_only_under_a_header(content, count):
    assert len(read_documents(InputFile("standard input", content.encode()))) == count
