from serving import serve

serve(lambda path, body: (200, {"price": 12}))
