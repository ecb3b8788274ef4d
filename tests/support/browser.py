"""What the tests that render pages share."""

QUIET = "--disable-background-networking --disable-component-update --disable-sync --no-first-run --disable-quic"
LOAD = """<h1>loading</h1><script>const load = url => fetch(url).then(reply => reply.json()).then(
    data => document.querySelector('h1').textContent = data.title);"""


def values(run, name):
    return sorted(item[name] for item in run.items if name in item)
