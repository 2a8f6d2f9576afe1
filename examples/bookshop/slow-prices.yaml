# warroom chaos --experiment slow-prices.yaml --out report
hypothesis: {success_rate: 0.99, p95_ms: 500, recovery_s: 5}
faults:
  - {fault: delay, caller: web, service: prices, delay_ms: 200, share: 0.5, duration_s: 6}
  - {fault: kill, service: reading-tips, at_s: 2, duration_s: 3}
