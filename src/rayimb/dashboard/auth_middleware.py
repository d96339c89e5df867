"""Token authentication and the security headers of the dashboard."""

import secrets
from http import HTTPStatus

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

LOOPBACK_ADDRESS = "127.0.0.1"
ALLOWED_HOSTS = (LOOPBACK_ADDRESS, "localhost")

_SECURITY_HEADERS = {
    # plotly requires inline styles. Inline scripts and eval are forbidden.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data: blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class TokenAuthenticator:
    """Middleware that accepts a request only if it has `token` in its query string or in a cookie."""

    def __init__(self, token: str, port: int) -> None:
        self._token = token
        # Cookies are not scoped by port, so concurrent dashboards need different cookie names.
        self._cookie_name = f"rayimb-{port}"

    async def __call__(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        has_query_token = self._is_valid_token(request.query_params.get("token"))
        if has_query_token or self._is_valid_token(request.cookies.get(self._cookie_name)):
            response = await call_next(request)
        else:
            message = "The token is missing or invalid. Open the URL that rayimb printed."
            response = PlainTextResponse(message, HTTPStatus.FORBIDDEN)
        if has_query_token:
            # With SameSite=Strict, a link in a notebook on another host would lose the cookie on redirect.
            response.set_cookie(self._cookie_name, self._token, httponly=True, samesite="lax")
        response.headers.update(_SECURITY_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def _is_valid_token(self, candidate: str | None) -> bool:
        return secrets.compare_digest((candidate or "").encode(errors="replace"), self._token.encode())
