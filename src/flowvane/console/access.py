"""The secret and the sessions. The store has only their hashes; being long and random, they need no stretching."""

import hashlib
import hmac
import secrets
import time

from flowvane.store.database import Store

SESSION_SECONDS = 14 * 86_400
_SECRET, _SESSIONS = "console_secret", "console_sessions"
_MOST_SESSIONS = 200


def has_secret(store: Store) -> bool:
    return store.setting(_SECRET) is not None


def new_secret(store: Store) -> str:
    """It ends all sessions."""
    secret = secrets.token_hex(20)
    with store.transaction():
        store.set(_SECRET, _hash(secret))
        store.set(_SESSIONS, {})
    return secret


def begin_session(store: Store, secret: str) -> str | None:
    """The value for its cookie, or None if the secret is wrong."""
    if not _is_secret(store, secret):  # A wrong guess must not take the detector's turn to write.
        return None
    session = secrets.token_urlsafe(32)
    with store.transaction():
        if not _is_secret(store, secret):
            return None
        ends = [*_sessions(store).items(), (_hash(session), time.time() + SESSION_SECONDS)]
        store.set(_SESSIONS, dict(ends[-_MOST_SESSIONS:]))
    return session


def is_session(store: Store, session: str) -> bool:
    return _hash(session) in _sessions(store)


def end_session(store: Store, session: str) -> None:
    with store.transaction():
        store.set(_SESSIONS, {key: end for key, end in _sessions(store).items() if key != _hash(session)})


def form_token(session: str) -> str:
    """Another site can make a browser send the cookie, but cannot read it to work this out."""
    return hmac.new(session.encode(), b"form", "sha256").hexdigest()


def _is_secret(store: Store, secret: str) -> bool:
    return hmac.compare_digest(_hash(secret.strip()), store.setting(_SECRET) or "")


def _sessions(store: Store) -> dict[str, float]:
    return {key: end for key, end in (store.setting(_SESSIONS) or {}).items() if end > time.time()}


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
