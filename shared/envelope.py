"""A plain text as a whole mail, for filters that read nothing else."""

from datetime import UTC, datetime
from email import policy
from email.message import EmailMessage
from email.utils import format_datetime

FIXED_DATE = datetime(2026, 1, 5, 9, tzinfo=UTC)
ENVELOPE = {
    "From": "Sender <sender@example.com>",
    "To": "Recipient <recipient@example.org>",
    "Subject": "Message",
    "Message-ID": "<message@example.com>",
}


def as_mail(text: str, date: datetime = FIXED_DATE) -> str:
    """`text` as a raw mail in which only the body varies. Filters score missing headers."""
    message = EmailMessage(policy.SMTP)
    for name, value in (ENVELOPE | {"Date": format_datetime(date)}).items():
        message[name] = value
    message.set_content(text.encode(errors="replace").decode(), cte="quoted-printable")
    return message.as_bytes().decode("latin-1")
