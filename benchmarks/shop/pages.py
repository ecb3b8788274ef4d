"""The shop's pages. Most of each is clutter, as on a real one: styles, scripts, menus, icons and a footer."""

import json
from functools import cache
from random import Random

ROWS = 50
_WORDS = """green black white oolong leaf garden spring autumn harvest roasted smoky floral malty bright smooth mountain
river estate blend tin pouch kettle cup aroma finish infusion delicate bold organic rare café crème 龙井""".split()  # noqa: SIM905


def _words(random: Random, count: int) -> str:
    return " ".join(random.choices(_WORDS, k=count))


def _links(random: Random, kind: str, count: int) -> str:
    return "".join(
        f"""
          <li class="{kind}__item"><a class="{kind}__link" href="/{kind}/{random.randrange(9999)}"
            data-track="{kind}-{n}">{_words(random, 2)}</a></li>"""
        for n in range(count)
    )


def _icon(name: str) -> str:
    return f'<svg class="icon icon-{name}" viewBox="0 0 24 24" aria-hidden="true"><use href="#{name}"></use></svg>'


@cache
def _frame() -> tuple[str, str, str]:
    """The head, header and footer that all pages share."""
    random = Random(0)
    rules = "".join(f".u-{n}{{margin:{n % 9}px auto;color:#{random.randrange(16**6):06x}}}" for n in range(130))
    state = json.dumps({"flags": {f"test_{n}": _words(random, 2) for n in range(130)}})
    assets = "".join(f'\n  <link rel="preload" as="script" href="/static/chunk-{n}.js">' for n in range(12))
    head = f"""<meta name="viewport" content="width=device-width, initial-scale=1">{assets}
  <style>{rules}</style>
  <script>window.settings = {state};</script>"""
    menus = "".join(
        f"""
      <li class="nav__group has-menu"><button class="nav__toggle">{_words(random, 1)}{_icon("down")}</button>
        <ul class="menu">{_links(random, "menu", 14)}
        </ul></li>"""
        for _ in range(9)
    )
    header = f"""<header class="site-header">
    <a class="logo" href="/"><img src="/static/logo.svg" alt="Shop"></a>
    <form class="search" action="/search"><input name="q" type="search"><button>{_icon("search")}</button></form>
    <!-- Main navigation -->
    <nav class="nav"><ul>{menus}
    </ul></nav>
  </header>"""
    columns = "".join(
        f'\n    <div class="col"><h4>{_words(random, 1)}</h4><ul>{_links(random, "help", 10)}</ul></div>'
        for _ in range(5)
    )
    footer = f"""<footer class="site-footer">{columns}
    <p class="legal">© Shop &amp; Co. {_words(random, 50)}</p>
  </footer>
  <script src="/static/app.js" defer></script>"""
    return head, header, footer


def _page(title: str, metas: str, main: str) -> bytes:
    head, header, footer = _frame()
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <title>{title} | Shop</title>
  {metas}
  {head}
</head>
<body class="page">
  {header}
  <main id="main" class="container">{main}
  </main>
  {footer}
</body>
</html>""".encode()


def _card(random: Random, number: int, kind: str) -> str:
    return f"""
      <li class="{kind} col-3" data-sku="T{number:06}">
        <div class="{kind}__media"><img class="thumb" src="/img/{number}-s.jpg" loading="lazy" alt=""></div>
        <div class="{kind}__body">
          <h3 class="{kind}__name"><a class="name" href="/p/{number}">{_words(random, 4)}</a></h3>
          <span class="stars" data-rating="{random.randint(10, 50) / 10}">{_icon("star")}</span>
          <span class="cost">${random.randint(3, 900)}.{random.randrange(100):02}</span>
          <p class="blurb">{_words(random, 14)}</p>
          <button class="btn btn-small add" type="button" data-action="add-to-cart">Add to cart</button>
        </div>
      </li>"""


def detail(number: int) -> bytes:
    random = Random(number)
    title = _words(random, 4)
    crumbs = "".join(f'<li><a href="/t/{n}">{_words(random, 2)}</a></li>' for n in range(4))
    pictures = "".join(f'\n        <figure><img src="/img/{number}-{n}.jpg" alt=""></figure>' for n in range(6))
    tags = "".join(f'<li class="tag">{word}</li>' for word in random.sample(_WORDS, 5))
    specs = "".join(f"\n        <tr><th>{_words(random, 1)}</th><td>{_words(random, 3)}</td></tr>" for _ in range(14))
    text = "".join(
        f"\n        <p>{_words(random, 30)} <b>{_words(random, 2)}</b> {_words(random, 9)}.</p>" for _ in "abc"
    )
    reviews = "".join(
        f"""
      <article class="review"><header><span class="author">{_words(random, 1)}</span>{_icon("star")}</header>
        <p class="review__body">{_words(random, 50)}</p></article>"""
        for _ in range(19)
    )
    related = "".join(_card(random, random.randrange(10**6), "related") for _ in range(15))
    metas = f"""<link rel="canonical" href="https://shop.example/p/{number}">
  <meta property="og:title" content="{title}">
  <meta property="product:price:currency" content="USD">"""
    main = f"""
    <nav class="breadcrumbs"><ol>{crumbs}</ol></nav>
    <div class="product" data-sku="T{number:06}">
      <div class="gallery">{pictures}
      </div>
      <div class="summary">
        <h1 class="product-title">{title}</h1>
        <a class="brand" href="/b/{number % 40}">{_words(random, 2)}</a>
        <div class="rating" data-rating="{random.randint(10, 50) / 10}">{_icon("star")}
          <a class="review-count" href="#reviews">{random.randint(2, 900)} reviews</a></div>
        <div class="offer"><span class="price">${random.randint(3, 900)}.{random.randrange(100):02}</span>
          {'<span class="old-price">$1,099.00</span>' * (number % 2)}
          <span class="stock {"in-stock" if number % 5 else "sold-out"}">{_words(random, 2)}</span></div>
        <p>Picked on <time class="picked" datetime="2025-04-{number % 28 + 1:02}">a spring day</time></p>
        <ul class="tags">{tags}</ul>
      </div>
      <div id="description">{text}
      </div>
      <table class="specs">{specs}
        <tr><th>Weight</th><td class="weight">{random.randint(50, 500)} g</td></tr>
      </table>
    </div>
    <section id="reviews">{reviews}
    </section>
    <ul class="carousel">{related}
    </ul>"""
    return _page(title, metas, main)


def listing(number: int, last: int) -> bytes:
    random = Random(-number)
    cards = "".join(_card(random, number * ROWS + row, "card") for row in range(ROWS))
    following = f'<a class="next" href="/c/{number + 1}">Next</a>' * (number < last)
    main = f"""
    <aside class="filters"><ul>{_links(random, "filter", 40)}</ul></aside>
    <ul class="results">{cards}
    </ul>
    <nav class="pager">{following}</nav>"""
    return _page("Tea", '<meta name="robots" content="index, follow">', main)


def with_scripts(number: int) -> bytes:
    """A detail page with what else the reading rows look for: JSON-LD, a script variable and a heading."""
    settings = {"id": number, "labels": {f"label{each}": f"Text {each}" for each in range(100)}}
    extras = f"""<h2 class="section-title">More like <b>tea {number}</b></h2>
  <script type="application/ld+json">{json.dumps({"@type": "Product", "sku": f"T{number:06}"})}</script>
  <script>var wprm_public = {json.dumps(settings)};</script>
</body>"""
    return detail(number).replace(b"</body>", extras.encode())


def tiny(number: int) -> bytes:
    return f"<!DOCTYPE html><html><head><title>Tea</title></head><body><h1>Tea {number}</h1></body></html>".encode()
