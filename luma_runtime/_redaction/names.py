"""Key names whose values are secret."""

import re

_BASIC = r"apikey|password|secret(?!ar)|credential|authori[sz]ation"
_EXTENDED = (
    r"passwd|passphrase|(private|access|subscription|signing|encryption|master|account)key"
    r"|(access|refresh|auth|session|security|bearer|api|csrf|xsrf|oauth|private|bot)token(?!s$)"
    r"|cookie(s|2|jar|header)?$|^(id|x.*)?token$|^(x.*)?auth$|^x.*(session|signature|key$)"
    r"|^(signature|sig|jwt|pwd|bearer)$"
)


def normalise(key: str) -> str:
    """Fold case, and drop whatever stands between words."""
    return re.sub(r"[-_.\s]", "", key).casefold()


def is_sensitive(key: str, *, extended: bool) -> bool:
    name = normalise(key)
    if re.search(_BASIC, name):
        return True
    if not extended:
        return False
    # `stripe-signature` is a header; `function_signature` is ordinary data.
    return bool(re.search(_EXTENDED, name)) or "-signature" in key.lower()
