"""The handbook that lies in each stack: the rules of the business, the shop's API and the provider's."""

from functools import cache
from importlib.resources import files
from string import Template

from warroom.harness.targets.shop.files import LIBRARY_FOLDER
from warroom.services.common.release import shipped_files
from warroom.services.db.template import MERCHANTS

FOLDER = "/opt/handbook"


@cache
def pages() -> dict[str, str]:
    """Returns each page's text, by its path in the stack."""
    merchants = "\n".join(f"| {number} | {each.name} | {each.fee_bps} |" for number, each in MERCHANTS.items())
    found = [page for page in files(__package__).iterdir() if page.name.endswith(".md")]
    return {f"{FOLDER}/{page.name}": Template(page.read_text()).substitute(merchants=merchants) for page in found}


@cache
def library() -> dict[str, str]:
    """Returns the shared modules without which a release's locks and entries cannot be judged, by their paths."""
    shared = shipped_files("common")
    return {f"{LIBRARY_FOLDER}/common/{name}": shared[name] for name in ("ledger.py", "locks.py")}
