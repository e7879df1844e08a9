# Where to take orders over HTTP. "" turns that off.
listen: localhost:8080

# The made-up customers place one order this often, in milliseconds. 0 turns them off.
orderEvery: 20

# The shop closes by itself after this many of their orders. 0 leaves it open until Ctrl-C.
orders: 0

# The first payment provider crashes on one order in this many, and is replaced after this many milliseconds.
crashOneIn: 25
replaceAfter: 3000

# Every 20 seconds the stock blocks its loop for this many milliseconds. Try 5000, and watch with -inspect :8081.
stockTake: 0

stock:
  tea: 400
  coffee: 400
  cocoa: 20
