# A small application with three defects and one sound fallback, for `warroom chaos` to tell apart. See docs/chaos.md.
x-service: &service
  image: python:3.11-slim-bookworm
  init: true
  working_dir: /app
  volumes: ["./app:/app:ro"]

services:
  web:
    <<: *service
    command: [python, -u, web.py]
    environment:
      PRICES_URL: http://prices:8000
      LEDGER_URL: http://ledger:8000
      TIPS_URL: http://reading-tips:8000
      STOCK_HOST: stock
      LEDGER_TOKEN: &token ${LEDGER_TOKEN:-not-for-reports}
    ports: ["127.0.0.1:${BOOKSHOP_PORT:-8000}:8000"]
    networks: [front, back]
    depends_on: [prices, stock, ledger, reading-tips]

  prices:
    <<: *service
    command: [python, -u, prices.py]
    networks: [back]

  stock:
    <<: *service
    command: [python, -u, stock.py]
    networks: [back]

  ledger:
    <<: *service
    command: [python, -u, ledger.py]
    environment:
      LEDGER_FILE: /data/orders.txt
      LEDGER_TOKEN: *token
    volumes: ["./app:/app:ro", "orders:/data"]
    networks: [back]

  reading-tips:
    <<: *service
    command: [python, -u, tips.py]
    networks: [front]

networks:
  front:
  back:

volumes:
  orders:
