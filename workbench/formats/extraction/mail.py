"""The text, headers and attachments of e-mail messages."""

import email
import email.policy
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import MessageError
from email.message import EmailMessage
from typing import NamedTuple

import regex

from workbench.errors import UserError
from workbench.formats.extraction.text import PARAGRAPH_BREAK, check_markup_size
from workbench.formats.files import InputFile, get_extension

_COLUMN_HEADERS = ("from", "to", "date")
_ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_SIGNATURE_SUBTYPES = ("pgp-signature", "pkcs7-signature", "x-pkcs7-signature")
_PGP_ARMOR = "-----BEGIN PGP MESSAGE-----"
_MBOX_SEPARATOR = re.compile(rb"From \S+ .*\d\d:\d\d")
_QUOTE_PREFIX = re.compile(r"^(?:> ?)+", re.MULTILINE)
_FLOWED_BREAK = re.compile(r"(?<!^--) \r?\n", re.MULTILINE)
# A long line that stops in a sentence, before one that is no header of a forwarded message.
_WRAPPED_BREAK = regex.compile(
    r"\n(?<=^(?!\S+: ).{50,99}[\w,&] ?\n)(?=[\p{L}&])(?!\S+: )", regex.MULTILINE
)
# Labels that mail programs put on text in a superset.
_SUPERSETS = {"gb2312": "gb18030", "ks_c_5601-1987": "cp949"}


class Mail(NamedTuple):
    """The content of one message."""

    text: str  # the subject, then the body
    headers: dict[str, str]
    attachments: list[InputFile]


def read_mail(file: InputFile, encoding: str | None) -> Mail:
    """Parse one message. `encoding` applies to parts whose own charset is missing or wrong.

    Raises:
        UserError: If the message is encrypted or damaged.
    """
    attachments: list[InputFile] = []
    try:
        content = file.content.removeprefix("\ufeff".encode()).lstrip()
        message = email.message_from_bytes(content, policy=email.policy.default)
        if not message.keys():
            raise UserError(f"{file.name} is damaged, or is not an e-mail: it has no headers.")
        body = _read_part(message, file.name, encoding, attachments)
        headers = {name: _read_header(message, name) for name in _COLUMN_HEADERS}
        return Mail(_read_header(message, "subject") + PARAGRAPH_BREAK + body, headers, attachments)
    except (MessageError, RecursionError, IndexError, AttributeError) as error:
        raise UserError(f"{file.name} is damaged. Save the message again.") from error


def split_mailbox(file: InputFile) -> Iterator[bytes]:
    """Yield the messages of an mbox file, one in memory at a time."""
    lines: list[bytes] = []
    file.check_fits_memory()
    with file.open_stream() as stream:
        for line in stream:
            if not _MBOX_SEPARATOR.match(line):
                lines.append(line)
            elif lines:
                yield b"".join(lines)
                lines = []
    yield b"".join(lines)


def _read_header(message: EmailMessage, name: str) -> str:
    header = message.get(name, "")
    date = getattr(header, "datetime", None)
    return date.isoformat() if date else str(header).encode(errors="replace").decode()


def _read_part(
    part: EmailMessage, name: str, encoding: str | None, attachments: list[InputFile]
) -> str:
    """Return the text of a MIME part, and add the files in it to `attachments`."""
    content_type, file_name = part.get_content_type(), part.get_filename()
    if content_type in _ENCRYPTED_TYPES and part.get_param("smime-type") != "signed-data":
        raise _build_encrypted_error(name)
    if content_type == "message/rfc822":
        stem = (file_name or "message").removesuffix(".eml")
        attachments += (InputFile(f"{stem}.eml", child.as_bytes()) for child in part.iter_parts())
    elif part.is_multipart():
        texts = [_read_part(child, name, encoding, attachments) for child in part.iter_parts()]  # type: ignore[arg-type]
        if content_type == "multipart/alternative":
            return next(filter(str.strip, texts), "")
        return PARAGRAPH_BREAK.join(texts)
    elif content_type in ("text/plain", "text/html") and not part.is_attachment():
        return _read_body(part, name, encoding)
    elif part.get_content_maintype() == "multipart":
        raise UserError(f"{name} is damaged: its parts are missing. Save the message again.")
    elif part.get_content_subtype() not in _SIGNATURE_SUBTYPES and (
        part.is_attachment() or part.get_content_maintype() != "image"
    ):
        if not get_extension(file_name := file_name or "attachment"):
            file_name += "." + part.get_content_subtype().replace("plain", "txt")
        attachments.append(InputFile(file_name, _decode_payload(part)))
    return ""


def _decode_payload(part: EmailMessage) -> bytes:
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""


def _read_body(part: EmailMessage, name: str, encoding: str | None) -> str:
    payload, charset, text = _decode_payload(part), part.get_content_charset(""), None
    check_markup_size(name, len(payload))
    with suppress(LookupError, ValueError):
        text = payload.decode(_SUPERSETS.get(charset, charset))
    if text is None:
        text = InputFile(name, payload).read_text(encoding)
    if text.lstrip().startswith(_PGP_ARMOR):
        raise _build_encrypted_error(name)
    if part.get_content_subtype() == "html":
        from workbench.formats.extraction.html import extract_visible_text

        return extract_visible_text(text)
    text = _QUOTE_PREFIX.sub("", text)  # it would split a name that wraps in a quoted reply
    if str(part.get_param("format")).lower() == "flowed":
        deletes_space = str(part.get_param("delsp")).lower() == "yes"
        return _FLOWED_BREAK.sub("" if deletes_space else " ", text)
    return _WRAPPED_BREAK.sub(" ", text.replace("\r\n", "\n"))


def _build_encrypted_error(name: str) -> UserError:
    return UserError(f"{name} is encrypted. Save a decrypted copy from your mail program.")
