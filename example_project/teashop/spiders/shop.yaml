# The same beans as ../beans.py, without Python.
variables:
  shop: http://127.0.0.1:8765

start_urls:
  - "${shop}/c/tea"
  - "${shop}/api/gift-sets?page={1..2}"

beans:
  Row:
    fields:
      rank: {text: .rank, type: int}
      link: {link: a.name, follow: true, carry: [rank]}

  Listing:
    url: /c/{category}
    emit: false
    fields:
      rows: {nested: li.product, required: true, type: "list[Row]"}
      next_page: {link: a.next, follow: true, type: "str | None"}

  Review:
    fields:
      stars: {attr: null, names: [data-stars], type: int}
      written: {text: time, type: date}
      body: {text: p}

  Vendor:
    fields:
      name: {text: h1}
      founded: {text: .founded, type: date}
      yearly_kg: {text: .output, type: int}

  Product:
    url: /p/{sku}
    key: sku
    fields:
      sku: {param: sku}
      rank: {carried: rank, type: "int | None"}
      title: {text: h1}
      grams: {text: .weight, type: int}
      availability: {text: .availability, type: "Literal['In stock', 'Sold out']"}
      award: {text: .award, type: "str | None"}
      vendor_id: {js_var: pageConfig, path: $.vendor.id, export: false, type: int}
      price: {ajax: "/api/price?sku={sku}&v={vendor_id}", read: {json: $.amount}, type: decimal}
      vendor: {ajax: "/vendors/{vendor_id}", type: Vendor}
      reviews: {ajax: "/p/{sku}/reviews", read: {nested: .review}, next: {link: a.next}, type: "list[Review]"}

  GiftSet:
    url: /api/gift-sets
    each: $.results[*]
    key: sku
    fields:
      sku: {json: $.id}
      title: {json: $.name}
      price: {json: $.price.amount, type: decimal}
      teas: {json: "$.contents[*].sku", type: "list[str]"}
