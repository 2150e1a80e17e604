"""A job's id, which also says whose job it is, so that every server can tell."""

import hmac
import secrets

from nearkin.operations.caller import Caller

# The first letters of ids, neither of which is a hexadecimal digit.
_BY_READ_KEY, _BY_NAMED_KEY = "r", "k"
_LENGTH, _RANDOM_LENGTH = 32, 20


def new_job_id(caller: Caller, seed: str | None = None) -> str:
    """The id is random, unless it is made from the hexadecimal digits of a `seed`."""
    prefix = _BY_NAMED_KEY if caller.identity else "" if caller.may_write else _BY_READ_KEY
    job_id = (prefix + (seed or secrets.token_hex(_LENGTH)))[:_LENGTH]
    return _signed(job_id, caller.identity) if caller.identity else job_id


def _signed(job_id: str, identity: str) -> str:
    """Replace the end of an id by a hash of its start and of the key."""
    start = job_id[:_RANDOM_LENGTH]
    return (start + hmac.new(identity.encode(), start.encode(), "sha256").hexdigest())[:_LENGTH]


def may_see(caller: Caller, job_id: str) -> bool:
    """`api_key` sees every job, and any other key its own. Another's may quote deleted rows."""
    if caller.identity:
        return hmac.compare_digest(job_id, _signed(job_id, caller.identity))
    return caller.may_write or job_id.startswith(_BY_READ_KEY)
