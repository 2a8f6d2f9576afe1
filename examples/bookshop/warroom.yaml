journeys:
  browse:
    - get: web:8000/books/dune
      expect: {json: {price: 12, in_stock: true}}
  order:
    - post: web:8000/orders
      json: {book: dune, reference: "{{unique}}"}
      expect: {status: 201}
      capture: {number: number}
    - get: web:8000/orders/{{number}}
      expect: {json: {reference: "{{unique}}"}}

invariant:
  service: ledger
  run: "! sort /data/orders.txt | uniq -d | sed 's/$/ was booked twice/' | grep ."

# The bookshop answers in milliseconds, so it needs less patience than the defaults give.
window_s: 1
deadline_s: 3
recovery_s: 2
