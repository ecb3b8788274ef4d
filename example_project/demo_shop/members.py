"""The members' area. Its one account is made up, and no secret."""

from html import escape
from http import HTTPStatus
from secrets import token_hex

from demo_shop.catalogue import TEAS
from demo_shop.messages import Reply, Request

ACCOUNT = ("demo", "oolong-4-two")
SESSION = "demo-session"
OFFERS = {"longjing": "15.00", "rougui": "17.50"}


def login(request: Request) -> Reply:
    """Takes a post only with the hidden token that this visitor was given."""
    if request.form is None:
        return _form("")
    if "token" not in request.cookies or request.form.get("token") != request.cookies["token"]:
        return Reply.error(HTTPStatus.FORBIDDEN)
    if (request.form.get("user"), request.form.get("password")) != ACCOUNT:
        return _form("<p>Wrong user or password.</p>")
    return Reply.redirect("/members").with_cookie("session", SESSION)


def offers(request: Request) -> Reply:
    if request.cookies.get("session") != SESSION:
        return Reply.redirect("/login")
    rows = "\n".join(
        f'<li class="offer"><b>{escape(TEAS[sku].title)}</b> <i>€{price}</i></li>' for sku, price in OFFERS.items()
    )
    return Reply.html("Members", f"<h1>Welcome back</h1>\n<ul>\n{rows}\n</ul>")


def _form(notice: str) -> Reply:
    token = token_hex(8)
    body = f"""\
{notice}
<form method="post" action="/login">
<input type="hidden" name="token" value="{token}">
<label>User <input name="user"></label>
<label>Password <input type="password" name="password"></label>
<button>Log in</button>
</form>"""
    return Reply.html("Log in", body).with_cookie("token", token)
