"""The text of PDF, DOCX, HTML, Markdown and e-mail files."""

import gzip
import io
import random
import textwrap
import zipfile
import zlib
from email.message import EmailMessage

import pytest

from workbench import Stream
from workbench.errors import UserError
from workbench.formats.annotations import read_annotations
from workbench.formats.annotations.directories import build_zip
from workbench.formats.documents import MAX_DOCUMENT_LENGTH
from workbench.formats.files import InputFile

SCAN = b"q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"
ENCRYPTION = b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%s)/U(%s)>>" % (b"o" * 32, b"u" * 32)


def draw_lines(text, left=72, top=700, size=10):
    """Return the PDF operators that draw each line of `text`, 1.2 font sizes apart."""
    return b"".join(
        b"BT /F %d Tf %d %d Td (%s) Tj ET\n" % (size, left, top - 1.2 * size * index, line.encode())
        for index, line in enumerate(text.split("\n"))
    )


def build_pdf(*pages, trailer=b"", catalog=b"", page_entries=b"", extra_objects=()):
    kids = b" ".join(b"%d 0 R" % (4 + 2 * index) for index in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R%s>>" % catalog,
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(pages), kids),
        b"<</Type/Font/Subtype/Type1/BaseFont/Courier/Encoding<</Differences[1/fi]>>>>",
    ]
    for stream in map(zlib.compress, pages):
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            b"/Contents %d 0 R%s>>" % (len(objects) + 2, page_entries),
            b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(stream), stream),
        ]
    objects += extra_objects
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % pair for pair in enumerate(objects, 1))
    return b"%%PDF-1.4\n%strailer<</Root 1 0 R%s>>\n%%%%EOF" % (body, trailer)


def build_docx(body, **parts):
    """Return a DOCX file with `parts`, which are XML by relationship type."""
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    package = "http://schemas.openxmlformats.org/package/2006"

    def build_relationships(targets):
        base = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        items = (
            f'<Relationship Id="{kind}" Type="{base}/{kind}" Target="/word/{name}.xml"/>'
            for kind, name in targets.items()
        )
        return f'<Relationships xmlns="{package}/relationships">{"".join(items)}</Relationships>'

    files = {
        "[Content_Types].xml": f'<Types xmlns="{package}/content-types">'
        '<Default Extension="xml" ContentType="application/xml"/></Types>',
        "_rels/.rels": build_relationships({"officeDocument": "document"}),
        "word/_rels/document.xml.rels": build_relationships({name: name for name in parts}),
    }
    for name, xml in {"document": f"<w:body>{body}</w:body>", **parts}.items():
        files[f"word/{name}.xml"] = f"<w:{name} {namespace}>{xml}</w:{name}>"
    return build_zip({name: xml.encode() for name, xml in files.items()})


def build_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def build_paragraph(text):
    return f"<w:p>{build_run(text)}</w:p>"


def read_text(name, content):
    [document] = read_annotations(InputFile(name, content)).documents
    return document.text


SENTENCE = "It went to Norvik AS today."
SAMPLES = {
    "a.pdf": build_pdf(draw_lines("It went to Norvik\nAS today.")),
    "b.docx": build_docx(build_paragraph(SENTENCE)),
    "c.html": b"<!DOCTYPE html><p>It went to <b>Nor</b>vik&nbsp;AS today.",
    "d.eml": b"MIME-Version: 1.0\r\n\r\n" + SENTENCE.encode(),
    "e.mbox": b"From a@b.example Mon Jan  4 09:00:00 2027\nTo: c@d.example\n\n" + SENTENCE.encode(),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_format_is_detected_by_its_extension_or_content(name):
    assert read_text(name.upper(), SAMPLES[name]) == SENTENCE
    assert read_text("standard input", SAMPLES[name]) == SENTENCE
    assert read_text(f"{name}.gz", gzip.compress(SAMPLES[name])) == SENTENCE


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("we met with Interna-\ntional Paper", "we met with International Paper"),
        ("we met with Rolls-\nRoyce", "we met with Rolls-Royce"),
        ("JPMorgan said that JP-\nMorgan won", "JPMorgan said that JPMorgan won"),
        ("Wal-mart said that Wal-\nmart won", "Wal-mart said that Wal-mart won"),
        ("co-op, " + "co-\nop, " * 3 + "two-\nchain", "co-op, " * 4 + "two-chain"),
        ("both the pre-\nand post-war firms", "both the pre- and post-war firms"),
        ("P\1zer", "Pfizer"),
        ("Bank of Oslo Holding\nNorvik AS\nKestrel", "Bank of Oslo Holding\nNorvik AS\nKestrel"),
        ("the firms that we met\n- Norvik AS", "the firms that we met\n- Norvik AS"),
    ],
)
def test_pdf_lines_are_joined_only_where_they_wrapped(lines, expected):
    assert read_text("a.pdf", build_pdf(draw_lines(lines))) == expected


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("matrix", [b"", b"0 1 -1 0 700 0 cm 0.75 0 0 0.75 0 0 cm "])
def test_a_paragraph_survives_any_line_width_and_rotation(seed, matrix):
    rng = random.Random(seed)
    words = ["we", "met", "with", "and", "then", "the", "General Electric", "Rolls-Royce"]
    text = " ".join(rng.choices(words, k=80))
    content = matrix + draw_lines(textwrap.fill(text, rng.randint(35, 75)))
    assert read_text("a.pdf", build_pdf(content)) == text


def test_running_lines_stand_once_and_split_no_name():
    bodies = ["The order was then sent to General", "Electric, which sent it to Nor-", "vik AS."]
    pages = [
        draw_lines(f"Talwerk report, page {number}", top=760)
        + draw_lines(body)
        + draw_lines(f"- {number} -", top=30)
        for number, body in enumerate(bodies, 7)
    ]
    assert read_text("a.pdf", build_pdf(*pages)) == (
        "Talwerk report, page 7\n\n"
        "The order was then sent to General Electric, which sent it to Norvik AS."
    )


def test_pdf_cells_and_footnote_marks_are_separate_from_names():
    row = draw_lines("General Electric") + draw_lines("Boston", left=300)
    marked = draw_lines("Norvik", top=600) + draw_lines("1", left=108, top=604, size=6)
    assert read_text("a.pdf", build_pdf(row + marked)).split("\n") == [
        "General Electric", "Boston", "", "Norvik 1",
    ]  # fmt: skip


def test_a_header_with_a_chapter_title_splits_no_name():
    titles = ["Europe", "Europe", "Europe", "Asia"]
    pages = [
        draw_lines(f"{title} {number}", top=760) + draw_lines("Electric then sold it to General")
        for number, title in enumerate(titles, 1)
    ]
    text = read_text("a.pdf", build_pdf(*pages))
    assert text.startswith("Europe 1\n\nAsia 4\n\n") and text.count("General Electric") == 3


def test_the_value_of_a_form_field_is_read():
    appearance = draw_lines("Norvik AS", left=2, top=5)
    content = build_pdf(
        draw_lines("Supplier:"),
        catalog=b"/AcroForm<</Fields[6 0 R]>>",
        page_entries=b"/Annots[6 0 R]",
        extra_objects=[
            b"<</Subtype/Widget/FT/Tx/T(a)/V(Norvik AS)/F 4/Rect[72 600 272 620]/AP<</N 7 0 R>>>>",
            b"<</Subtype/Form/BBox[0 0 200 20]/Resources<</Font<</F 3 0 R>>>>/Length %d>>"
            b"stream\n%s\nendstream" % (len(appearance), appearance),
        ],
    )
    assert read_text("a.pdf", content) == "Supplier:\n\nNorvik AS"


def test_scanned_pages_among_text_are_reported():
    file = InputFile("a.pdf", build_pdf(draw_lines("Norvik"), b"", SCAN))
    assert "1 scanned page with no text (first: page 3)" in read_annotations(file).notes[0]


def test_docx_text_includes_every_visible_part():
    box = f"<w:txbxContent>{build_paragraph('Boxed Ltd')}</w:txbxContent>"
    body = f"""
        <w:p><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr>{build_run("Nor")}
        <w:r><w:Choice>{box}</w:Choice><w:Fallback>{box}</w:Fallback></w:r>
        <w:del><w:r><w:delText>dic</w:delText></w:r></w:del><w:ins>{build_run("vik")}</w:ins>
        {build_run("2", '<w:vertAlign w:val="superscript"/>')}{build_run("x", "<w:vanish/>")}
        {build_run("y", '<w:rStyle w:val="Secret"/>')}<w:moveFrom>{build_run("z")}</w:moveFrom>
        <w:r><w:instrText>PAGE</w:instrText></w:r></w:p>
        <w:tbl><w:tr><w:tc>{build_paragraph("Kestrel")}</w:tc>
        <w:tc><w:sdt>{build_paragraph("Reno")}</w:sdt></w:tc></w:tr></w:tbl>"""
    content = build_docx(
        body,
        header=build_paragraph("Talwerk"),
        footnotes=build_paragraph("See Brador."),
        comments=build_paragraph("Is it so?"),
        styles='<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>',
    )
    assert read_text("a.docx", content).split("\n\n") == [
        "Talwerk", "Norvik 2", "Boxed Ltd", "Kestrel\nReno", "See Brador.",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<title>x</title><script>x</script><noscript>x</noscript><!--x-->AT&amp;T", "AT&T"),
        ("A<p hidden>x</p><i style='DISPLAY: none !important'>x</i><template>x</template>", "A"),
        (
            "<style>.a{display:none}.a.b{display:block}</style>A<i class=a>x</i><i class='a b'>B",
            "A\nB",
        ),
        ("<style>@media print{p{display:none}} p::x{display:none}</style><p>A", "A"),
        (
            "General\n   <a href=x>Elec&shy;tric</a><sup>1</sup> m<sup>2</sup>",
            "General Electric 1 m2",
        ),
        (
            "<table><tr><td>A<td>B<tr><td>C</table>D<br>E<pre>F\nG</pre>",
            "A\nB\n\nC\n\nD\nE\n\nF\nG",
        ),
        ("<a>Home</a><a>News</a> <del>Norvik</del><ins>Tolvex</ins>", "Home News Norvik Tolvex"),
        ("<b>" * 3000 + "Pﬁzer", "Pfizer"),
    ],
    ids=range(8),
)
def test_html_is_read_as_its_visible_text(markup, expected):
    assert read_text("a.html", markup.encode()) == expected


@pytest.mark.parametrize(
    ("text", "encoding", "declaration"),
    [
        ("Газпром", "cp1251", '<meta charset="windows-1251">'),
        ("L’Oréal", "cp1252", '<meta http-equiv=content-type content="text/html;charset=latin1">'),
        ("Société Générale", "cp1252", ""),
        ("Société Générale", "utf-16", ""),
    ],
)
def test_html_encodings_are_detected(text, encoding, declaration):
    assert read_text("a.htm", f"{declaration}<p>{text}".encode(encoding)) == text


def test_markdown_is_read_as_it_is_rendered():
    source = "---\ntags: x\n---\n# News\n[**General**\nElectric](http://x.example) &amp; _Co_\n\n"
    source += "|A|B|\n|-|-|\n|C|D|"
    assert read_text("a.md", source.encode()) == "News\n\nGeneral Electric & Co\n\nA\nB\n\nC\nD"


def test_a_mail_gives_its_subject_body_and_attachments():
    message, forwarded = EmailMessage(), EmailMessage()
    message["Subject"], forwarded["Subject"] = "Société Générale", "Earlier"
    body = "Møller " * 20
    message.set_content(f"{body}\n> General\n> Electric", charset="latin-1", cte="quoted-printable")
    message.add_alternative("<p>The same again", subtype="html")
    forwarded.set_content("<p>Kestrel &amp; Co", subtype="html", cte="base64")
    message.add_attachment(forwarded)
    for name, content in {"a.pdf": SAMPLES["a.pdf"], "b.pdf": b"", "c.bin": b"x"}.items():
        message.add_attachment(content, "application", "octet-stream", filename=name)
    documents, notes = read_annotations(InputFile("m.eml", message.as_bytes()))
    assert {document.id: document.text for document in documents} == {
        "m": f"Société Générale\n\n{body.strip()}\nGeneral\nElectric",
        "m/message.eml": "Earlier\n\nKestrel & Co",
        "m/a.pdf": SENTENCE,
    }
    assert "b.pdf in m.eml is damaged" in notes[0] and "'c.bin'" in notes[1]


def test_wrapped_lines_of_a_mail_are_joined():
    line = "As we agreed last week, the second order went to Johnson &"
    content = f"To: a@b.example\r\n\r\n> {line}\r\n> Johnson.\r\nAnn\r\nNorvik AS".encode()
    assert read_text("a.eml", content) == f"{line} Johnson.\nAnn\nNorvik AS"


def test_a_pattern_of_texts_includes_their_brat_annotations(tmp_path):
    (tmp_path / "a.txt").write_text("IBM")
    (tmp_path / "a.ann").write_text("T1\tORG 0 3\tIBM")
    [document] = read_annotations(tmp_path / "*.txt").documents
    assert [mark.labelled_span for mark in document.marks] == [(0, 3, "ORG")]


def test_a_mailbox_keeps_the_messages_around_an_encrypted_one():
    messages = [
        "Content-Type: text/plain; format=flowed; charset=unknown\n\nMøller \nAS\nFrom here",
        "Subject: x\n\n-----BEGIN PGP MESSAGE-----",
        "Subject: Göteborg\n\n",
    ]
    content = "".join(f"From - Mon Jan  4 09:00:00 2027\n{text}\n\n" for text in messages)
    documents, notes = read_annotations(InputFile("in.mbox", content.encode()))
    assert [document[:2] for document in documents] == [
        ("in/1", "Møller AS\nFrom here"),
        ("in/3", "Göteborg"),
    ]
    assert "Message 2 of in.mbox is encrypted" in notes[0]


@pytest.mark.parametrize(
    ("name", "build_content", "cause"),
    [
        ("a.pdf", lambda: build_pdf(SCAN), "no text: it may be a scan"),
        ("a.pdf", lambda: build_pdf(b"", trailer=ENCRYPTION), "is encrypted"),
        ("a.pdf", lambda: SAMPLES["a.pdf"][:40], "is damaged"),
        ("a.pdf", lambda: build_pdf(b" " * (2**25 + 1)), "unpacks to more"),
        (
            "a.docx",
            lambda: b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"),
            "encrypted",
        ),
        ("a.docx", lambda: SAMPLES["b.docx"][:-30], "is damaged"),
        ("a.docx", lambda: build_docx("<w:p>"), "is damaged"),
        ("a.docx", lambda: build_docx(" " * (2**25 + 1)), "unpacks to more"),
        (
            "a.docx",
            lambda: build_docx(build_paragraph("x" * (MAX_DOCUMENT_LENGTH + 1))),
            "Split it",
        ),
        ("a.html", lambda: b"<script>render()</script>", "no visible text"),
        ("a.eml", lambda: b"Content-Type: multipart/encrypted; boundary=x\n\n", "is encrypted"),
        ("a.eml", lambda: b"just some words", "no headers"),
        ("a.doc", lambda: b"\xd0\xcf\x11\xe0", "Save it as DOCX"),
        ("a.png", lambda: b"\x89PNG", "is an image"),
    ],
)
def test_an_unreadable_file_raises_with_its_cause(name, build_content, cause):
    with pytest.raises(UserError, match=f"^{name}.*{cause}"):
        read_annotations(InputFile(name, build_content()))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_corrupted_file_raises_only_user_errors(name):
    rng, outcomes = random.Random(0), []
    for _ in range(30):
        content = bytearray(SAMPLES[name])
        content[rng.randrange(len(content))] = rng.randrange(256)
        try:
            outcomes += read_annotations(InputFile(name, bytes(content))).documents
        except UserError as error:
            assert name in str(error)
    assert outcomes


def test_one_bad_file_in_a_collection_loses_no_other(listed_project, tmp_path):
    files = SAMPLES | {
        "a.md": SENTENCE.encode(),
        "f.txt": SENTENCE.encode(),
        "old/scan.pdf": build_pdf(SCAN),
        "~$b.docx": b"Word's lock file",
    }
    directory = tmp_path / "inbox"
    zipfile.ZipFile(io.BytesIO(build_zip(files))).extractall(directory)
    (tmp_path / "inbox.zip").write_bytes(build_zip(files))
    expected_ids = {"a.md", "a.pdf", "b", "c", "d", "e/1", "f"}
    for source in (directory, tmp_path / "inbox.zip", directory / "**" / "*"):
        stream = Stream.link(source, listed_project)
        [frame] = stream.frames(workers=1)
        assert set(frame["id"]) == expected_ids
        assert [spans[0]["kb_id"] for spans in frame["spans"]] == ["1"] * len(expected_ids)
        [note] = stream.notes
        assert note.startswith("Skipped: old/scan.pdf has no text")
        assert note in listed_project.documents.import_file(source).report
    assert {document.id for document in listed_project.documents.all()} == expected_ids
    with pytest.raises(UserError, match="may be a scan"):
        Stream.link(directory / "old", listed_project)


def test_the_output_for_a_directory_of_documents_can_be_replaced(listed_project, tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/a.pdf").write_bytes(SAMPLES["a.pdf"])
    (output := tmp_path / "out.csv").write_text("old")
    Stream.link(tmp_path / "inbox", listed_project).write(output, workers=1)
    assert "a,Norvik AS,11,20" in output.read_text()
