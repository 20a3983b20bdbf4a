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
    uri: http://news.example/1
  response:
    body:
      string: ''
    headers:
      Content-Length:
      - '0'
      Content-Type:
      - text/html; charset=utf-8
      Location:
      - /story/1
    status:
      code: 301
      message: Moved Permanently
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
    uri: http://news.example/story/1
  response:
    body:
      string: !!binary |
        PGh0bWw+PGhlYWQ+PHRpdGxlPt/Kx8jOx+TlIOPh7SDIx9Ig1M8gfCDOyNHkx+PlPC90aXRsZT48
        L2hlYWQ+PGJvZHk+PG5hdj48YSBocmVmPSIvIj7Ox+TlPC9hPjwvbmF2PjxhcnRpY2xlPjxoMT7f
        ysfIzsfk5SDj4e0gyMfSINTPPC9oMT48YSByZWw9ImF1dGhvciIgaHJlZj0iL2Rlc2siPuTm7dPk
        z+U6IJDR5uUg3dHl5JDtPC9hPiA8dGltZT4xIN3R5tHP7eQgMTQwMyAtIDE0OjMwPC90aW1lPjxw
        Pt/Kx8jOx+TlIMfj0ebSIIHTIMfSII3kzyDjx+Ugytrj7dEgz+bIx9HlIMjlINHm7SDO5sfk5M+Q
        x+QgyMfSINTPLiDfysfIzsfk5SDH49Hm0iCB0yDH0iCN5M8g48flIMra4+3RIM/myMfR5SDI5SDR
        5u0gzubH5OTPkMfkIMjH0iDUzy4g38rHyM7H5OUgx+PR5tIggdMgx9IgjeTPIOPH5SDK2uPt0SDP
        5sjH0eUgyOUg0ebtIM7mx+Tkz5DH5CDIx9Ig1M8uIN/Kx8jOx+TlIMfj0ebSIIHTIMfSII3kzyDj
        x+Ugytrj7dEgz+bIx9HlIMjlINHm7SDO5sfk5M+Qx+QgyMfSINTPLiDfysfIzsfk5SDH49Hm0iCB
        0yDH0iCN5M8g48flIMra4+3RIM/myMfR5SDI5SDR5u0gzubH5OTPkMfkIMjH0iDUzy4g38rHyM7H
        5OUgx+PR5tIggdMgx9IgjeTPIOPH5SDK2uPt0SDP5sjH0eUgyOUg0ebtIM7mx+Tkz5DH5CDIx9Ig
        1M8uIN/Kx8jOx+TlIMfj0ebSIIHTIMfSII3kzyDjx+Ugytrj7dEgz+bIx9HlIMjlINHm7SDO5sfk
        5M+Qx+QgyMfSINTPLiDfysfIzsfk5SDH49Hm0iCB0yDH0iCN5M8g48flIMra4+3RIM/myMfR5SDI
        5SDR5u0gzubH5OTPkMfkIMjH0iDUzy4g38rHyM7H5OUgx+PR5tIggdMgx9IgjeTPIOPH5SDK2uPt
        0SDP5sjH0eUgyOUg0ebtIM7mx+Tkz5DH5CDIx9Ig1M8uIN/Kx8jOx+TlIMfj0ebSIIHTIMfSII3k
        zyDjx+Ugytrj7dEgz+bIx9HlIMjlINHm7SDO5sfk5M+Qx+QgyMfSINTPLiA8L3A+PHA+38rHyM7H
        5OUgx+PR5tIggdMgx9IgjeTPIOPH5SDK2uPt0SDP5sjH0eUgyOUg0ebtIM7mx+Tkz5DH5CDIx9Ig
        1M8uIN/Kx8jOx+TlIMfj0ebSIIHTIMfSII3kzyDjx+Ugytrj7dEgz+bIx9HlIMjlINHm7SDO5sfk
        5M+Qx+QgyMfSINTPLiDfysfIzsfk5SDH49Hm0iCB0yDH0iCN5M8g48flIMra4+3RIM/myMfR5SDI
        5SDR5u0gzubH5OTPkMfkIMjH0iDUzy4g38rHyM7H5OUgx+PR5tIggdMgx9IgjeTPIOPH5SDK2uPt
        0SDP5sjH0eUgyOUg0ebtIM7mx+Tkz5DH5CDIx9Ig1M8uIN/Kx8jOx+TlIMfj0ebSIIHTIMfSII3k
        zyDjx+Ugytrj7dEgz+bIx9HlIMjlINHm7SDO5sfk5M+Qx+QgyMfSINTPLiDfysfIzsfk5SDH49Hm
        0iCB0yDH0iCN5M8g48flIMra4+3RIM/myMfR5SDI5SDR5u0gzubH5OTPkMfkIMjH0iDUzy4g38rH
        yM7H5OUgx+PR5tIggdMgx9IgjeTPIOPH5SDK2uPt0SDP5sjH0eUgyOUg0ebtIM7mx+Tkz5DH5CDI
        x9Ig1M8uIN/Kx8jOx+TlIMfj0ebSIIHTIMfSII3kzyDjx+Ugytrj7dEgz+bIx9HlIMjlINHm7SDO
        5sfk5M+Qx+QgyMfSINTPLiDfysfIzsfk5SDH49Hm0iCB0yDH0iCN5M8g48flIMra4+3RIM/myMfR
        5SDI5SDR5u0gzubH5OTPkMfkIMjH0iDUzy4g38rHyM7H5OUgx+PR5tIggdMgx9IgjeTPIOPH5SDK
        2uPt0SDP5sjH0eUgyOUg0ebtIM7mx+Tkz5DH5CDIx9Ig1M8uIDwvcD48cD7fysfIzsfk5SDH49Hm
        0iCB0yDH0iCN5M8g48flIMra4+3RIM/myMfR5SDI5SDR5u0gzubH5OTPkMfkIMjH0iDUzy4g38rH
        yM7H5OUgx+PR5tIggdMgx9IgjeTPIOPH5SDK2uPt0SDP5sjH0eUgyOUg0ebtIM7mx+Tkz5DH5CDI
        x9Ig1M8uIN/Kx8jOx+TlIMfj0ebSIIHTIMfSII3kzyDjx+Ugytrj7dEgz+bIx9HlIMjlINHm7SDO
        5sfk5M+Qx+QgyMfSINTPLiDfysfIzsfk5SDH49Hm0iCB0yDH0iCN5M8g48flIMra4+3RIM/myMfR
        5SDI5SDR5u0gzubH5OTPkMfkIMjH0iDUzy4g38rHyM7H5OUgx+PR5tIggdMgx9IgjeTPIOPH5SDK
        2uPt0SDP5sjH0eUgyOUg0ebtIM7mx+Tkz5DH5CDIx9Ig1M8uIN/Kx8jOx+TlIMfj0ebSIIHTIMfS
        II3kzyDjx+Ugytrj7dEgz+bIx9HlIMjlINHm7SDO5sfk5M+Qx+QgyMfSINTPLiDfysfIzsfk5SDH
        49Hm0iCB0yDH0iCN5M8g48flIMra4+3RIM/myMfR5SDI5SDR5u0gzubH5OTPkMfkIMjH0iDUzy4g
        38rHyM7H5OUgx+PR5tIggdMgx9IgjeTPIOPH5SDK2uPt0SDP5sjH0eUgyOUg0ebtIM7mx+Tkz5DH
        5CDIx9Ig1M8uIN/Kx8jOx+TlIMfj0ebSIIHTIMfSII3kzyDjx+Ugytrj7dEgz+bIx9HlIMjlINHm
        7SDO5sfk5M+Qx+QgyMfSINTPLiDfysfIzsfk5SDH49Hm0iCB0yDH0iCN5M8g48flIMra4+3RIM/m
        yMfR5SDI5SDR5u0gzubH5OTPkMfkIMjH0iDUzy4gPC9wPjwvYXJ0aWNsZT48L2JvZHk+PC9odG1s
        Pg==
    headers:
      Content-Language:
      - fa
      Content-Length:
      - '2281'
      Content-Type:
      - text/html; charset=windows-1256
    status:
      code: 200
      message: OK
version: 1
