import random
import re

import pytest

from scrapy_beans.routing import Router, compile_template


def router(*templates):
    return Router((template, template) for template in templates)


def test_templates_win_in_order_of_specificity():
    ladder = [
        "https://a.example/p/7.html?x=1",
        "/p/7.html?x=1",
        "/p/7.html?x={x}",
        "https://a.example/p/7.html",
        "https://{sub}.example/p/7.html",
        "/p/7.html",
        r"/p/{n:\d+}.html",
        "/p/{n}.html",
        "/p/{n:.+}",
        "/p/{n}",
        "/{kind}/7.html",
        re.compile("/p/"),
        "*",
    ]
    assert [target for _, target in router(*reversed(ladder)).routes] == ladder
    for start, winner in enumerate(ladder):
        (match,) = router(*reversed(ladder[start:])).match("https://a.example/p/7.html?x=1")
        assert match.target == winner


def test_targets_of_one_template_each_get_their_own_names_once():
    routes = [("/p/{sku}?a=1&b=2", "A"), ("/p/{id}/?b=2&a=1", "B"), ("/p/{sku}/?a=1&b=2", "A"), ("*", "C")]
    matches = Router(routes).match("http://a/p/7?a=1&b=2")
    assert [(match.target, match.params) for match in matches] == [("A", {"sku": "7"}), ("B", {"id": "7"})]


def test_nearest():
    shop = router("https://a.example/product/{sku}", "https://b.example/product/{id}", "/category/{name}")
    assert shop.nearest("https://b.example/products/7").source == "https://b.example/product/{id}"
    assert shop.nearest("https://b.example/category/tea/2").source == "/category/{name}"
    assert router().nearest("https://a.example/") is None


def test_names_host():
    shop = router("https://a.example:81/p", "https://{c}.bücher.example/", "http://[::1]/", "/p", "*", re.compile("z"))
    named = ["a.example", "WWW.A.example:8080", "x.y.xn--bcher-kva.example", "::1"]
    others = ["aa.example", "example", "a.example.z", "bücher.example", ""]
    assert [host for host in named + others if shop.names_host(host)] == named


def test_malformed_urls_never_raise():
    rng = random.Random(0)
    shop = router("/{a}", "http://{h}/{a:.*}", "/?q={q}", re.compile("(?P<all>.+)"))
    bits = ["http://", "[", "]", ":", "/", "?q=", "#", "%", "%ff", "%2F", "\ud800", "\udcff", "xn--", "@", "\n", "é"]
    for _ in range(3000):
        url = "".join(rng.choices(bits, k=rng.randrange(9)))
        shop.names_host(url)
        for match in shop.match(url):
            assert "\ufffd" not in "".join(match.params.values()).encode().decode()


def random_template(rng):
    names = iter("abcdefghijklmnop")
    segments = ["x", "y", "1", "x-1", "{}", "{}", r"{:\d+}", "{:.+}", "x{}", "{}1", "{}-{}", "{}-{}-{}", r"{}-{:\d}"]
    segments += ["{}x{}", "{}--{}"]
    text = rng.choice(["", "", "https://x.example", "https://y.example", "https://{}.example"])
    text += "".join(f"/{rng.choice(segments)}" for _ in range(rng.randint(1, 2)))
    text += rng.choice(["", "", "?q=x", "?q={}", "?r={}&q=1"])
    return re.sub(r"\{", lambda _: "{" + next(names), text)


def random_url(rng):
    path = ["".join(rng.choices("xy1-", k=rng.choice([1, 1, 3, 7]))) for _ in range(rng.randint(1, 3))]
    query = {name: rng.choice("x1") for name in rng.sample("qr", rng.randint(0, 2))}
    return f"{rng.choice('xyz')}.example", path, query


def plain(host, path, query):
    return f"https://{host}/{'/'.join(path)}?" + "&".join(f"{name}={value}" for name, value in query.items())


def disguised(rng, host, path, query):
    def encode(text):
        return "".join(rng.choice([letter, f"%{ord(letter):x}", f"%{ord(letter):X}"]) for letter in text)

    pairs = [f"{encode(name)}={encode(value)}" for name, value in query.items()] + ["utm=x"]
    rng.shuffle(pairs)
    origin = rng.choice(["http://{}", "http://{}:80", "HTTPS://{}:443"]).format(host.upper())
    return f"{origin}/{'/'.join(map(encode, path))}{rng.choice(['', '/'])}?{'&'.join(pairs)}#/x?q=1"


def naive_match(template, host, path, query):
    def regex(text):
        return re.sub(r"\{(\w):?([^}]*)\}", lambda m: f"(?P<{m[1]}>{m[2] or '[^/]+'})", text)

    place, _, wanted = template.partition("?")
    found = [re.fullmatch(regex(place), ("" if place[0] == "/" else f"https://{host}") + "/" + "/".join(path))]
    for name, value in re.findall(r"(\w)=([^&]+)", wanted):
        found.append(re.fullmatch(regex(value), query.get(name, "")))
    return {name: text for match in found for name, text in match.groupdict().items()} if all(found) else None


@pytest.mark.parametrize("seed", range(10))
def test_routing_equals_a_naive_search_whatever_the_order_or_spelling(seed):
    rng = random.Random(seed)
    templates = sorted({random_template(rng) for _ in range(60)})
    compiled = {template: compile_template(template) for template in templates}
    shop, shuffled = router(*templates), router(*rng.sample(templates, len(templates)))
    routed = 0
    for _ in range(150):
        parts = random_url(rng)
        naive = {template: naive_match(template, *parts) for template in templates}
        assert {template: compiled[template].match(plain(*parts)) for template in templates} == naive
        winner = [(target, naive[target]) for _, target in shop.routes if naive[target] is not None][:1]
        assert [(match.target, match.params) for match in shop.match(plain(*parts))] == winner
        assert [(match.target, match.params) for match in shuffled.match(disguised(rng, *parts))] == winner
        routed += len(winner)
    assert routed > 50
