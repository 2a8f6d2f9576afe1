# The named tasks. A user's task file holds one such entry, without the name above it.
easy_0:
  description: A release leaks database connections. A restart relieves it for a while.
  tier: easy
  faults: [db_connection_leak]
easy_1:
  description: A bad release fails requests.
  tier: easy
  faults: [bad_release]
medium_0:
  description: The cache is down, and retries without back-off overload the gateway.
  tier: medium
  faults: [cache_down, retry_storm]
  decoys: noisy
medium_1:
  description: A traffic surge meets a connection pool that was set too small.
  tier: medium
  faults: [traffic_surge, pool_too_small]
  decoys: noisy
hard_0:
  description: A bug in auth's release cascades into payments, and hides a revoked grant and a poison message.
  tier: hard
  max_steps: 30
  faults: [auth_bug, grant_revoked, poison_message]
hard_1:
  description: Delayed replay on the replica, a bad gateway release and a crashed auth. Failing over loses payments.
  tier: hard
  max_steps: 30
  faults: [replication_lag, bad_release@gateway, process_crashed@auth]
easy_cpu_spike:
  description: A surge overloads the API workers.
  tier: easy
  max_steps: 5
  scoring: recovery
  faults: [traffic_surge]
medium_cascade:
  description: A burst, now over, filled the worker's memory, and its queue backs up.
  tier: medium
  max_steps: 7
  scoring: recovery
  faults: [worker_memory_leak]
hard_mixed:
  description: A batch client holds the database's slots, and the newest release is bad.
  tier: hard
  max_steps: 8
  scoring: recovery
  faults: [batch_holds_connections, bad_release]
shell_easy:
  description: Find the error code on the last ERROR line of /var/log/app.log, and report it.
  tier: easy
  max_steps: 20
  scoring: checkpoints
shell_medium:
  description: Kill the process that really burns the CPU.
  tier: medium
  max_steps: 20
  scoring: checkpoints
  faults: [rogue_process]
shell_hard:
  description: nginx is set to listen on a port that is taken.
  tier: hard
  max_steps: 20
  scoring: checkpoints
  faults: [edge_port_taken]
easy:
  description: The benchmark, with one fault drawn by the seed.
  tier: easy
  draw: 1
  decoys: mixed
medium:
  description: The benchmark, with two or three faults drawn by the seed.
  tier: medium
  draw: 2
  draw_up_to: 3
  decoys: mixed
hard:
  description: The benchmark, with three or four faults drawn by the seed.
  tier: hard
  draw: 3
  draw_up_to: 4
  decoys: mixed
expert:
  description: The benchmark's hardest tier, with up to three generated defects and the damage that they have done.
  tier: expert
  draw: 1
  draw_up_to: 3
