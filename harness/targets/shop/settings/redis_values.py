"""The values that Redis starts with. Whether a value is safe to hand to it is checked apart."""

from warroom.harness.errors import Refused

_COMMANDS = """
acl append arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext arop
arring arscan arseek arset asking auth bgrewriteaof bgsave bitcount bitfield bitop bitpos blmove blmpop blpop brpop
brpoplpush bzmpop bzpopmax bzpopmin client cluster command config copy dbsize debug decr decrby del delex digest discard
dump echo eval evalsha exec exists expire expireat expiretime failover fcall flushall flushdb function geoadd geodist
geohash geopos georadius georadiusbymember geosearch geosearchstore get getbit getdel getex getrange getset hdel hello
hexists hexpire hexpireat hexpiretime hget hgetall hgetdel hgetex hincrby hincrbyfloat hkeys hlen hmget hmset hotkeys
hpersist hpexpire hpexpireat hpexpiretime hpttl hrandfield hscan hset hsetex hsetnx hstrlen httl hvals incr incrby
incrbyfloat increx info keys lastsave latency lcs lindex linsert llen lmove lmpop lolwut lpop lpos lpush lpushx lrange
lrem lset ltrim memory mget migrate module monitor move mset msetex msetnx multi object persist pexpire pexpireat
pexpiretime pfadd pfcount pfdebug pfmerge pfselftest ping psetex psubscribe psync pttl publish pubsub punsubscribe quit
randomkey readonly readwrite rename renamenx replconf replicaof reset restore role rpop rpoplpush rpush rpushx sadd save
scan scard script sdiff sdiffstore select set setbit setex setnx setrange shutdown sinter sintercard sinterstore
sismember slaveof slowlog smembers smismember smove sort spop spublish srandmember srem sscan ssubscribe strlen
subscribe substr sunion sunionstore sunsubscribe swapdb sync time touch trimslots ttl type unlink unsubscribe unwatch
wait waitaof watch xack xackdel xadd xautoclaim xcfgset xclaim xdel xdelex xgroup xidmprecord xinfo xlen xnack xpending
xrange xread xreadgroup xrevrange xsetid xtrim zadd zcard zcount zdiff zdiffstore zincrby zinter zintercard zinterstore
zlexcount zmpop zmscore zpopmax zpopmin zrandmember zrange zrangebylex zrangebyscore zrangestore zrank zrem
zremrangebylex zremrangebyrank zremrangebyscore zrevrange zrevrangebylex zrevrangebyscore zrevrank zscan zscore zunion
zunionstore
"""
_CATEGORIES = """
admin array bitmap blocking connection dangerous fast geo hash hyperloglog keyspace list pubsub read scripting set slow
sortedset stream string transaction write
"""
ACL_NAMES = frozenset((*_COMMANDS.split(), *(f"@{name}" for name in ("all", *_CATEGORIES.split()))))
"""A user's rule may allow or forbid these, which are Redis 8's answers to COMMAND LIST and ACL CAT."""


def check_value(key: str, value: str) -> None:
    if key != "user":
        return
    rules = value.split()
    for rule in rules:
        if rule[0] in "+-" and rule[1:].lower() not in ACL_NAMES:
            raise Refused(f"user cannot hold {rule!r}; it takes Redis's commands and categories, as in +get or +@read")
    patterns = [rule for rule in rules if rule.startswith("~")]
    if "~*" in patterns and set(patterns[patterns.index("~*") :]) != {"~*"}:
        raise Refused("user cannot hold a key pattern after ~*, which takes in every key")
