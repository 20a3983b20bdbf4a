interactions:
- request:
    body: null
    headers:
      Accept:
      - '*/*'
      Accept-Encoding:
      - gzip
      Connection:
      - keep-alive
      User-Agent:
      - webcrawl/0.1.0 (a web crawler)
    method: GET
    uri: http://shop.example/gone
  response:
    body:
      string: "<html lang=\"de\"><script type=\"application/ld+json\">{\"@context\":
        \"https://schema.org\", \"@graph\": [{\"@type\": \"Brand\", \"@id\": \"#brand\",
        \"name\": \"Lahijan\"}, {\"@type\": \"Product\", \"name\": \"Gr\\u00fcner
        Tee\", \"sku\": \"T-1\", \"gtin13\": 4006381333931, \"brand\": {\"@id\": \"#brand\"},
        \"image\": {\"@type\": \"ImageObject\", \"url\": \"/tea.jpg\"}, \"offers\":
        [{\"@type\": \"Offer\", \"price\": \"1234.50\", \"priceCurrency\": \"EUR\",
        \"availability\": \"http://schema.org/InStock\"}]}]}</script><h1>Gr\xFCner
        Tee</h1></html>"
    headers:
      Content-Length:
      - '480'
      Content-Type:
      - text/html; charset=utf-8
    status:
      code: 404
      message: Not Found
version: 1
