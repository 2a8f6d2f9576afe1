from serving import serve

serve(lambda path, body: (200, {"tips": ["Solaris", "Hyperion"]}))
