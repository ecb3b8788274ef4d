# Version 1 as it was released. It must always read the same, so add samples and never edit this one.
version: 1
name: shop
variables: {site: "https://shop.example", size: 20}
start_urls:
  - ${site}/c/tea
  - {url: "${site}/search", form: {q: thé, zip: 007}, priority: 2}
start_file: starts.csv
allowed_domains: [shop.example]
login:
  url: ${site}/login
  actions: [{fill: "#user", text: 007}, {click: button}]
  expect: Sign out
sinks:
  sqlite:///items.db: {names: {Product: products}, batch_size: 10}
beans:
  Base:
    timeout: 2.5
    fields:
      page: {url: null}
  Product:
    extends: Base
    url: ["/p/{sku}", {regex: '/item/(?P<sku>\d+)'}]
    key: sku
    headers: {X-Api: 1.10}
    browser: {actions: [scroll, {click: a.more, repeat: 2}, {wait: h1}], block: image}
    pipelines: [printer, {unique: [sku]}]
    fields:
      sku: {param: null}
      title: {first: [{text: h2}, {text: h1}]}
      price: {text: .price, type: decimal, default: 1.10}
      country: {const: no}
      state: {attr: h1, names: data-state, type: "Literal['new', 'used']"}
      sale: {exists: .sale}
      stock: {json: $.stock, css: "script#data", type: int}
      code: {regex: 'code-(\d+)', type: int | None}
      next: {link: a.next, follow: Product, type: str | None}
      notes: {nested: body > .note, type: "list[Note]"}
  Note:
    fields:
      body: {text: p}
      reply: {nested: .note, type: Note | None}
