"""The pages that a visitor reads."""

from html import escape

from demo_shop.catalogue import REVIEWS, VENDORS
from demo_shop.messages import Reply, Request


def robots(request: Request) -> Reply:
    return Reply(b"User-agent: *\nDisallow: /p/staff-\n")


def listing(request: Request) -> Reply:
    ranked, following = request.page_of(list(enumerate(request.teas.items(), start=1)), size=3)
    rows = "\n".join(
        f'<li class="product"><b class="rank">#{rank}</b> <a class="name" href="/p/{sku}">{escape(tea.title)}</a></li>'
        for rank, (sku, tea) in ranked
    )
    return Reply.html("Tea", f"<h1>Best sellers</h1>\n<ul>\n{rows}\n</ul>\n{_next_link(following)}")


def product(request: Request, sku: str) -> Reply:
    tea = request.teas[sku]
    award = f'<p class="award">{escape(tea.award)}</p>' if tea.award else ""
    name, weight = escape(tea.title), f"Net weight: {tea.grams:,} g"
    if request.redesigned:
        heading = f'<h2 class="product-name">{name}</h2>\n<span class="net-weight">{weight}</span>'
    else:
        heading = f'<h1>{name}</h1>\n<p class="weight">{weight}</p>'
    body = f"""\
{heading}
<p class="availability">{"In stock" if tea.in_stock else "Sold out"}</p>
{award}
<p id="price">Loading the price…</p>
<a href="/p/{sku}/reviews">Reviews</a> <a href="/vendors/{tea.vendor}">Vendor</a>
<script>
var pageConfig = {{sku: '{sku}', vendor: {{id: {tea.vendor}, verified: !0}}}};
</script>
<script>
fetch('/api/price?sku=' + pageConfig.sku + '&v=' + pageConfig.vendor.id)
  .then(reply => reply.json())
  .then(price => document.getElementById('price').textContent = '€' + price.amount);
</script>"""
    return Reply.html(f"{tea.title} | The Tea Shop" if request.redesigned else tea.title, body)


def reviews(request: Request, sku: str) -> Reply:
    shown, following = request.page_of(REVIEWS.get(sku, []), size=2)
    rows = "\n".join(
        f'<div class="review" data-stars="{stars}"><time>{written}</time><p>{escape(body)}</p></div>'
        for stars, written, body in shown
    )
    return Reply.html(f"Reviews of {request.teas[sku].title}", f"{rows}\n{_next_link(following)}")


def vendor(request: Request, number: str) -> Reply:
    name, founded, output = VENDORS[int(number)]
    body = f"""\
<h1>{name}</h1>
<p>创立于 <span class="founded">{founded}</span></p>
<p class="output">年产 {output} 公斤</p>"""
    return Reply.html(name, body, lang="zh", charset="gbk")


def _next_link(page: int | None) -> str:
    return f'<a class="next" href="?page={page}">Next</a>' if page else ""
