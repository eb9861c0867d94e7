"""What every request must pass, and what every answer carries."""

import hashlib
import hmac

from flask import Blueprint, abort, current_app, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from flowvane.console import access
from flowvane.console.context import current_site, current_store, local_path, this_page

guards = Blueprint("guards", __name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",  # With 'no-referrer', browsers hide the Origin of our own forms too.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_READING = ("GET", "HEAD")


@guards.before_app_request
def check_request() -> ResponseReturnValue | None:
    if not current_site().answers_to(request.headers.get("Host", "")):
        return Response("The console does not answer to this name. Behind a proxy, pass --public-url.\n", 400)
    if request.method not in _READING and not _is_from_here():
        abort(403, "This request came from another site. Behind a proxy, start the console with --public-url.")
    if request.endpoint == "static":
        return None
    session = request.cookies.get(_cookie_name(), "")
    if session and access.is_session(current_store(), session):
        g.session, g.token = session, access.form_token(session)
    if request.endpoint == "guards.sign_in":
        return None
    if "session" not in g:
        if "X-Refresh" in request.headers:
            abort(401)
        wanted = this_page() if request.method in _READING else "/"
        return redirect(url_for("guards.sign_in", next=None if wanted == "/" else wanted), 303)
    if request.method not in _READING and not hmac.compare_digest(
        request.form.get("token", "").encode(), g.token.encode()
    ):
        abort(403, "This form is from an earlier session, and nothing was changed. Load the page again.")
    return None


@guards.after_app_request
def add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


@guards.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    onward = local_path(request.values.get("next"))
    if "session" in g and request.method in _READING:
        return redirect(onward, 303)
    secret = (request.values if current_site().signs_in_by_link else request.form).get("secret")
    session = None if secret is None else access.begin_session(current_store(), secret)
    if session is None:
        return render_template(
            "sign_in.html", onward=onward, is_wrong=secret is not None
        ), 200 if secret is None else 403
    response = redirect(onward, 303)
    # Lax and not Strict, so that a link to an incident from a chat opens it.
    response.set_cookie(
        _cookie_name(), session, access.SESSION_SECONDS, secure=_is_behind_tls(), httponly=True, samesite="Lax"
    )
    return response


@guards.post("/sign-out")
def sign_out() -> Response:
    access.end_session(current_store(), g.session)
    response = redirect(url_for("guards.sign_in"), 303)
    response.delete_cookie(_cookie_name(), secure=_is_behind_tls(), httponly=True, samesite="Lax")
    return response


def _is_from_here() -> bool:
    """Browsers always send an Origin with a form. Other clients have no cookie that a stranger could make them send."""
    site, host = current_site(), request.headers["Host"].lower()
    own = [site.public_url] if site.is_public(host) else [site.public_url, f"http://{host}"]
    return request.origin is None or request.origin in own


def _is_behind_tls() -> bool:
    """A proxy may pass its own Host on, or put ours in its place."""
    site = current_site()
    is_public = site.is_public(request.headers["Host"]) or request.origin == site.public_url
    return is_public and (site.public_url or "").startswith("https:")


def _cookie_name() -> str:
    """Browsers share a host's cookies among its ports."""
    console = f"{current_app.config['STORE']!r} {current_site().port}"
    return f"flowvane-{hashlib.sha256(console.encode()).hexdigest()[:8]}"
