"""Wire formats: the request that asks about some texts, and the part of the reply for each.

To add a server, write a function from the settings to a `Format`, and name it both in `BUILT_IN`
and in `settings.FORMATS`.
"""

from attacker.oracle.formats import chat, rspamd, servers, template
from attacker.oracle.formats.base import Format
from attacker.oracle.secrets import Secrets
from attacker.oracle.settings import OracleSettings

BUILT_IN = {
    "native": servers.native,
    "tei": servers.tei,
    "hf": servers.hugging_face,
    "mlflow": servers.mlflow,
    "kserve-v1": servers.kserve_v1,
    "kserve-v2": servers.kserve_v2,
    "triton": servers.triton,
    "moderations": servers.moderations,
    "chat": chat.chat,
    "llama-guard": chat.llama_guard,
    "rspamd": rspamd.rspamd,
}


def open_format(settings: OracleSettings, secrets: Secrets) -> Format:
    if settings.config:
        return template.load_format(settings.config, secrets, settings.mail)
    return BUILT_IN[settings.format_name](settings)
