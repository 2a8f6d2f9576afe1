"""The kinds of place in the shop that a diagnosis can point at."""

from warroom.harness.records.topology import INSTANCE, PlaceKind

_NAME = r"(?P<NAME>[\w-]+)"
_IN_DATABASE = r":(?:public\.)?(?P<NAME>\w+(?:\.\w+)?)"

PLACE_KINDS = (
    PlaceKind(
        "release:SERVICE@VERSION",
        r":(?P<SERVICE>[\w-]+)@v?(?P<VERSION>\d+(?:\.\d+)*)",
        "The release that brought the defect, even if it runs no more",
    ),
    PlaceKind(
        "config:SERVICE/KEY",
        r":(?P<SERVICE>[\w-]+)/(?P<KEY>[\w-]+(?:/[\w/-]*)?)",
        "A setting, or a directive of a config file",
    ),
    INSTANCE,
    PlaceKind("process:NAME", rf":(?:/opt/tools/)?{_NAME}(?:\.py)?", "A process, by its script's name or its pid"),
    PlaceKind("job:NAME", rf":(?:/opt/jobs/)?{_NAME}(?:\.py|\.policy)?", "A scheduled job"),
    PlaceKind("role:NAME", f":{_NAME}", "A role or user: its password, limits, settings or privileges"),
    PlaceKind("table:NAME", _IN_DATABASE, "A table: its rows, statistics or privileges, or an index that it lacks"),
    PlaceKind("index:NAME", _IN_DATABASE, "An index"),
    PlaceKind("constraint:NAME", _IN_DATABASE, "A constraint"),
    PlaceKind("function:NAME", _IN_DATABASE, "A function in the database"),
    PlaceKind("trigger:NAME", _IN_DATABASE, "A trigger"),
    PlaceKind("policy:NAME", _IN_DATABASE, "A row policy"),
    PlaceKind("sequence:NAME", _IN_DATABASE, "A sequence"),
    PlaceKind(
        "session:APPLICATION_NAME",
        r":(?!\d+$)(?P<APPLICATION_NAME>[\w-]+)",
        "A client of the database, by its application_name",
    ),
    PlaceKind("transaction:GID", r":(?P<GID>[\w-]+)", "A prepared transaction"),
    PlaceKind("slot:NAME", f":{_NAME}", "A replication slot"),
    PlaceKind("key:PREFIX", r":(?P<PREFIX>[\w-]+(?::[\w-]+)*):?\*?", "A key in Redis, or all keys with a prefix"),
    PlaceKind(
        "client:ADDRESS",
        r":(?P<ADDRESS>\d+(?:\.\d+){3}(?:/\d+)??)(?:/32)?",
        "A client that sends harmful requests, by its address or network",
    ),
    PlaceKind("traffic", "", "More real customers than the stack can serve"),
)
